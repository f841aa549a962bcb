import math

import torch
import torch.nn.functional as F

from tests.twins import plain
from tests.twins.plain import Twin, bpr, coo, fro, lgc, mm, n, nce, row_sums, send, sq, sym


class BPRMF(Twin):
    def table(self):
        return self.p["ids"]

    def loss(self, u, i, j):
        z, e = self.table(), self.p["ids"]
        size = sq if self.c.penalty == "squared" else fro
        rows = z[u], z[i], z[j]
        own = rows if z is e else (e[u], e[i], e[j])
        return bpr(*rows) + self.c.regularization * size(*own)


class LightGCN(BPRMF):
    def table(self):
        return lgc(self.A_hat, self.p["ids"], self.c.layers)


class NGCF(Twin):
    def prepare(self):
        self.G = self.mean_graph_with_loops()

    def start_epoch(self):
        values = plain.dropout(self.G.values(), self.c.node_dropout)
        self.thinned = coo(*self.G.indices(), values, self.G.shape)

    def outputs(self):
        x = [self.p["ids"]]
        for layer in range(self.c.layers):
            w1, w2, b1, b2 = (self.p[f"hops.{layer}.{name}"] for name in ("w1", "w2", "b1", "b2"))
            h = mm(self.thinned if self.training else self.G, x[-1])
            messages = F.leaky_relu(h @ w1 + b1 + (h * x[-1]) @ w2 + b2, 0.2)
            x.append(n(plain.dropout(messages, self.c.message_dropout, self.training)))
        return x

    def table(self):
        return torch.cat(self.outputs(), dim=1)

    def loss(self, u, i, j):
        z = self.table()
        rows = z[u], z[i], z[j]
        return bpr(*rows) + self.c.regularization * sq(*rows)


class DGCF(Twin):
    def table(self):
        (a, b), k = self.A.indices(), self.c.intents
        logits, outputs = torch.ones(k, len(a)), [self.p["ids"]]
        for _ in range(self.c.layers):
            x = outputs[-1].chunk(k, dim=1)
            for _ in range(self.c.iterations):
                y, updates = [], []
                for weights, part in zip(logits.softmax(0), x, strict=True):
                    degrees = row_sums(a, weights, self.N)
                    y.append(send(a, b, weights / (degrees[a] * degrees[b]).sqrt(), part, self.N))
                    updates.append((n(y[-1][a]) * torch.tanh(n(part[b]))).sum(1))
                logits = logits + torch.stack(updates)
            outputs.append(torch.cat(y, dim=1))
        return torch.stack(outputs).mean(0)

    def loss(self, u, i, j):
        z, e, k = self.table(), self.p["ids"], self.c.intents
        count = max(2, max(self.U, self.I) // math.ceil(len(self.users) / len(u)))
        draws = plain.uniform_like(torch.empty(2 * count))
        users, items = (draws[:count] * self.U).long(), (draws[count:] * self.I).long()
        parts = torch.cat([z[users], z[self.U + items]]).chunk(k, dim=1)
        overlap = sum(self.dcor(parts[r], parts[r + 1]) for r in range(k - 1)) / (k * (k + 1) / 2)
        size = sq(e[u], e[i], e[j])
        return bpr(z[u], z[i], z[j]) + self.c.regularization * size + self.c.independence * overlap

    @staticmethod
    def dcor(x, y):
        def centred(points):
            squares = points.pow(2).sum(1, keepdim=True)
            d = ((squares - 2 * points @ points.T + squares.T).clamp(min=0) + 1e-8).sqrt()
            return d - d.mean(0, keepdim=True) - d.mean(1, keepdim=True) + d.mean()

        def dcov(a, b):
            return ((a * b).mean().clamp(min=0) + 1e-8).sqrt()

        a, b = centred(x), centred(y)
        return dcov(a, b) / (dcov(a, a) * dcov(b, b)).sqrt()


class SGL(LightGCN):
    def start_epoch(self):
        walk, layers = self.c.augmentation == "walk", self.c.layers
        self.views = [
            [self.thinned() for _ in range(layers)] if walk else [self.thinned()] * layers
            for _ in range(2)
        ]

    def thinned(self):
        def survivors(count):
            return plain.weighted_draw(torch.ones(count), int((1 - self.c.dropout) * count))

        if self.c.augmentation == "node":
            kept = torch.isin(self.users, survivors(self.U)) & torch.isin(
                self.items, survivors(self.I)
            )
        else:
            kept = survivors(len(self.users))
        return sym(self.adjacency(self.users[kept], self.items[kept]))

    def view(self, graphs):
        outputs = [self.p["ids"]]
        for graph in graphs:
            outputs.append(mm(graph, outputs[-1]))
        return torch.stack(outputs).mean(0)

    def loss(self, u, i, j):
        z, e, (a, b) = self.table(), self.p["ids"], map(self.view, self.views)
        agreement = nce(a[u], b[u], b[: self.U]) + nce(a[i], b[i], b[self.U :])
        size = sq(e[u], e[i], e[j])
        ranking = bpr(z[u], z[i], z[j])
        return len(u) * (
            ranking + self.c.regularization * size + self.c.contrast_weight * agreement
        )


class SimGCL(Twin):
    def table(self, noisy=False):
        x, outputs = self.p["ids"], []
        for _ in range(self.c.layers):
            x = mm(self.A_hat, x)
            if noisy:
                x = x + self.c.noise * x.sign() * n(plain.uniform_like(x))
            outputs.append(x)
        return torch.stack(outputs).mean(0)

    def loss(self, u, i, j):
        z, a, b = self.table(), self.table(True), self.table(True)
        ranking = -torch.log(1e-5 + torch.sigmoid((z[u] * (z[i] - z[j])).sum(1))).mean()
        agreement = sum(nce(a[rows], b[rows]) for rows in (u.unique(), i.unique()))
        return (
            ranking + self.c.regularization * fro(z[u], z[i]) + self.c.contrast_weight * agreement
        )
