from tests.twins.plain import Twin, bpr, fro, lgc, sq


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
