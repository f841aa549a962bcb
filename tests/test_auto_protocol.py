"""`protocol: auto`: what it decides from a log, and that a run then follows it."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from pipeline import api, cli
from pipeline.datasets.sources import local
from pipeline.messages.errors import UserError
from pipeline.project.config import load_params, parse_params
from pipeline.project.stages.check import checked_plans
from pipeline.project.stages.resolving import resolve
from pipeline.studies import sweep
from pipeline.studies.grid import Grid
from tests.projects import Project, write_kinds, write_shop

NEW_YEAR, DAY = 1_704_067_200, 86_400


@pytest.fixture(autouse=True)
def plain_processor(monkeypatch):
    monkeypatch.setattr("pipeline.extractors.precision._has_bfloat16", lambda device: False)


def orders(repeats=0):
    """Forty users take an item on each of ten days. The last `repeats` are their first again."""
    rows = [
        (f"u{user}", f"i{(user + day % (10 - repeats)) % 30}", NEW_YEAR + day * DAY)
        for day in range(10)
        for user in range(40)
    ]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])


def untimed(rows):
    return rows.drop(columns="timestamp")


def undated(count):
    return orders().assign(timestamp=lambda x: x["timestamp"].mask(x.index < count))


def one_user_after_another():
    rows = orders().sort_values(["user_id", "timestamp"])
    return rows.assign(timestamp=NEW_YEAR + np.arange(len(rows)))


def labelled(*parts):
    return orders().assign(split=np.resize(parts, 400))


def products(count=30, **columns):
    return pd.DataFrame({"item_id": [f"i{n}" for n in range(count)], **columns})


@pytest.fixture
def resolved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def resolved(rows, items=None, dataset=None, plans=False, **params):
        rows.to_csv("orders.csv", index=False)
        source = {"name": "local", "interactions": "orders.csv", **(dataset or {})}
        if items is not None:
            items.to_csv("items.csv", index=False)
            source["items"] = "items.csv"
        usual = {"protocol": "auto", "models": ["pop"], "dataset": source}
        written = parse_params(usual | params)
        resolution = resolve(written)
        return checked_plans(written, resolution) if plans else resolution

    return resolved


def reasons(resolution):
    return {decision.key: decision.reason for decision in resolution.decisions}


@pytest.mark.parametrize(
    ("rows", "method", "reason"),
    [
        (orders(), "temporal", "the 80 rows from 2024-01-09 on are for test. 40 of their 40 users"),
        (untimed(orders()), "paper", "None of the 400 rows has a time"),
        (undated(40), "temporal", "80 rows from 2024-01-09"),
        (undated(41), "paper", "41 of the 400 rows"),
        (orders().assign(timestamp=NEW_YEAR), "paper", "distinct times: 1 in 400 rows"),
        (one_user_after_another(), "leave_one_out", "only 0 of the 4 validation users"),
        (untimed(orders()[:100]), "mmrec", "20 of the 40 users have under three rows"),
        (labelled("train", "train", "validation", "test"), "given", "200 train, 100 validation"),
        (labelled("train", "test"), "given", "200 train, 0 validation, 200 test"),
        (labelled("train", "validation"), "temporal", "no test rows"),
    ],
)
def test_the_split_fits_the_log(resolved, rows, method, reason):
    resolution = resolved(rows)
    assert resolution.params.split.method == method
    assert reason in reasons(resolution)["split.method"]


def test_many_one_time_customers_do_not_prevent_a_split_by_time(resolved):
    passing = pd.concat([orders()] * 5, ignore_index=True)
    passing["user_id"] = passing.index.map("guest of one order {}".format)
    assert resolved(pd.concat([orders(), passing])).params.split.method == "temporal"


@pytest.mark.parametrize(
    ("rows", "split", "is_kept"),
    [
        (orders(repeats=1), {}, True),
        (orders(repeats=1)[:-1], {}, False),
        (pd.concat([orders(), orders()]), {}, False),
        (orders(repeats=3), {"method": "leave_one_out"}, True),
        (orders(repeats=3), {"method": "paper"}, False),
        (orders(repeats=3), {"method": "cold_items"}, False),
        (untimed(orders(repeats=3)), {}, False),
    ],
)
def test_frequent_repeats_are_kept_where_the_split_allows_it(resolved, rows, split, is_kept):
    assert resolved(rows, split=split).params.dataset.keep_repeats == is_kept


def test_the_users_values_win(resolved):
    own = {"min_interactions": 2, "missing": "drop", "keep_repeats": False}
    items = products(32, title="mug")
    resolution = resolved(orders(repeats=3), items, own, split={"method": "mmrec"})
    assert resolution.params.dataset.model_dump(include=set(own)) == own
    assert resolution.params.split.method == "mmrec"
    assert not resolution.params.dataset.keep_untaken
    assert reasons(resolution).keys() == {"dataset.keep_untaken", "extractor.visual"}


@pytest.mark.parametrize(
    ("given", "method"),
    [
        ({"dataset": {"keep_repeats": True}}, "leave_one_out"),
        ({"split": {"windows": 3}}, "temporal"),
        ({"split": {"test_from": date(2024, 1, 1)}}, "temporal"),
    ],
)
def test_a_key_that_needs_times_steers_the_split(resolved, given, method):
    assert resolved(one_user_after_another(), **given).params.split.method == method
    with pytest.raises(UserError, match="needs a split by time, but 400 of the 400 rows have no"):
        resolved(untimed(orders()), **given)


def test_rare_bare_and_untaken_items_stay(resolved):
    rows = pd.concat([orders(), orders()[-1:].assign(item_id="i30")])
    resolution = resolved(rows, products(34, title=["", "", *["mug"] * 32]))
    dataset = resolution.params.dataset
    said = reasons(resolution)
    assert (dataset.min_interactions, dataset.missing, dataset.keep_untaken) == (0, "impute", True)
    assert "would remove 1 of 31 items" in said["dataset.min_interactions"]
    assert "Of the log's 31 items, 2 have no text" in said["dataset.missing"]
    assert "Nobody has taken 3 " in said["dataset.keep_untaken"]
    assert resolution.params.used_modalities == ["textual"]
    assert not resolved(rows, products(34)).params.dataset.keep_untaken


def test_an_encoder_and_its_controls_rank_one_catalogue(resolved):
    found = [
        resolved(orders(), products(34, title="mug"), extractor={"textual": name}).params.dataset
        for name in ("sbert", "noise", "none")
    ]
    assert found[0] == found[1] == found[2]


def test_what_needs_no_column_is_never_skipped(resolved):
    chosen = {"visual": "precomputed", "visual_file": "x.npy", "textual": "noise"}
    resolution = resolved(orders(), extractor=chosen | {"audio": "whisper"}, models=["vbpr"])
    assert resolution.params.used_modalities == ["visual", "textual"]
    assert resolution.params.models == ["vbpr"]


def test_mistakes_are_still_refused(resolved):
    with pytest.raises(UserError, match="every listed model needs item features: vbpr"):
        resolved(orders(), models=["vbpr"], plans=True)
    mistyped = {"blurb": {"kind": "text", "columns": ["titel"]}}
    with pytest.raises(UserError, match="modalities.blurb.columns: the items have no titel"):
        resolved(orders(), products(title="mug"), modalities=mistyped, plans=True)
    with pytest.raises(UserError, match="names none of the log's 30 items"):
        resolved(orders(), products(title="mug").assign(item_id=range(30)))


def test_on_other_data_it_is_the_default(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own = {"extractors": {"vit": {"checkpoint": "x/y"}}, "tuning": {"spaces": {"pop": {}}}}
    auto, default = (parse_params(own | {"protocol": x}) for x in ("auto", "default"))
    assert resolve(auto).params == resolve(default).params
    assert checked_plans(auto, resolve(auto)) == checked_plans(default, resolve(default))
    with pytest.raises(UserError, match="keep_repeats needs a split by time"):
        resolve(parse_params({"protocol": "auto", "dataset": {"keep_repeats": True}}))


def test_the_log_is_read_again_only_after_a_change(resolved, monkeypatch):
    readings = []
    load = local.load
    monkeypatch.setattr(local, "load", lambda source: readings.append(source) or load(source))
    first = resolved(orders())
    assert resolved(orders(), seeds=2).decisions == first.decisions
    assert len(readings) == 1
    assert resolved(orders(repeats=3)).params.dataset.keep_repeats
    without_one = resolved(orders(repeats=3), dataset={"guests": ["u0"]})
    assert "39 of their 39 users" in reasons(without_one)["split.method"]


def test_the_rating_track_keeps_its_plan(resolved):
    given = {"ratings": {"algorithms": ["auto"]}, "extractor": {"visual": "none"}}
    auto, default = (
        resolved(orders(repeats=3), products(34, title="mug"), protocol=x, plans=True, **given)
        for x in ("auto", "default")
    )
    assert auto["ratings"]["settings"] == default["ratings"]["settings"]
    assert auto["prepare"] != default["prepare"]


@pytest.mark.slow
def test_the_rating_track_runs_where_its_own_filters_leave_no_item(tmp_path, monkeypatch):
    dataset = write_shop(tmp_path / "shop", users=20, items=200)
    chosen = {"visual": "none", "textual": "noise"}
    shop = Project(tmp_path / "p", protocol="auto", dataset=dataset, extractor=chosen)
    shop.set(ratings={"algorithms": ["auto"], "budget_seconds": 1})
    shop.run_stages(monkeypatch, until="ratings")
    page = (shop.folder / "report/ratings/index.html").read_text()
    assert "auto uses no vectors" in page
    assert "5-core" in page


@pytest.mark.slow
def test_a_log_without_content_runs_and_reruns_what_changed(tmp_path, monkeypatch, capsys):
    orders(repeats=3).to_csv(tmp_path / "orders.csv", index=False)
    dataset = {"name": "local", "interactions": str(tmp_path / "orders.csv")}
    models = ["pop", "vbpr", "buy_again"]
    shop = Project(tmp_path / "p", protocol="auto", dataset=dataset, models=models)
    shop.repro(monkeypatch)
    assert shop.json("metrics.json").keys() == {"pop", "buy_again"}
    assert shop.json("metrics.json")["buy_again"]["recall@20"] == 100
    decisions = shop.json("data/evaluation/summary.json")["decisions"]
    assert {x["key"]: x["value"] for x in decisions} == {
        "split.method": "temporal",
        "dataset.keep_repeats": "true",
        "dataset.min_interactions": "0",
        "extractor.visual": "none",
        "extractor.textual": "none",
        "models": "[pop, buy_again]",
    }
    cli.refit(model="buy_again")
    cli.update()
    assert "Added 0 rows" in capsys.readouterr().out

    shop.set(split={"method": "temporal"}, dataset={"keep_repeats": True})
    assert shop.repro(monkeypatch) == {"evaluate", "report"}
    shop.set(split={"test_from": "2024-01-08"})
    assert "prepare" not in shop.repro(monkeypatch)
    assert shop.table("data/split/test.parquet")["timestamp"].min() == NEW_YEAR + 7 * DAY


def test_a_sweep_has_no_cell_for_a_skipped_modality(tmp_path, monkeypatch):
    dataset = write_shop(tmp_path / "shop")
    del dataset["items"]
    chosen = {"visual": "precomputed", "visual_file": write_kinds(tmp_path)}
    shop = Project(tmp_path / "p", protocol="auto", dataset=dataset, extractor=chosen)
    monkeypatch.chdir(shop.folder)
    assert [cell.settings for cell in sweep.with_controls(Grid()).cells()] == [
        {"extractor.visual": name, "extractor.textual": "none"} for name in ("precomputed", "noise")
    ]


def test_a_fit_decides_from_its_rows(tmp_path):
    rows = orders(repeats=3)
    assert api.fit(rows, "pop", protocol="auto").repeats
    assert not api.fit(untimed(rows), "pop", protocol="auto").repeats
    assert not api.fit(rows, "pop", protocol="auto", split={"method": "mmrec"}).repeats
    assert api.fit(rows[:360], "pop", validation=rows[360:], protocol="auto").repeats

    project = Project(tmp_path / "p", protocol="auto")
    params = project.folder / "params.yaml"
    assert not api.fit(rows, "pop", params=params).repeats
    project.set(dataset={"name": "local", "interactions": "x"}, split={"test_from": "2024-01-06"})
    assert api.fit(rows, "pop", params=params).history.nnz == 200
    assert api.fit(rows[:360], "pop", validation=rows[360:], params=params).history.nnz == 280
    assert len(api.encode(products(title="mug"), "textual", "noise", params=params)) == 30
    assert len(api.split(orders(), "temporal", test_from=date(2024, 1, 6))["test"]) == 200


def test_the_fashion_log_needs_only_its_files(shared, tmp_path, monkeypatch):
    shops = shared / "shops"
    tables = {"interactions": shops / "fashion.csv.xz", "items": shops / "fashion-items.csv"}
    dataset = {key: str(path) for key, path in tables.items()}
    dataset |= {"name": "local", "columns": {"timestamp": "t_dat"}}
    chosen = {"visual": "precomputed", "visual_file": str(shops / "fashion-resnet18.npy")}
    shop = Project(tmp_path / "p", protocol="auto", dataset=dataset, extractor=chosen)
    shop.run_stages(monkeypatch, until="split")
    assert shop.json("data/split/split.json")["method"] == "temporal"
    assert len(shop.table("data/split/items.parquet")) == 17_033
    assert resolve(load_params()).params.used_modalities == ["visual"]


def test_it_takes_bfloat16_where_the_device_has_it(tmp_path, monkeypatch):
    given = {"protocol": "auto", "dataset": write_shop(tmp_path / "shop")}

    def precision(**changes):
        resolution = resolve(parse_params(given | changes))
        assert not resolution.skipped_extractors
        return resolution.params.request("textual").precision

    assert precision() == "float32"
    monkeypatch.setattr("pipeline.extractors.precision._has_bfloat16", lambda device: True)
    assert precision() == "bfloat16"
    assert precision(extractor={"precision": "float32"}) == "float32"
    assert precision(protocol="default") == "float32"
