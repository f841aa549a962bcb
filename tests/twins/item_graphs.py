import torch

from tests.twins import plain
from tests.twins.plain import Twin, bpr, coo, dense_knn, fro, lgc, mm, n, nce, sq, sym


class Freedom(Twin):
    def prepare(self):
        self.S = self.frozen_item_graph()

    def start_epoch(self):
        self.G = self.prune(1 - self.c.edge_dropout)

    def table(self):
        e = self.p["ids"]
        z = lgc(self.G if self.training else self.A_hat, e, self.c.layers)
        return self.on_items(z, mm(self.S, e[self.U :]))

    def loss(self, u, i, j):
        z = self.table()
        loss = bpr(z[u], z[i], z[j])
        for m in self.modalities:
            if f"projections.{m}.linear.weight" in self.p:
                c = self.project(m)
                loss = loss + self.c.regularization * bpr(z[u], c[i - self.U], c[j - self.U])
        return loss


def dense_sym(matrix):
    scale = matrix.sum(1) ** -0.5
    return scale[:, None] * matrix * scale


class Lattice(Twin):
    def prepare(self):
        features = [self.content.features(m) for m in self.modalities]
        self.originals = [dense_sym(dense_knn(x, self.c.neighbours)) for x in features]
        self.G = self.mean_graph_with_loops()

    def start_epoch(self):
        self.S = self.item_graph()

    def item_graph(self):
        a, eta = self.p["modality_logits"].softmax(0), self.c.original_weight
        learned = [dense_knn(self.project(m), self.c.neighbours) for m in self.modalities]
        original, current = (
            sum(share * graph for share, graph in zip(a, graphs, strict=True))
            for graphs in (self.originals, learned)
        )
        return eta * original + (1 - eta) * dense_sym(current)

    def table(self):
        e, s = self.p["ids"], self.S if self.training else self.item_graph()
        return self.on_items(lgc(self.G, e, self.c.layers), n(s @ e[self.U :]))

    def loss(self, u, i, j):
        z, self.S = self.table(), self.S.detach()
        return bpr(z[u], z[i], z[j]) + self.c.regularization * sq(z[u], z[i], z[j])


class MGCN(Twin):
    def prepare(self):
        self.S = self.item_graphs()
        weights = self.A_hat.values()[: len(self.users)]
        self.R_hat = coo(self.users, self.items, weights, (self.U, self.I))

    def item_graphs(self):
        return {m: sym(self.knn(m, self.c.neighbours)) for m in self.modalities}

    def gate(self, name, x):
        return torch.sigmoid(self.lin(f"{name}.0", x))

    def network(self, name, x):
        return self.lin(f"{name}.2", torch.tanh(self.lin(f"{name}.0", x)))

    def spread(self, view, c):
        y = mm(self.S[view], self.p["ids"][self.U :] * self.gate(f"purifiers.{view}", c))
        return torch.cat([mm(self.R_hat, y), y])

    def content_view(self, h):
        x = {m: self.spread(m, self.project(m)) for m in self.modalities}
        a = torch.cat([self.network("attention", view) for view in x.values()], dim=1).softmax(1)
        common = sum(a[:, [k]] * view for k, view in enumerate(x.values()))
        specific = sum(self.gate(f"preferences.{m}", h) * (x[m] - common) for m in x)
        return (common + specific) / (len(x) + 1)

    def table(self):
        self.H = lgc(self.A_hat, self.p["ids"], self.c.layers)
        self.side = self.content_view(self.H)
        return self.H + self.side

    def loss(self, u, i, j):
        z = self.table()
        rows = z[u], z[i], z[j]
        agreement = nce(self.side[u], self.H[u]) + nce(self.side[i], self.H[i])
        return bpr(*rows) + self.c.regularization * sq(*rows) + self.c.contrast_weight * agreement


class Smore(MGCN):
    def item_graphs(self):
        counts = dict.fromkeys(self.modalities, self.c.textual_neighbours)
        counts["visual"] = self.c.visual_neighbours
        graphs = {m: sym(self.knn(m, counts[m])) for m in self.modalities}
        if len(graphs) > 1:
            each = torch.stack([graph.to_dense() for graph in graphs.values()])
            largest = each.masked_fill(each == 0, -torch.inf).amax(0)
            graphs["joint"] = largest.nan_to_num(neginf=0).to_sparse()
        return graphs

    def content_view(self, h):
        phi = {m: torch.fft.rfft(self.project(m), norm="ortho") for m in self.modalities}
        if len(phi) > 1:
            phi["joint"] = torch.stack(list(phi.values())).prod(0)
        x = {}
        for view in phi:
            omega = torch.complex(*self.p[f"filters.{view}"].T)
            x[view] = self.spread(
                view, torch.fft.irfft(omega * phi[view], self.c.factors, norm="ortho")
            )
        for m in self.modalities if "joint" in x else ():
            x[m] = x[m] * self.network(f"queries.{m}", x["joint"]).softmax(1)
        gates = {view: self.gate(f"preferences.{view}", h) for view in x}
        return sum(plain.dropout(gates[v], self.c.dropout, self.training) * x[v] for v in x) / len(
            x
        )


class LGMRec(Twin):
    def prepare(self):
        self.R = coo(self.users, self.items, torch.ones(len(self.users)), (self.U, self.I))
        self.degrees = self.users.bincount(minlength=self.U).clamp(min=1)[:, None]

    def table(self):
        z = h = lgc(self.A_hat, self.p["ids"], self.c.layers)
        self.Y = []
        for m in self.modalities:
            f = self.content.features(m)
            c, logits = f @ self.p[f"w.{m}"], f @ self.p[f"v.{m}"]
            x = torch.cat([mm(self.R, c) / self.degrees, c])
            z = z + n(mm(self.A_hat, mm(self.A_hat, x)))
            logits = torch.cat([mm(self.R, logits), logits])
            if self.training:
                logits = logits - torch.log(-torch.log(plain.uniform_like(logits) + 1e-10))
            q = plain.dropout((logits / 0.2).softmax(1), 1 - self.c.keep, self.training)
            y = h
            for _ in range(self.c.hypergraph_layers):
                y = q @ (q[self.U :].T @ y[self.U :])
            self.Y.append(y)
        return z + self.c.global_weight * n(sum(self.Y))

    def loss(self, u, i, j):
        z = self.table()
        loss = bpr(z[u], z[i], z[j]) + self.c.regularization * fro(z[u], z[i], z[j])
        pairs = [(v, t) for first, v in enumerate(self.Y) for t in self.Y[first + 1 :]]
        for v, t in pairs:
            agreement = nce(v[u], t[u], t[: self.U]) + nce(v[i], t[i], t[self.U :])
            loss = loss + self.c.contrast_weight * len(u) * agreement / len(pairs)
        return loss


class PGL(Twin):
    def prepare(self):
        self.S = self.frozen_item_graph()
        if self.c.mode == "global":
            u, sigma, vt = torch.linalg.svd(self.A_hat.to_dense().double())
            graph = (u[:, :16] * sigma[:16] * sigma[48:64]) @ vt[:16]
            self.G = (graph * (graph.abs() >= 1e-3)).float().to_sparse()

    def start_epoch(self):
        if self.c.mode == "local":
            self.G = self.prune(self.c.kept_share)

    def table(self):
        p = torch.cat([n(self.project(m)) for m in self.modalities], dim=1)
        x = torch.cat([self.p["tastes"], p])
        z = lgc(self.G if self.training else self.A_hat, x, self.c.layers)
        return self.on_items(z, mm(self.S, p))

    def loss(self, u, i, j):
        z = self.table()
        loss = bpr(z[u], z[i], z[j])
        for rows in (u, i) if self.c.regularization else ():
            views = [plain.dropout(z[rows], self.c.dropout) for _ in range(2)]
            loss = loss + self.c.regularization * nce(*views) / 2
        return loss
