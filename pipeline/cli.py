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

ModelChoice = Annotated[
    str | None,
    typer.Option(
        "--model",
        "-m",
        help="A model of the last run, or a saved file. Default: best on validation.",
    ),
]
Count = Annotated[int, typer.Option("-k", "--k", min=1, help="How many items.")]


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Make a DVC project, with its git repository and first commit."""
    from pipeline import project

    project.create(folder)
    print(f"Made a project in {folder}. Edit its params.yaml if you like, then run: dvc repro")


@app.command()
def results() -> None:
    """Print the last run's metrics and costs."""
    from pipeline.stages.inputs import read_summary

    print(read_summary().as_text())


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


@app.command()
def recommend(
    user: Annotated[list[str] | None, typer.Option(help="A known user. Repeat for more.")] = None,
    item: Annotated[
        list[str] | None, typer.Option(help="A new user's item. Repeat for more.")
    ] = None,
    model: ModelChoice = None,
    k: Count = 10,
) -> None:
    """The best items for known users, or for a new user's items."""
    if bool(user) == bool(item):
        raise UserError(
            "Give either --user ID for a known user, or --item ID for a new user's items."
        )
    from pipeline import listings
    from pipeline.stages.use import open_model

    chosen = open_model(model)
    lists = chosen.recommend_for_items(item, k) if item else chosen.recommend(user, k)
    print(listings.ranked(chosen.name, lists))


@app.command()
def similar(item: str, model: ModelChoice = None, k: Count = 10) -> None:
    """An item's nearest neighbours."""
    from pipeline import listings
    from pipeline.stages.use import open_model

    chosen = open_model(model)
    print(listings.ranked(chosen.name, chosen.similar(item, k)))


@app.command()
def export(
    file: Annotated[Path | None, typer.Argument(help="Ends in .csv, .parquet or .trec.")] = None,
    embeddings: Annotated[Path | None, typer.Option(help="A folder for the embeddings.")] = None,
    model: ModelChoice = None,
    k: Count = 20,
) -> None:
    """Write every user's list, or the embeddings."""
    if not file and not embeddings:
        raise UserError("Name a file for the lists, such as lists.csv, or give --embeddings DIR.")
    from pipeline.serving.export import write_embeddings, write_lists
    from pipeline.stages.use import open_model

    chosen = open_model(model)
    if embeddings:
        write_embeddings(chosen, embeddings)
        print(f"Wrote {chosen.name}'s embeddings to {embeddings}")
    if file:
        write_lists(chosen, file, k)
        print(f"Wrote {chosen.name}'s lists to {file}")


@app.command()
def refit(
    file: Annotated[Path, typer.Argument()] = Path("model.safetensors"), model: ModelChoice = None
) -> None:
    """Fit a model again on all interactions, and save it as one file for production."""
    from pipeline.stages import use

    refitted = use.refit(use.open_model(model))
    refitted.save(file)
    print(f"Saved {refitted.name}, fitted on {refitted.history.nnz:,} interactions, to {file}")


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
