"""The manual's links, generated pages and researcher's walk. test_install has the shop's."""

import importlib
import re
import sys
from unittest.mock import Mock

import pytest
from typer.main import get_command

from docs.generate import pages
from pipeline import cli
from tests.projects import REPOSITORY, write_shop
from tests.walks import walk
from tests.wheels import Wheel

pytestmark = pytest.mark.slow


def test_the_reference_is_up_to_date():
    """If it is not, run: python -m docs.generate"""
    for path, text in pages().items():
        assert path.read_text(encoding="utf-8") == text and "| None |" not in text


def test_the_help_lists_every_command_under_a_job():
    shown = [name for name, x in get_command(cli.app).commands.items() if not x.hidden]
    assert sorted(" ".join(cli.JOBS.values()).split()) == sorted(shown)


def test_every_link_leads_somewhere():
    for page in [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/**/*.md")]:
        for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
                anchors = [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings]
                assert anchor in anchors, (page, file, anchor)


def test_the_researchers_walk_from_a_wheel(tmp_path, checkpoints):
    project = Wheel(tmp_path).project(
        "my-study",
        dataset=write_shop(tmp_path / "shop"),
        extractor={"textual": "none"},
        extractors={"resnet50": {"checkpoint": checkpoints["resnet50"]}},
        training={"epochs": 2},
        seeds=2,
    )
    outputs = walk(project, "research.md", "## 1.")
    assert re.search(r"smooth .* to .*", outputs["receval compare lightgcn smooth"])
    assert "extractor.visual=resnet50" in outputs["receval experiments"]
    for row in ("LightGCN & --", "Smooth (ours) & Colours", "Smooth (ours) & ResNet-50"):
        assert row in outputs["latex"]


def test_the_benchmarks_that_it_names_can_be_imported(monkeypatch):
    monkeypatch.setitem(sys.modules, "implicit", Mock())
    manual = " ".join(page.read_text("utf-8") for page in REPOSITORY.glob("docs/*.md"))
    names = set(re.findall(r"benchmarks\.\w+", manual))
    assert names
    for name in names:
        assert callable(importlib.import_module(name).main)
