"""SASRec in ordinary PyTorch: each sequence padded to the full length, and a full softmax."""

from itertools import groupby

import torch
from torch.nn import functional


class SASRecTwin:
    def __init__(self, model):
        self.model, self.config = model, model.config
        self.p = {name: x.detach().clone().requires_grad_() for name, x in model.named_parameters()}
        self.pieces, length = [], model.config.length
        for _, own in groupby(zip(*model.data.sequences, strict=True), lambda pair: pair[0]):
            items = [int(item) for _, item in own]
            ends = range(len(items), 1, -length)
            self.pieces += [items[max(0, end - length - 1) : end] for end in ends]

    def items(self):
        x = self.p.get("ids", 0)
        if "projection" in self.p:
            x = x + self.model.features @ self.p["projection"]
        return functional.normalize(x)

    def states(self, sequences, length=None):
        config, p = self.config, self.p
        length = length or max(map(len, sequences))
        padded = torch.tensor([x + [0] * (length - len(x)) for x in sequences])

        def norm(x):
            return functional.layer_norm(x, [config.factors])

        def drop(x):
            return functional.dropout(x, config.dropout)

        h = drop(self.items()[padded] * config.factors**0.5 + p["w.positions"][:length])
        future = torch.ones(length, length).triu(1).bool()
        for n in range(config.layers):
            q, k, v = (
                x.unflatten(2, (config.heads, -1)).transpose(1, 2)
                for x in (norm(h) @ p["w.attend"][n]).chunk(3, 2)
            )
            weights = (q @ k.mT / q.shape[-1] ** 0.5).masked_fill(future, -torch.inf).softmax(3)
            h = h + drop((weights @ v).transpose(1, 2).flatten(2) @ p["w.mix"][n])
            h = h + drop((norm(h) @ p["w.inner"][n] + p["w.bias"][n]).relu() @ p["w.outer"][n])
        return functional.normalize(norm(h), dim=2)

    def loss(self, pieces):
        h = self.states([x[:-1] for x in pieces], self.config.length)
        is_filled = torch.arange(h.shape[1]) < torch.tensor([len(x) - 1 for x in pieces])[:, None]
        following, known = torch.tensor([y for x in pieces for y in x[1:]]), self.model.known
        logits = h[is_filled] @ self.items()[known].T / self.config.temperature
        return functional.cross_entropy(logits, torch.searchsorted(known, following))
