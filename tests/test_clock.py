"""Kinds of event, repeats and the clock, on synthetic shops with planted habits."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from pipeline import api
from pipeline.messages.errors import UserError
from pipeline.models.blend import Blend
from pipeline.models.common.blending.weighing import MOST_EXPERTS
from pipeline.models.common.scorers import LowRank, SameForAll, SparseWeights
from pipeline.saved import older_blends
from tests import planted
from tests.projects import Project

DAY = 86_400
AGAIN = {"dataset": {"keep_repeats": True}}


def grocer(seed=0):
    """Each customer has staples that change midway, and tries things of their kind or in season."""
    random = np.random.default_rng(seed)
    rows = []
    for user in range(150):
        staples = random.choice(120, (2, 8), replace=False)
        for day in np.sort(random.choice(200, 14, replace=False)):
            usual = staples[int(day > 90)][random.random(8) < 0.4]
            tried = [4 * random.integers(30) + user % 4, 120 + day // 8 + random.integers(8)]
            rows += [(f"u{user}", f"i{item}", day * DAY) for item in [*usual, *tried]]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])


def browsers():
    """Half of the purchases follow a cart some days before. Views are mostly idle."""
    random = np.random.default_rng(0)
    rows = []
    for user in range(200):
        for day in random.choice(100, 8, replace=False):
            looked, carted = random.choice(300, 2, replace=False)
            bought = carted if random.random() < 0.5 else random.integers(300)
            rows += [(user, looked, "view", day), (user, carted, "cart", day)]
            rows.append((user, bought, "purchase", day + 9))
    frame = pd.DataFrame(rows, columns=["user_id", "item_id", "event", "timestamp"])
    return frame.assign(timestamp=frame["timestamp"] * DAY).astype({"user_id": str, "item_id": str})


@pytest.fixture(scope="module")
def parts():
    return api.split(grocer(), "temporal", keep_repeats=True)


@pytest.fixture(scope="module")
def fitted(parts):
    names = ("blend", "buy_again", "trending", "pop")
    return {x: api.fit(parts["train"], x, validation=parts["validation"], **AGAIN) for x in names}


def test_the_clock_beats_the_baselines_which_beat_plain_counts(fitted, parts):
    scores = {name: api.evaluate(x, parts["test"])["ndcg@20"] for name, x in fitted.items()}
    assert scores["blend"] > scores["buy_again"] > scores["trending"] > scores["pop"]
    assert fitted["trending"].settings["half_life_days"] <= 30


def test_blend_does_better_with_the_clock_than_without(fitted, parts, monkeypatch):
    def untimed_fit(blend, validation, deadline):
        blend.data = replace(blend.data, foretells=False)
        return fit(blend, validation, deadline)

    fit = Blend.fit
    monkeypatch.setattr(Blend, "fit", untimed_fit)
    untimed = api.fit(parts["train"], "blend", validation=parts["validation"], **AGAIN)
    assert untimed.settings["span"] is None and "again" in " ".join(untimed.settings["weights"])
    without_clock = api.evaluate(untimed, parts["test"])["ndcg@20"]
    assert api.evaluate(fitted["blend"], parts["test"])["ndcg@20"] > without_clock


def test_the_fitted_clock_rebuilds_the_same_blend(fitted, parts):
    model = fitted["blend"]
    given = {"validation": parts["validation"], "settings": model.settings}
    assert api.fit(parts["train"], "blend", **given, **AGAIN).recommend().equals(model.recommend())


def test_a_half_life_is_positive(parts):
    with pytest.raises(UserError, match="half_life_days"):
        api.fit(parts["train"], "buy_again", settings={"half_life_days": 0})


def test_one_model_lists_what_is_new_and_a_cart_never_holds_itself(fitted):
    model = fitted["blend"]
    own = set(model.events.rows().query("user_id == 'u1'")["item_id"])
    assert len(set(model.recommend("u1", 10)["item_id"]) & own) > 5
    new = model.recommend("u1", 10, repeats=False)
    assert len(new) == 10 and not set(new["item_id"]) & own
    for found in (model.recommend_for_items(["i1", "i5"]), model.similar("i1", 5)):
        assert len(found) and "i1" not in set(found["item_id"])


def test_the_clocks_reasons_add_up_to_what_the_history_adds(fitted):
    model = fitted["blend"]
    scorer = model.scorer
    best = model.recommend("u1", 1).iloc[0]
    reasons = model.explain("u1", best["item_id"])
    assert set(reasons["kind"]) == {"exact"} and reasons["item_id"][0] == best["item_id"]

    row = model.places("user", ["u1"])
    (item,) = model.places("item", [best["item_id"]])
    taste, history = scorer.taste, model.history[row]
    rest = sum(scorer.weights[name] * x[item] for name, x in scorer.clock.signals.of_items.items())
    rows = np.log1p(history.nnz) - taste.usual_user
    slopes = taste.by_item[:, item].numpy() + rows * np.array(taste.by_user) + taste.by_owner
    for expert, slope in zip(taste.experts, slopes, strict=True):
        scores = expert.scores(row, history)[0]
        impersonal = scores[item] - expert.by_history_item(history, item).sum()
        rest += slope * float(torch.asinh((impersonal - scores.mean()) / scores.std() / 3))
    assert reasons["score"].sum() + rest == pytest.approx(best["score"], abs=1e-3)


def test_an_update_moves_the_clock(fitted, parts):
    latest = parts["test"]["timestamp"].max()
    craze = pd.DataFrame({"user_id": [f"u{n}" for n in range(2, 150)], "item_id": "i7"})
    after = fitted["trending"].update(craze.assign(timestamp=latest))
    assert after.recommend("u1", 1)["item_id"].item() == "i7"
    latest = fitted["blend"].events.now
    habit = pd.DataFrame(
        {"user_id": "u1", "item_id": "i7", "timestamp": latest + DAY * np.arange(3)}
    )
    assert "i7" not in set(fitted["blend"].recommend("u1")["item_id"])
    assert fitted["blend"].update(habit).recommend("u1", 1)["item_id"].item() == "i7"


def as_lists(rows):
    return rows[["user_id", "item_id", "timestamp"]].to_numpy().tolist()


@pytest.mark.parametrize("method", ["temporal", "leave_one_out", "paper", "cold_items"])
def test_no_view_is_scored_or_gives_a_success_away(method):
    rows = browsers()
    found = api.split(rows, method, keep_repeats=False)
    plain = api.split(rows.query("event == 'purchase'"), method, keep_repeats=False)
    for name, part in found.items():
        assert as_lists(part.query("event == 'purchase'")) == as_lists(plain[name])
    context = found["train"].query("event != 'purchase'")
    held_out = pd.concat([found["validation"], found["test"]])
    assert set(held_out["event"]) == {"purchase"}
    assert len(context) > 1000
    if method == "temporal":
        assert context["timestamp"].max() < held_out["timestamp"].min()
    elif method == "leave_one_out":
        starts = held_out.groupby("user_id")["timestamp"].min()
        assert (context["timestamp"] < context["user_id"].map(starts)).all()
    else:
        assert context.merge(held_out, on=["user_id", "item_id"]).empty


def test_blend_learns_that_a_cart_says_more_than_a_view():
    model = api.fit(browsers(), "blend", split={"method": "temporal"})
    weights = model.settings["weights"]
    worth = {
        kind: sum(x for name, x in weights.items() if kind in name) for kind in ("cart", "view")
    }
    assert worth["cart"] > worth["view"] + 0.2
    own = model.events.rows().query("user_id == '1'")
    listed = set(model.recommend("1", 300)["item_id"])
    bought = set(own.loc[own["is_goal"], "item_id"])
    assert not listed & bought and set(own["item_id"]) - bought <= listed


def test_guests_tell_what_sells_and_are_nobody():
    rows = grocer()
    times = rows["timestamp"].max() - np.arange(500)
    guests = pd.DataFrame({"user_id": "", "item_id": "i7", "timestamp": times})
    model = api.fit(pd.concat([rows, guests]), "trending", split={"method": "temporal"}, **AGAIN)
    assert model.recommend("u1", 1)["item_id"].item() == "i7"
    assert len(model.catalogue.users) == 150


def test_a_run_with_repeats_gives_both_figures_and_chooses_what_serves_a_cart(
    tmp_path, monkeypatch
):
    grocer().to_csv(tmp_path / "orders.csv", index=False)
    dataset = {"name": "local", "interactions": str(tmp_path / "orders.csv")}
    models = ["trending", "buy_again", "itemknn"]
    shop = Project(tmp_path / "p", protocol="auto", dataset=dataset, models=models)
    shop.run_stages(monkeypatch)
    metrics = shop.json("metrics.json")
    assert metrics["buy_again"]["ndcg@20"] > metrics["itemknn"]["ndcg@20"]
    assert metrics["buy_again"]["owned@20"] > 90 > metrics["trending"]["owned@20"]
    assert 0 < metrics["buy_again"]["new_ndcg@20"] < metrics["buy_again"]["ndcg@20"]
    assert shop.json("answer.json")["choice"]["model"] == "itemknn"
    page = (shop.folder / "report/index.html").read_text()
    assert "what is new to them" in page


def test_an_older_files_shortlist_gives_nearly_the_full_lists_and_fills_them_under_a_filter(
    monkeypatch,
):
    monkeypatch.setattr(older_blends, "SHORTLIST", 40)
    data = planted.scattered()
    random = torch.Generator().manual_seed(0)
    factors = torch.randn(data.items, 40, generator=random) * 0.9 ** torch.arange(40)
    experts = [LowRank(factors, factors.T.contiguous()), SameForAll(torch.ones(data.items))]
    whole = older_blends.WeightedSum(experts, [0, 0], torch.ones(2, data.items))
    short = older_blends.Shortlisted(experts, [0, 0], whole.item_factors)
    users = np.arange(data.users)
    for unlisted in (None, torch.arange(data.items) % 3 > 0):
        a, b = (x.rank(users, data.matrix, data.matrix, 5, unlisted) for x in (whole, short))
        assert (a.items == b.items).mean() > 0.98
        np.testing.assert_allclose(a.scores[:, 0], b.scores[:, 0], rtol=1e-4)


def test_blend_keeps_few_experts_and_only_the_digits_that_its_file_holds(parts, tmp_path):
    model = api.fit(parts["train"], "blend")
    model.save(tmp_path / "m")
    assert api.load(tmp_path / "m").recommend().equals(model.recommend())
    assert len(model.scorer.taste.experts) <= MOST_EXPERTS
    weights = [x.weights.data for x in model.scorer.taste.experts if isinstance(x, SparseWeights)]
    values = torch.tensor(np.concatenate(weights))
    assert torch.equal(values, values.bfloat16().float())
