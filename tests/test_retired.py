import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import pytest

from pipeline import api
from pipeline.models import model_class
from pipeline.saved.retired import current_settings

SWITCHES = {"closed_forms": False, "order": True, "rough_users": 4000, "lean": None, "clock": False}
CLOCK = {"span": 100.0, "weights": {"taste": 1.0}}
OLD_BLENDS = sorted((Path(__file__).parent / "formats").rglob("blend*.safetensors"))


@pytest.mark.parametrize(
    ("model", "given", "kept"),
    [
        ("blend", SWITCHES | {"neighbours": 5}, {"neighbours": 5}),
        ("blend", {"clock": True}, {}),
        ("blend", {"clock": CLOCK, "terms": {"ease": [1.0]}}, {}),
        ("buy_again", {"half_life_days": 0.0}, {}),
    ],
)
def test_what_is_retired_goes(model, given, kept):
    assert current_settings(model, given) == kept


@pytest.mark.parametrize(
    ("model", "given"),
    [
        ("blend", {"span": None, "misspelt": 1}),
        ("buy_again", {"half_life_days": 30}),
        ("a_plugin", SWITCHES | {"half_life_days": 0}),
        ("auto", {"seconds": 5, "members": None}),
        ("auto", {"members": {"blend": None, "pop": {"settings": 3}}}),
    ],
)
def test_all_else_stays(model, given):
    assert current_settings(model, given) == given


def test_the_members_of_auto_lose_theirs_in_a_copy():
    others = {"ease": {"settings": {"order": 1}, "epochs": 0}}
    given = {"members": {"blend": {"settings": SWITCHES, "epochs": 2}, **others}}
    before = deepcopy(given)
    found = current_settings("auto", given)
    assert found == {"members": {"blend": {"settings": {}, "epochs": 2}, **others}}
    assert given == before


@pytest.mark.parametrize("file", OLD_BLENDS, ids=lambda x: f"{x.parent.name}-{x.stem}")
def test_blend_takes_what_is_left_of_an_older_files_settings(file):
    settings = api.load(file).settings
    config = model_class("blend").config_class().parse(current_settings("blend", settings))
    assert config.neighbours == settings["neighbours"]
    assert config.weights == settings.get("weights")


def test_it_needs_no_torch():
    code = "import sys, pipeline.saved.retired; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
