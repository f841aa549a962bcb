"""The building blocks of the twins."""

import numpy as np
import torch
import torch.nn.functional as F

# Tests replace these three, to give a twin and its model the same draws.
dropout = F.dropout
uniform_like = torch.rand_like


def weighted_draw(weights, size):
    return torch.multinomial(weights, size)


def n(x):
    return F.normalize(x, dim=1)


def mm(graph, x):
    return torch.sparse.mm(graph, x)


def coo(rows, columns, values, shape):
    indices = torch.stack([rows, columns])
    return torch.sparse_coo_tensor(indices, values, shape, check_invariants=False).coalesce()


def row_sums(rows, values, size):
    return torch.zeros(size).index_add(0, rows, values)


def send(receivers, senders, weights, x, size):
    """Message passing with learned edge weights, as PyTorch Geometric does it."""
    return torch.zeros(size, x.shape[1]).index_add(0, receivers, weights[:, None] * x[senders])


def scaled(graph, left, right):
    """D^left G D^right, with row sums D."""
    (rows, columns), values = graph.indices(), graph.values()
    degrees = row_sums(rows, values, len(graph))
    degrees = torch.where(degrees > 0, degrees, torch.inf)
    return coo(
        rows, columns, degrees[rows] ** left * values * degrees[columns] ** right, graph.shape
    )


def sym(graph):
    return scaled(graph, -0.5, -0.5)


def lgc(graph, x, layers):
    outputs = [x]
    for _ in range(layers):
        outputs.append(mm(graph, outputs[-1]))
    return torch.stack(outputs).mean(0)


def dense_knn(x, k):
    cosines = n(x) @ n(x).T
    best = cosines.topk(k, dim=1)
    return torch.zeros_like(cosines).scatter(1, best.indices, best.values)


def bpr(user, positive, negative):
    return F.softplus((user * negative).sum(1) - (user * positive).sum(1)).mean()


def sq(*tables):
    return sum(x.pow(2).sum() for x in tables) / (2 * len(tables[0]))


def fro(*tables):
    return sum(x.norm() for x in tables) / len(tables[0])


def nce(x, y, everyone=None, temperature=0.2):
    x, y = n(x), n(y)
    others = y if everyone is None else n(everyone)
    numerator = torch.exp((x * y).sum(1) / temperature)
    return -torch.log(numerator / torch.exp(x @ others.T / temperature).sum(1)).mean()


class Twin:
    """`loss(u, i, j)` takes node numbers: item i is node U + i. `table()` is Z."""

    def __init__(self, model):
        self.c, self.content, self.training = model.config, model.data.content, True
        self.p = {name: p.detach().clone().requires_grad_() for name, p in model.named_parameters()}
        self.U, self.I = model.data.matrix.shape
        self.N, self.modalities = self.U + self.I, self.content.modalities
        self.users, self.items = torch.tensor(np.array(model.data.matrix.tocoo().coords)).long()
        self.A = self.adjacency(self.users, self.items)
        self.A_hat = sym(self.A)
        self.prepare()

    def prepare(self):
        pass

    def start_epoch(self):
        pass

    def adjacency(self, users, items):
        rows, columns = torch.cat([users, items + self.U]), torch.cat([items + self.U, users])
        return coo(rows, columns, torch.ones(len(rows)), (self.N, self.N))

    def mean_graph_with_loops(self):
        nodes = torch.arange(self.N)
        return scaled(
            (self.A + coo(nodes, nodes, torch.ones(self.N), self.A.shape)).coalesce(), -1, 0
        )

    def prune(self, share):
        weights = (self.users.bincount()[self.users] * self.items.bincount()[self.items]) ** -0.5
        kept = weighted_draw(weights, int(share * len(weights)))
        return sym(self.adjacency(self.users[kept], self.items[kept]))

    def lin(self, name, x):
        product = x @ self.p[f"{name}.weight"]
        return product + self.p[f"{name}.bias"] if f"{name}.bias" in self.p else product

    def project(self, modality):
        """Lin(F) of the whole table."""
        features = self.p.get(f"projections.{modality}.features", self.content.features(modality))
        return self.lin(f"projections.{modality}.linear", features)

    def joined(self):
        tables = [self.content.features(m) for m in self.modalities]
        return torch.cat([x / x.norm(dim=1).mean() for x in tables], dim=1)

    def knn(self, modality, k):
        return dense_knn(self.content.features(modality), k).to_sparse()

    def frozen_item_graph(self):
        total = torch.zeros(self.I, self.I)
        w = self.c.visual_weight
        shares = {m: w if m == "visual" else 1 - w for m in self.modalities}
        for m, share in shares.items():
            pattern = dense_knn(self.content.features(m), self.c.neighbours) != 0
            total += share / sum(shares.values()) * pattern / self.c.neighbours
        return total.to_sparse()

    def on_items(self, z, extra):
        return torch.cat([z[: self.U], z[self.U :] + extra])
