"""Items that lack a modality, and runs that end badly. The shop is synthetic."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

from pipeline.extractors.imputation import with_neighbours_means
from pipeline.messages.errors import UserError
from pipeline.models.common.closed_forms import KernelMap, centred
from tests.projects import Project, write_kinds, write_shop


def test_an_item_gets_the_mean_of_those_that_were_taken_with_it():
    taken = sparse.csr_array(np.array([[1, 1, 0, 1, 0], [0, 1, 0, 1, 0], [0, 0, 1, 0, 0]]))
    vectors = np.array([[2.0], [4], [9], [5], [5]])
    found = with_neighbours_means(vectors, np.arange(5) >= 3, taken)
    assert found.ravel().tolist() == [2, 4, 9, 3, 5]


def test_rounding_gives_an_imputed_item_no_direction():
    real = torch.rand(50, 16, generator=torch.Generator().manual_seed(0))
    x = torch.cat([real, real.double().mean(0, keepdim=True).float()])
    assert centred(x).norm(dim=1).round().tolist() == [1] * 50 + [0]
    kernel = KernelMap.of(x)
    for phi in (kernel(x), kernel.precisely(x)):
        np.testing.assert_allclose(phi @ phi[-1], np.exp(-2) + 1, atol=0.01)


@pytest.mark.slow
def test_neighbours_mend_hidden_vectors_and_a_failed_run_names_the_stale_scores(
    tmp_path, monkeypatch
):
    extractor = {"visual": "precomputed", "visual_file": write_kinds(tmp_path, 160)}
    project = Project(
        tmp_path / "p",
        dataset=write_shop(tmp_path / "shop", 300, 160),
        extractor=extractor | {"textual": "none", "hide": {"visual": 0.5}},
        models=["content_knn"],
    )
    scores = {}
    for missing in ("impute", "neighbours"):
        project.set(dataset={"missing": missing})
        project.run_stages(monkeypatch)
        slices = pd.read_csv("report/tables/slices.csv").set_index("slice")["content_knn"]
        (scores[missing],) = slices[slices.index.str.contains("without")]
    record = project.json("data/features/visual.json")
    assert abs(record["imputed"] - record["items"]) <= 1
    assert scores["neighbours"] > 1.5 * scores["impute"]

    project.set(extractor={"visual_file": "gone.npy"})
    with pytest.raises(UserError, match="still holds the earlier run's scores, with visual prec"):
        project.run_stages(monkeypatch)


def test_the_papers_filter_leaves_a_given_split_alone(tmp_path, monkeypatch):
    dataset = write_shop(tmp_path / "shop")
    rows, items = (pd.read_csv(dataset[x], dtype=str) for x in ("interactions", "items"))
    rows.assign(split=([0] * 8 + [1, 2]) * 60).to_csv(dataset["interactions"], index=False)
    items.loc[:9, "description"] = "maintenance"
    items.to_csv(dataset["items"], index=False)
    project = Project(
        tmp_path / "p",
        dataset=dataset,
        protocol="paper",
        split={"method": "given"},
        extractor={"visual": "none", "textual": "tfidf"},
    )
    project.run_stages(monkeypatch, until="split")
    assert len(project.table("data/split/train.parquet")) == 480
