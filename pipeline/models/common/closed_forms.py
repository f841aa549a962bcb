"""Least squares that several models and the probe share."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pipeline.kernels.dense import linear
from pipeline.kernels.graph import Graph
from pipeline.kernels.ranking import row_blocks
from pipeline.kernels.rows import normalize
from pipeline.store.arrays import Savable

LANDMARKS = 768
SOLVER_STEPS = 3
_ROUNDING = 1e-5


def centred(features: Tensor) -> Tensor:
    """Around their mean, at unit length."""
    return normalize(_offsets(features.cpu(), features.cpu().mean(0)))


def _offsets(x: Tensor, mean: Tensor) -> Tensor:
    """An imputed row is the mean but for rounding, which must not become its direction."""
    offsets = x - mean
    is_apart = offsets.norm(dim=1, keepdim=True) > _ROUNDING * mean.norm()
    return offsets.mul_(is_apart)


def gram(r: sparse.csr_array, content: Iterable[tuple[float, Tensor]] = ()) -> Tensor:
    """RᵀR + Σ α_m F_m F_mᵀ."""
    by_item = r.T.tocsr()
    items = r.shape[1]
    sides = [(weight, x, x.T.contiguous()) for weight, x in content]
    out = torch.empty(items, items)
    for block in row_blocks(items, items, out.device):
        out[block] = torch.from_numpy((by_item[block] @ r).toarray())
        for weight, rows, columns in sides:
            out[block].add_(linear(rows[block], columns), alpha=weight)
    return out


def ease_weights(g: Tensor, regularization: float) -> Tensor:
    """With P = (G + λI)⁻¹, B = -P / diag(P), with a zero diagonal. It overwrites G."""
    g.diagonal().add_(regularization)
    g = torch.linalg.cholesky(g)
    # P is symmetric, so its column-major result is read as row-major without a copy.
    g = torch.cholesky_inverse(g).T.contiguous()
    return g.div_(-g.diagonal()).fill_diagonal_(0)


@dataclass(frozen=True)
class KernelMap(Savable, saved_as="KernelMap"):
    """To Φ, whose ΦΦᵀ approximates exp(2(c - 1)) + 1 for the centred cosine c (Nyström)."""

    mean: Tensor
    landmarks: Tensor
    """One in each column."""
    projection: Tensor

    @classmethod
    def of(cls, features: Tensor) -> "KernelMap":
        order = torch.randperm(len(features), generator=torch.Generator().manual_seed(0))
        mean = features.cpu().mean(0)
        landmarks = normalize(_offsets(features.cpu()[order[:LANDMARKS]], mean))
        among = _kernel(landmarks, landmarks.T).double() + 1e-3 * torch.eye(len(landmarks))
        inverse_root = torch.linalg.inv(torch.linalg.cholesky(among)).T
        return cls(mean, landmarks.T.contiguous(), inverse_root.float().contiguous())

    def __call__(self, features: Tensor) -> Tensor:
        rows = normalize(_offsets(features.cpu(), self.mean))
        return linear(_kernel(rows, self.landmarks), self.projection)

    def precisely(self, features: Tensor) -> Tensor:
        """In double precision, so that a row's result does not depend on the rows beside it."""
        rows = torch.nn.functional.normalize(_offsets(features, self.mean).double())
        kernel = torch.exp(2 * (rows @ self.landmarks.double() - 1)) + 1
        return (kernel @ self.projection.double()).float()


def _kernel(rows: Tensor, columns: Tensor) -> Tensor:
    return linear(rows, columns).sub_(1).mul_(2).exp_().add_(1)


def ridge_factors(
    phi: Tensor, is_known: Tensor, regularization: float, rank: int = LANDMARKS
) -> tuple[Tensor, Tensor]:
    """A and B with AB = Φ_k (Φ_kᵀΦ_k + λI)⁻¹ Φᵀ, in the strongest directions of the known rows."""
    known = phi * is_known[:, None]
    values, vectors = torch.linalg.eigh(linear(known.T, known).double())
    left = (vectors / (values.clamp(min=0) + regularization))[:, -rank:].float()
    return linear(known, left), linear(phi, vectors[:, -rank:].float()).T.contiguous()


def pruned(weights: Tensor, keep: int) -> sparse.csr_array:
    """Each row's `keep` entries of the largest size."""
    columns = weights.abs().topk(min(keep, len(weights))).indices.sort().values
    starts = np.arange(len(weights) + 1, dtype=np.int32) * columns.shape[1]
    entries = weights.gather(1, columns).flatten().numpy(), columns.flatten().int().numpy(), starts
    return sparse.csr_array(entries, tuple(weights.shape))


def alternating_least_squares(
    r: sparse.csr_array, factors: int, alpha: float, regularization: float, iterations: int
) -> tuple[Tensor, Tensor]:
    """Minimises Σ_R (s - 1)² + α Σ_all s² + λ Σ (d + α n) ‖x‖², with n the other side's size."""
    by_user, by_item = (Graph.from_scipy(x, torch.device("cpu")) for x in (r, r.T))
    users, items = (0.1 / factors**0.5 * torch.randn(count, factors) for count in r.shape)
    for _ in range(iterations):
        users = _solve(by_user, users, items, alpha, regularization)
        items = _solve(by_item, items, users, alpha, regularization)
    return users, items


def _solve(r: Graph, x: Tensor, y: Tensor, alpha: float, regularization: float) -> Tensor:
    """Conjugate gradients on all rows' normal equations at once, starting from x."""
    shared = alpha * linear(y.T, y)
    penalty = regularization * (r.degrees() + alpha * len(y))[:, None]

    def times(p: Tensor) -> Tensor:
        return (r.weighted(r.dots(p, y)) @ y).add_(linear(p, shared)).addcmul_(penalty, p)

    def dots(a: Tensor, b: Tensor) -> Tensor:
        return (a * b).sum(1, keepdim=True).clamp(min=1e-20)

    direction = residual = r @ y - times(x)
    for _ in range(SOLVER_STEPS):
        product = times(direction)
        before = dots(residual, residual)
        step = before / dots(direction, product)
        x = x.addcmul(step, direction)
        residual = residual.addcmul(-step, product)
        direction = residual.addcmul(dots(residual, residual) / before, direction)
    return x
