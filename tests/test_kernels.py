"""Both paths of each kernel against ordinary dense PyTorch."""

import contextlib

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from torch.nn import functional
from torch.testing import assert_close

from pipeline.kernels import item_weights, neighbours, noise
from pipeline.kernels.adam import Adam
from pipeline.kernels.backend import choose_device, pytorch_path
from pipeline.kernels.contrast import log_partition
from pipeline.kernels.dense import linear
from pipeline.kernels.graph import Graph, light_convolution
from pipeline.kernels.neighbours import nearest_neighbours
from pipeline.kernels.ranking import top_k
from pipeline.kernels.rows import normalize, take
from pipeline.kernels.sampling import negatives, weighted_subset
from pipeline.messages.errors import UserError

CPU = torch.device("cpu")
widths = st.sampled_from([1, 5, 16, 64, 70, 130])
sizes = st.integers(1, 120)


@pytest.fixture(autouse=True, params=[contextlib.nullcontext, pytorch_path])
def path(request):
    torch.manual_seed(0)
    with request.param():
        yield


def assert_same_function(ours, plain, *inputs):
    inputs = [x.requires_grad_() for x in inputs]
    found, expected = ours(*inputs), plain(*inputs)
    upstream = torch.randn_like(expected)
    gradients = [torch.autograd.grad(y, inputs, upstream) for y in (found, expected)]
    assert_close(found, expected, atol=2e-4, rtol=2e-4)
    assert_close([g.to_dense() for g in gradients[0]], list(gradients[1]), atol=2e-4, rtol=2e-4)


def random_graph(rows, columns):
    return Graph.from_scipy(sparse.random_array((rows, columns), density=0.2, rng=0), CPU)


def as_dense(graph, values):
    where = graph.pattern.sources, graph.pattern.targets
    return torch.zeros(graph.pattern.shape).index_put(where, values)


@given(sizes, sizes, widths, st.booleans())
def test_sparse_product(rows, columns, width, some_rows):
    graph, chosen = random_graph(rows, columns), torch.arange(0, rows, 1 + some_rows)
    assert_same_function(
        lambda v, x: (graph.weighted(v)[chosen] if some_rows else graph.weighted(v)) @ x,
        lambda v, x: as_dense(graph, v)[chosen] @ x,
        graph.values,
        torch.randn(columns, width),
    )


@given(sizes, sizes, widths)
def test_edge_dots(rows, columns, width):
    graph = random_graph(rows, columns)
    where = graph.pattern.sources, graph.pattern.targets
    tables = torch.randn(rows, width), torch.randn(columns, width)
    assert_same_function(graph.dots, lambda a, b: (a @ b.T)[where], *tables)


@given(sizes, widths, st.integers(1, 3), st.booleans())
def test_light_convolution(size, width, layers, some_rows):
    graph = random_graph(size, size).row_normalized()
    dense, rows = as_dense(graph, graph.values), torch.arange(0, size, 1 + some_rows)
    assert_same_function(
        lambda x: light_convolution(graph, x, layers, rows if some_rows else None),
        lambda x: sum(dense.matrix_power(i) @ x for i in range(layers + 1))[rows] / (layers + 1),
        torch.randn(size, width),
    )


@given(sizes, st.sampled_from([1, 7, 200, 1700]), widths)
def test_linear_on_repeated_rows(size, inputs, outputs):
    rows = torch.randint(size, (150,))
    operands = torch.randn(size, inputs), torch.randn(inputs, outputs) / 9, torch.randn(outputs)
    assert_same_function(
        lambda x, w, b: linear(x, w, b, rows), lambda x, w, b: x[rows] @ w + b, *operands
    )


@given(sizes, widths)
def test_take_and_normalize(size, width):
    rows = torch.randint(size, (40,))
    assert_same_function(
        lambda x: take(normalize(x), rows) + take(x, rows),
        lambda x: functional.normalize(x)[rows] + x[rows],
        torch.randn(size, width) + 3,
    )


def test_log_partition_across_blocks():
    w, v = torch.rand(300), torch.rand(12_000) + 0.5
    assert_same_function(
        lambda x, y: log_partition(x, w, y, v, 0.2),
        lambda x, y: w @ (torch.exp(x @ y.T / 0.2) @ v).log(),
        *(functional.normalize(torch.randn(size, 16)) for size in (300, 12_000)),
    )


def test_adam_moves_rows_outside_the_batch_as_torch_does():
    ours = [torch.randn(30, 70, requires_grad=True), torch.randn(5, requires_grad=True)]
    theirs = [x.detach().clone().requires_grad_() for x in ours]
    fast, stock = Adam(ours), torch.optim.Adam(theirs, lr=0.01)
    for step in range(20):
        rows = torch.randint(30, (9,))
        for (table, vector), lookup in ((ours, take), (theirs, torch.Tensor.__getitem__)):
            (lookup(table, rows).pow(3).sum() + (vector.sin().sum() if step % 3 else 0)).backward()
        fast.step(0.01)
        stock.step()
        stock.zero_grad()
    assert_close(ours, theirs)


@given(sizes, st.integers(1, 300), st.integers(1, 25))
def test_top_k_masks_pads_and_breaks_ties_by_item(rows, columns, k):
    scores = torch.randint(-3, 3, (rows, columns)).float()
    masked = sparse.random_array((rows, columns), density=0.3, format="csr", rng=0)
    items, _ = top_k(scores.clone(), k, masked)
    for row, hidden, found in zip(scores.tolist(), masked.toarray(), items.tolist(), strict=True):
        order = sorted((-score, item) for item, score in enumerate(row) if not hidden[item])
        assert found == ([item for _, item in order] + [-1] * k)[:k]


def test_nearest_neighbours_across_blocks():
    x = torch.randn(2500, 20)
    items, cosines = nearest_neighbours(x, 6)
    expected = (functional.normalize(x) @ functional.normalize(x).T).topk(6)
    assert_close(cosines, expected.values)
    assert torch.equal(items[:, 0], torch.arange(2500))


def test_past_the_limit_an_approximate_index_takes_over(monkeypatch):
    x = torch.randn(3000, 16)
    x[:200] = x[0]
    expected = nearest_neighbours(x, 10)[1]
    calls, real = [], neighbours.approximate
    monkeypatch.setattr(neighbours, "MOST_EXACT_ROWS", 2999)
    monkeypatch.setattr(neighbours, "approximate", lambda *given: calls.append(1) or real(*given))
    items, cosines = nearest_neighbours(x, 10)
    assert calls and items.min() >= 0
    assert (cosines >= expected[:, -1:] - 1e-5).float().mean() > 0.95


@pytest.mark.parametrize("shrinkage", [None, 3])
def test_pruned_product_keeps_each_rows_largest_scaled_entries(shrinkage):
    a, b = (sparse.random_array((50, 50), density=0.1, format="csr", rng=seed) for seed in (0, 1))
    scales, product = (1 + np.arange(50), 60 - np.arange(50)), (a @ b).toarray() * (1 - np.eye(50))
    both = np.outer(*scales)
    expected = product * both if shrinkage is None else product / (both + shrinkage)
    expected[expected < np.sort(expected)[:, [-4]]] = 0
    found = item_weights.pruned_product(a, b, 4, scales, shrinkage, diagonal=False)
    np.testing.assert_allclose(found.toarray(), expected, rtol=1e-5)


@pytest.mark.parametrize("shape", [(2, 3, 513), (800, 400, 601)])
def test_a_wide_product_has_the_sums_of_narrow_ones(shape):
    rows, depth, width = shape
    x, weight, bias = torch.randn(rows, depth), torch.randn(depth, width), torch.randn(width)
    halves = [linear(x, weight[:, own], bias[own]) for own in (slice(300), slice(300, None))]
    assert torch.equal(linear(x, weight, bias), torch.cat(halves, 1))


def test_negatives_are_uniform_over_unseen_candidates():
    seen = Graph.from_scipy(
        sparse.csr_array(np.array([[1, 0, 1, 0, 0, 0], [0, 0, 0, 0, 0, 1]])), CPU
    )
    drawn = negatives(
        seen.pattern, torch.zeros(9000, dtype=torch.long), torch.tensor([0, 1, 2, 3, 5])
    )
    counts = drawn.bincount()
    assert counts[[0, 2, 4]].sum() == 0
    assert stats.chisquare(counts[[1, 3, 5]].numpy()).pvalue > 0.01


def test_weighted_subset_follows_the_weights():
    weights = torch.tensor([1.0, 2.0, 5.0])
    counts = sum(weighted_subset(weights, 1).long() for _ in range(2000))
    assert stats.chisquare(counts.numpy(), 250 * weights.numpy()).pvalue > 0.01


def test_dropout_uses_one_mask_in_both_directions():
    x = torch.ones(300, 64, requires_grad=True)
    y = noise.dropout(x, 0.25)
    y.sum().backward()
    assert torch.equal(x.grad, y)
    assert (y == 0).float().mean() == pytest.approx(0.25, abs=0.015)
    assert y.detach().mean() == pytest.approx(1, abs=0.02)
    assert not torch.equal(noise.dropout(x, 0.25), y)


@pytest.mark.parametrize(
    ("cuda", "mps", "expected"), [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")]
)
def test_device_choice(monkeypatch, cuda, mps, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(f"{choose_device.__module__}._runs_on_cuda", lambda: True)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert choose_device().type == expected
    if not cuda:
        with pytest.raises(UserError, match="finds none"):
            choose_device("cuda")
