import torch

from tests.twins.plain import Twin, bpr, lgc, mm, n, sq


class VBPR(Twin):
    def prepare(self):
        self.features = self.joined()

    def table(self):
        p = n(self.lin("projection.linear", self.features))
        return torch.cat([self.p["ids"], torch.cat([self.p["tastes"], p])], dim=1)

    def loss(self, u, i, j):
        z, e = self.table(), self.p["ids"]
        size = sq(e[u], e[i], e[j], self.p["tastes"][u])
        return bpr(z[u], z[i], z[j]) + self.c.regularization * size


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
