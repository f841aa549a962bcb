"""Plain twins: each model's equations in ordinary PyTorch, written as the references are.

They are the oracle for loss and gradients, and the baseline for speed. They share no code with
the models, and take from them only the settings, the data and the starting weights.
"""

from tests.twins import collaborative, content

TWINS = {
    "bprmf": collaborative.BPRMF,
    "lightgcn": collaborative.LightGCN,
    "vbpr": content.VBPR,
    "freedom": content.Freedom,
}
