"""The `receval` command. Each command imports what it needs, so that the others start at once."""

import errno
import importlib
import sys
from pathlib import Path
from typing import Annotated

import typer

from pipeline.errors import UserError

app = typer.Typer(
    help="Which image and text encoder, with which recommender, is worth its cost on your data?",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Make a DVC project, with its git repository and first commit."""
    from pipeline import project

    project.create(folder)
    print(f"Made a project in {folder}. Edit its params.yaml if you like, then run: dvc repro")


@app.command()
def results() -> None:
    """Print the last run's metrics and costs."""
    from pipeline.report.summary import Summary
    from pipeline.stages import paths

    if not paths.SUMMARY.exists():
        raise UserError("There are no results here yet. Run: dvc repro")
    print(Summary.model_validate_json(paths.SUMMARY.read_bytes()).as_text())


@app.command()
def models(name: Annotated[str | None, typer.Argument()] = None) -> None:
    """List the recommenders, or one recommender's settings."""
    from pipeline import listings

    print(listings.model_settings(name) if name else listings.models())


@app.command()
def extractors() -> None:
    """List the encoders, with those that this project's params.yaml adds."""
    from pipeline import listings
    from pipeline.config import PARAMS, load_params, parse_params

    print(listings.extractors((load_params() if PARAMS.exists() else parse_params({})).extractors))


@app.command(hidden=True)
def stage(name: str, arguments: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Run one stage of dvc.yaml."""
    if not name.isalpha() or not (Path(__file__).parent / "stages" / f"{name}.py").exists():
        raise UserError(f"Unknown stage {name!r}. dvc.yaml lists the stages.")
    importlib.import_module(f"pipeline.stages.{name}").run(*arguments or [])


def main() -> None:
    try:
        app(prog_name="receval")
    except UserError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        remedy = " Free some space and run again." if error.errno == errno.ENOSPC else ""
        sys.exit(f"Error: {error}.{remedy}")
