import torch
import torch.nn.functional as F

from tests.twins import plain
from tests.twins.collaborative import NGCF
from tests.twins.plain import Twin, bpr, fro, lgc, mm, n, row_sums, scaled, send, sq


class VBPR(Twin):
    def prepare(self):
        self.features = self.joined()

    def table(self):
        p = n(self.lin("projection.linear", self.features))
        return torch.cat([self.p["ids"], torch.cat([self.p["tastes"], p])], dim=1)

    def loss(self, u, i, j):
        z, e = self.table(), self.p["ids"]
        size = sq(e[u], e[i], e[j], self.p["tastes"][u])
        if self.c.penalty == "frobenius":
            size = fro(z[u], z[i], z[j])
        return bpr(z[u], z[i], z[j]) + self.c.regularization * size


class NGCFM(NGCF):
    def prepare(self):
        super().prepare()
        self.features = self.joined()

    def table(self):
        p = n(self.lin("projection.linear", self.features))
        z = torch.stack(self.outputs()).mean(0)
        return torch.cat([z, torch.cat([self.p["tastes"], p])], dim=1)

    def loss(self, u, i, j):
        z, d = self.table(), self.c.factors
        size = sq(z[u], z[i][:, :d], z[j][:, :d])
        return bpr(z[u], z[i], z[j]) + self.c.regularization * size


class LightGCNM(Twin):
    def table(self):
        p = sum(n(self.project(m)) for m in self.modalities) / len(self.modalities)
        return lgc(self.A_hat, torch.cat([self.p["ids"], p]), self.c.layers)

    def loss(self, u, i, j):
        z = self.table()
        return bpr(z[u], z[i], z[j]) + self.c.regularization * sq(self.p["ids"][u], z[i], z[j])


def omega(e, u, i, j):
    return e[u].pow(2).mean() + (e[i].pow(2).mean() + e[j].pow(2).mean()) / 2


class MMGCN(Twin):
    def prepare(self):
        self.G = scaled(self.A, -1, 0)

    def branch(self, m):
        c = self.content.features(m)
        c = c if m == "textual" else self.lin(f"branches.{m}.projection", c)
        x = n(torch.cat([self.p[f"branches.{m}.tastes"], c]))
        for hop in (f"branches.{m}.hops.{layer}" for layer in range(self.c.layers)):
            h = F.leaky_relu(mm(self.G, self.lin(f"{hop}.message", x)))
            own = F.leaky_relu(self.lin(f"{hop}.own", x)) + self.p["ids"]
            x = F.leaky_relu(self.lin(f"{hop}.merge", torch.cat([h, own], dim=1)))
        return x

    def table(self):
        return sum(map(self.branch, self.modalities)) / len(self.modalities)

    def loss(self, u, i, j):
        z, size = self.table(), omega(self.p["ids"], u, i, j)
        if "visual" in self.modalities:
            size = size + self.p["branches.visual.tastes"].pow(2).mean()
        return bpr(z[u], z[i], z[j]) + self.c.regularization * size


class GRCN(Twin):
    @staticmethod
    def attention(a, b, x, y):
        weights = (x[a] * y[b]).sum(1).exp()
        return weights / row_sums(a, weights, len(x))[a]

    def table(self):
        (a, b), views, trust = self.A.indices(), [], []
        for column, m in enumerate(self.modalities):
            c, p = n(F.leaky_relu(self.project(m))), n(self.p[f"tastes.{m}"])
            for _ in range(self.c.routing_steps):
                alpha = self.attention(self.users, self.items, p, c)
                p = n(p + send(self.users, self.items, alpha, c, self.U))
            x = torch.cat([p, c])
            alpha = self.attention(a, b, x, x)
            views.append(x + send(a, b, alpha, x, self.N))
            trust.append(
                alpha * self.p["confidence"][a, column] if "confidence" in self.p else alpha
            )
        w, h = torch.stack(trust).max(0).values.relu(), [n(self.p["ids"])]
        for _ in range(self.c.layers):
            h.append(n(send(a, b, w, h[-1], self.N)))
        return torch.cat([sum(h), *views], dim=1)

    def loss(self, u, i, j):
        z = self.table()
        tastes = sum(self.p[f"tastes.{m}"][u].pow(2).mean() for m in self.modalities)
        return (
            bpr(z[u], z[i], z[j]) + self.c.regularization * omega(self.p["ids"], u, i, j) + tastes
        )


class BM3(Twin):
    def hidden(self):
        e = self.p["ids"]
        return self.on_items(lgc(self.A_hat, e, self.c.layers), e[self.U :])

    def table(self):
        return self.lin("predictor", self.hidden())

    def loss(self, u, i, j):
        def distance(x, y):
            return 1 - F.cosine_similarity(x, y).mean()

        h = self.hidden()
        q, target = self.lin("predictor", h), plain.dropout(h.detach(), self.c.dropout)
        loss = distance(q[u], target[i]) + distance(q[i], target[u])
        for m in self.modalities:
            c = self.project(m)
            online = self.lin("predictor", c)[i - self.U]
            own = plain.dropout(c.detach(), self.c.dropout)[i - self.U]
            loss = loss + self.c.content_weight * (
                distance(online, target[i]) + distance(online, own)
            )
        return loss + self.c.regularization * (h[: self.U].norm() + h[self.U :].norm()) / self.I
