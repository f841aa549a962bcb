"""The `receval` command. Each command imports what it needs, so that the others start at once."""

import atexit
import errno
import gc
import importlib.util
import io
import json
import logging
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from pipeline.kernels.clocks import limit_spinning
from pipeline.messages.errors import LargeRemovalError, UserError
from pipeline.project.paths import REPORT, SAVED

JOBS = {
    "Set up a project": "init check",
    "Find the best choice": "results screen sweep experiments compare",
    "Try a model": "recommend similar export",
    "Put it to work": "refit update serve",
    "See what is on offer": "models extractors algorithms",
}


class _ByJob(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for job, names in JOBS.items():
            with formatter.section(job):
                own = {name: self.commands[name] for name in names.split()}
                formatter.write_dl([(f"{x:<11}", own[x].get_short_help_str(80)) for x in own])


app = typer.Typer(
    cls=_ByJob,
    epilog="`dvc repro` runs the pipeline, and `dvc exp run -S KEY=VALUE` runs it with a change.",
    help="Which image and text encoder, with which recommender, is worth its cost on your data?",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

STAGES = (
    "check download prepare images split race extract content probe train evaluate report ratings"
)


def _or_saved(choice: str | None) -> str | None:
    """The last run's models know nothing of updates, such as an erased customer."""
    return choice or (str(SAVED) if SAVED.is_file() else None)


ModelChoice = Annotated[
    str | None,
    typer.Option(
        "--model",
        "-m",
        help=f"A model of the last run, or a file. Default: {SAVED}, or else the answer's choice.",
        callback=_or_saved,
    ),
]
Yes = Annotated[bool, typer.Option("--yes", help="Go on even if the tables lack a large part.")]
SavedFile = Annotated[Path, typer.Argument(help="The saved model.")]
RulesFile = Annotated[
    Path | None, typer.Option("--rules", metavar="FILE", help="JSON, with rules such as where.")
]
Count = Annotated[int, typer.Option("-k", "--k", min=1, help="How many items.")]
Names = Annotated[list[str] | None, typer.Option(metavar="A,B,...", help="The values to try.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(record.getMessage())
        sys.stdout.flush()


@app.callback()
def show_log() -> None:
    log = logging.getLogger(__package__)
    log.setLevel(logging.INFO)
    log.handlers = [_Terminal()]
    log.propagate = False


@app.command()
def init(
    folder: Annotated[
        Path | None, typer.Argument(metavar="DIR", help="The project's folder.")
    ] = None,
    upgrade: Annotated[
        bool, typer.Option("--upgrade", help="Give a project this release's stages and keys.")
    ] = False,
) -> None:
    """Make a project, or upgrade one."""
    from pipeline.project import scaffold, upgrading

    if upgrade:
        print(upgrading.upgrade(folder or Path()).as_text())
    elif folder is None:
        raise UserError("Name a folder for the project, as in: receval init my-shop")
    else:
        scaffold.create(folder)
        print(f"Made a project in {folder}. Edit its params.yaml if you like, then run: dvc repro")


@app.command()
def check() -> None:
    """Say what a run would read, drop and decide."""
    from pipeline.project.commands import preview

    show_log()
    preview.preview()


@app.command()
def results() -> None:
    """Print the last run's scores and its answer."""
    from pipeline.project.results import read_run
    from pipeline.report.answer import answer
    from pipeline.report.study import Study

    run = read_run()
    parts = [run.summary.as_text(), answer(Study([run])).as_text()]
    print("\n\n".join(reversed(parts) if run.summary.is_benchmark else parts))


@app.command()
def experiments(
    count: Annotated[int, typer.Option("-n", min=1, help="How many.")] = 10, as_json: AsJson = False
) -> None:
    """List the latest experiments, with their changes and choices."""
    from pipeline.studies import experiments

    rows = experiments.experiments(count)
    print(json.dumps(rows, indent=2) if as_json else experiments.as_text(rows))


@app.command()
def compare(
    a: Annotated[
        str,
        typer.Argument(
            help="A run (an experiment, a revision or workspace), a model, or RUN:MODEL."
        ),
    ] = "HEAD",
    b: Annotated[str, typer.Argument(help="The same.")] = "workspace",
    metric: Annotated[str | None, typer.Option(help="Default: what validation maximised.")] = None,
    test: Annotated[
        str, typer.Option(help="clustered, over users, items and seeds, or t-test, over users.")
    ] = "clustered",
    as_json: AsJson = False,
) -> None:
    """Say whether one run or model is really better than another."""
    from pipeline.studies import compare

    result = compare.compare(a, b, metric, test)
    print(json.dumps(result, indent=2) if as_json else compare.as_text(result))


@app.command()
def sweep(
    study: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help="A study, such as studies/encoders.yaml."),
    ] = None,
    datasets: Names = None,
    splits: Names = None,
    visual: Names = None,
    textual: Names = None,
    audio: Names = None,
    attributes: Names = None,
    controls: Annotated[
        bool, typer.Option("--controls", help="Add noise to each modality.")
    ] = False,
    vary: Annotated[
        list[str] | None, typer.Option(metavar="KEY=A,B", help="One more axis.")
    ] = None,
    fixed: Annotated[
        list[str] | None,
        typer.Option("--set-param", "-S", metavar="KEY=VALUE", help="For every cell."),
    ] = None,
    preset: Annotated[str | None, typer.Option(help="paper: the paper's whole grid.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="The report's folder. Default: report/sweep, or the study's name."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only list the cells, and count their fits.")
    ] = False,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Cells at once. Default: what cores and memory allow.")
    ] = None,
) -> None:
    """Run a grid of experiments, and write one report on them."""
    from pipeline.studies import sweep
    from pipeline.studies.grid import Grid, names, setting

    if study and preset:
        raise UserError("Give a study's file or --preset, and not both.")
    grid = Grid.preset(preset) if preset else Grid()
    if study:
        grid = Grid.read(study)
    given = {"dataset.name": datasets, "split.method": splits}
    given |= {"extractor.visual": visual, "extractor.textual": textual}
    given |= {"extractor.audio": audio, "extractor.attributes": attributes}
    given |= {key: [values] for key, values in map(setting, vary or [])}
    varied = {key: names(values) for key, values in given.items() if names(values)}
    changed = grid.with_flags(dict(map(setting, fixed or [])), varied)
    if controls:
        changed = sweep.with_controls(changed)
    if dry_run:
        print(sweep.dry_run(changed))
        return
    folder = out or REPORT / (study.stem if study else "sweep")
    # The file beside a study holds the results of that study, and of no variant of it.
    is_as_written = study and changed == grid
    results = study.with_suffix(".csv") if study and is_as_written else folder / "results.csv"
    sweep.sweep(changed, folder, results, jobs)


@app.command()
def screen(
    visual: Names = None,
    textual: Names = None,
    audio: Names = None,
    attributes: Names = None,
    declared: Annotated[
        list[str] | None,
        typer.Option("--modality", metavar="NAME=A,B", help="For a declared modality."),
    ] = None,
    sample: Annotated[
        int | None, typer.Option(min=10, metavar="N", help="Encode only the N most taken items.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Rank encoders without training a model."""
    from pipeline.studies.grid import names, setting

    given = {"visual": visual, "textual": textual, "audio": audio, "attributes": attributes}
    given |= {key: [values] for key, values in map(setting, declared or [])}
    from pipeline.project.commands import screen

    with redirect_stdout(sys.stderr):
        result = screen.screen({modality: names(x) for modality, x in given.items()}, sample)
    print(json.dumps(result, indent=2) if as_json else screen.as_text(result))
    if result["failures"]:
        raise typer.Exit(1)


@app.command()
def models(name: Annotated[str | None, typer.Argument(help="A recommender.")] = None) -> None:
    """List the recommenders, or one recommender's settings."""
    from pipeline.project import listings

    print(listings.model_settings(name) if name else listings.models())


@app.command()
def extractors() -> None:
    """List the encoders, this project's own among them."""
    from pipeline.project import listings
    from pipeline.project.config import PARAMS, load_params, parse_params

    print(listings.extractors((load_params() if PARAMS.exists() else parse_params({})).extractors))


@app.command()
def algorithms() -> None:
    """List the rating track's algorithms."""
    from pipeline.project import listings
    from pipeline.project.config import PARAMS, load_params, parse_params

    print(listings.algorithms((load_params() if PARAMS.exists() else parse_params({})).ratings))


@app.command()
def recommend(
    user: Annotated[list[str] | None, typer.Option(help="A known user. Repeat for more.")] = None,
    item: Annotated[
        list[str] | None, typer.Option(help="An item of the cart. Repeat for more.")
    ] = None,
    model: ModelChoice = None,
    k: Count = 10,
    rules: RulesFile = None,
) -> None:
    """Print the best items for a known user, for a cart, or for both."""
    if not user and not item:
        raise UserError(
            "Give either --user ID for a known user, or --item ID for a new user's items."
        )
    from pipeline.project.commands import lists

    found = lists.stored(model, user, k) if user and not item and not rules else None
    if not found:
        from pipeline.project.commands.use import open_model, read_rules

        chosen = open_model(model)
        if user:
            frame = chosen.recommend(user, k, cart=item or None, **read_rules(rules))
        else:
            frame = chosen.recommend_for_items(item or [], k, **read_rules(rules))
        found = lists.label(chosen.name, model), frame.to_dict("records")
    print(lists.as_text(*found))


@app.command()
def similar(
    item: Annotated[str, typer.Argument(help="Its id.")],
    model: ModelChoice = None,
    k: Count = 10,
    rules: RulesFile = None,
) -> None:
    """Print an item's nearest neighbours."""
    from pipeline.project.commands import lists
    from pipeline.project.commands.use import open_model, read_rules

    chosen = open_model(model)
    found = chosen.similar(item, k, **read_rules(rules))
    print(lists.as_text(lists.label(chosen.name, model), found.to_dict("records")))


@app.command()
def export(
    file: Annotated[Path | None, typer.Argument(help="Ends in .csv, .parquet or .trec.")] = None,
    embeddings: Annotated[Path | None, typer.Option(help="A folder for the embeddings.")] = None,
    mmrec: Annotated[Path | None, typer.Option(help="A new folder for split and features.")] = None,
    elliot: Annotated[Path | None, typer.Option(help="The same, in Elliot's layout.")] = None,
    model: ModelChoice = None,
    k: Count = 20,
    rules: RulesFile = None,
) -> None:
    """Write lists, embeddings, or the data for another tool."""
    if not (file or embeddings or mmrec or elliot):
        raise UserError(
            "Name a file for the lists, such as lists.csv, or give a folder to --embeddings, "
            "--mmrec or --elliot."
        )
    from pipeline.datasets.layouts import write_elliot, write_mmrec
    from pipeline.project.commands.lists import label
    from pipeline.project.commands.use import export_data, open_model, read_rules
    from pipeline.serving.exports import write_embeddings, write_lists

    if rules and not file:
        raise UserError("--rules applies to lists. Name a file for them, such as lists.csv.")
    for folder, write in ((mmrec, write_mmrec), (elliot, write_elliot)):
        if folder:
            export_data(write, folder)
            print(f"Wrote the last run's split and features to {folder}")
    if embeddings:
        chosen = open_model(model)
        write_embeddings(chosen, embeddings)
        print(f"Wrote the embeddings of {label(chosen.name, model)} to {embeddings}")
    if file:
        chosen = open_model(model)
        write_lists(chosen, file, k, **read_rules(rules))
        print(f"Wrote the lists of {label(chosen.name, model)} to {file}")


@app.command()
def refit(
    file: SavedFile = SAVED,
    model: Annotated[
        str | None,
        typer.Option("--model", "-m", help="A model of the last run, or a file, to switch to."),
    ] = None,
    yes: Yes = False,
) -> None:
    """Fit the saved model again on today's tables. The first time, it is the answer's choice."""
    from pipeline.project.commands.refit import refit
    from pipeline.project.commands.update import turn_at

    show_log()
    with turn_at(file):
        try:
            refitted = refit(file, model, asks=not yes)
        except LargeRemovalError as error:
            _confirm(error, "If it is right, add --yes.")
            refitted = refit(file, model, asks=False)
        refitted.save(file)
    print(f"Saved {refitted.name}, fitted on {len(refitted.events):,} interactions, to {file}")


@app.command()
def update(
    file: SavedFile = SAVED,
    yes: Yes = False,
    add_only: Annotated[
        bool, typer.Option("--add-only", help="Keep the rows and products that the tables lack.")
    ] = False,
) -> None:
    """Make a saved model agree with today's tables."""
    if not file.is_file():
        raise UserError(f"There is no {file}. Save a model first: receval refit")
    if yes and add_only:
        raise UserError("Give --yes to remove, or --add-only to keep, and not both.")
    from pipeline.project.commands.update import turn_at, update
    from pipeline.project.commands.use import open_model
    from pipeline.saved.files import write_model

    show_log()
    with turn_at(file):
        model = open_model(str(file))
        try:
            changes = update(model, remove=yes if yes or add_only else None)
        except LargeRemovalError as error:
            _confirm(error, "If it is right, add --yes. To remove nothing, add --add-only.")
            changes = update(model, remove=True)
        write_model(file, changes.after)
    print(f"{changes.as_text()}\nSaved {file}")


def _confirm(doubt: LargeRemovalError, remedy: str) -> None:
    """A nightly job has nobody to ask, and stops."""
    if not sys.stdin.isatty() or not typer.confirm(f"{doubt} Go on all the same?"):
        raise UserError(f"{doubt} Nothing was changed. {remedy}") from None


@app.command()
def serve(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help=f"Default: {SAVED}, or else the last run's."),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    host: Annotated[str, typer.Option(help="Any other needs a token.")] = "127.0.0.1",
    token: Annotated[
        str | None, typer.Option(envvar="RECEVAL_TOKEN", help="What every request must carry.")
    ] = None,
    no_token: Annotated[
        bool, typer.Option("--no-token", help="Answer anyone, on any address.")
    ] = False,
    prefix: Annotated[str, typer.Option(help="A path before every route, such as /recs.")] = "",
    cors: Annotated[
        list[str] | None, typer.Option(metavar="ORIGIN", help="A site whose pages may ask.")
    ] = None,
    log_lists: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Append each served list as a JSON line.")
    ] = None,
) -> None:
    """Answer over HTTP, with an explorer as the front page."""
    if not all(map(importlib.util.find_spec, ("fastapi", "uvicorn", "prometheus_client"))):
        raise UserError("Install the server first: pip install 'multimodal-rec-eval[serve]'")
    from pipeline.project.commands import use
    from pipeline.serving import server

    server.require_guard(host, token, no_token)
    models = use.served(files or [], SAVED)
    answering = server.application(
        models, token, any_host=no_token, prefix=prefix, origins=cors or [], lists_file=log_lists
    )
    server.serve(answering, models, host, port)


@app.command(hidden=True)
def stage(name: str, arguments: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Run one stage of dvc.yaml."""
    if name not in STAGES.split():
        raise UserError(f"Unknown stage {name!r}. dvc.yaml lists the stages.")
    show_log()
    try:
        importlib.import_module(f"pipeline.project.stages.{name}").run(*arguments or [])
    except UserError as error:
        from pipeline.project.staleness import stale_notice

        if name in ("report", "ratings") or not (notice := stale_notice()):
            raise
        raise type(error)(f"{error}\n{notice}") from None


def collect_garbage_rarely() -> None:
    # PyTorch and transformers import a million lasting objects. Searching them for garbage, at the
    # start and again at the exit, would take a fifth of a short stage.
    gc.set_threshold(2000, 10, 200)
    atexit.register(gc.freeze)


def main() -> None:
    limit_spinning()
    collect_garbage_rarely()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A title may hold what the terminal cannot show.
        sys.stdout.reconfigure(errors="replace")
    try:
        app(prog_name="receval")
    except UserError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = " Free some space and run again: finished work is kept." if is_full else ""
        sys.exit(f"Error: {error}.{remedy}")
