"""Plain twins: each model's equations in ordinary PyTorch, written as the references are.

They are the oracle for loss and gradients, and the baseline for speed. They share no code with
the models, and take from them only the settings, the data and the starting weights.
"""

from tests.twins import collaborative, content, item_graphs

TWINS = {
    "bprmf": collaborative.BPRMF,
    "lightgcn": collaborative.LightGCN,
    "ngcf": collaborative.NGCF,
    "dgcf": collaborative.DGCF,
    "sgl": collaborative.SGL,
    "simgcl": collaborative.SimGCL,
    "vbpr": content.VBPR,
    "ngcf_m": content.NGCFM,
    "lightgcn_m": content.LightGCNM,
    "mmgcn": content.MMGCN,
    "grcn": content.GRCN,
    "bm3": content.BM3,
    "freedom": item_graphs.Freedom,
    "lattice": item_graphs.Lattice,
    "mgcn": item_graphs.MGCN,
    "smore": item_graphs.Smore,
    "lgmrec": item_graphs.LGMRec,
    "pgl": item_graphs.PGL,
}
