"""The report's charts, as SVG files inside data addresses."""

import base64
import io
from collections.abc import Callable
from itertools import cycle
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from pipeline.report.names import content_name, listed, proper
from pipeline.report.study import NO_CONTENT, Entry, Study

_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "receval",
    "text.parse_math": False,
    "font.family": "sans-serif",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8eaed",
    "legend.frameon": False,
}
_MARKERS, _GREY = "os^DvP*X", "#80868b"


def pareto_front(entries: list[Entry], cost: Callable[[Entry], float]) -> list[Entry]:
    """Those that nothing as cheap can beat, cheapest first."""
    front: list[Entry] = []
    for entry in sorted(entries, key=lambda entry: (cost(entry), -entry.test.value)):
        if not front or entry.test.value > front[-1].test.value:
            front.append(entry)
    return front


@matplotlib.rc_context(_STYLE)
def cost_chart(study: Study) -> tuple[str, list[Entry]]:
    """The chart, and the front that it draws. Noise in one modality stands for leaving it out."""
    entries = [e for e in study.entries if not e.is_blind and (e.real or not e.extractors)]
    entries = entries or study.entries
    axes = _axes("seconds to encode and train", f"test {proper(study.summary.metric)}")
    front = pareto_front(entries, _seconds)
    xs, ys = [*map(_seconds, front)], [entry.test.value for entry in front]
    axes.step(xs, ys, where="post", color=_GREY, linestyle="--", zorder=1)
    shapes = dict(zip(sorted({*map(_content, entries)}), cycle(_MARKERS)))
    for entry in entries:
        axes.plot(
            _seconds(entry),
            entry.test.value,
            shapes[_content(entry)],
            color=_colour(study, entry.model),
        )
    for model in dict.fromkeys(entry.model for entry in entries):
        axes.fill([], [], color=_colour(study, model), label=model)
    for content, shape in shapes.items():
        axes.plot([], [], shape, color=_GREY, label=content)
    axes.set_xscale("symlog", linthresh=1, linscale=0.4)
    axes.set_xlim(-0.3, 2 * max(1, *map(_seconds, entries)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    return _address(axes), front


@matplotlib.rc_context(_STYLE)
def encoder_chart(study: Study) -> str | None:
    """Each encoder alone, which no trained model of a single run shows."""
    if not study.worths:
        return None
    axes = _axes("seconds to encode", "gain for new items")
    axes.plot(0, 0, "o", color=_GREY, label=NO_CONTENT)
    for x in study.worths:
        gain, label = x.new_items["difference"], f"{content_name(x.modality)}: {x.extractor}"
        axes.errorbar(x.seconds, gain, x.new_items["high"] - gain, fmt="o", capsize=3, label=label)
    return _address(axes)


@matplotlib.rc_context(_STYLE)
def learning_curves(study: Study) -> str | None:
    curves = {model: curve for model, curve in study.summary.curves.items() if curve}
    if not curves:
        return None
    axes = _axes("epoch", f"validation {proper(study.summary.metric)}")
    for model, curve in curves.items():
        best = max(range(len(curve)), key=lambda place: curve[place][1])
        axes.plot(
            *zip(*curve, strict=True),
            label=model,
            marker="o",
            markevery=[best],
            color=_colour(study, model),
        )
    return _address(axes)


def _seconds(entry: Entry) -> float:
    return entry.extraction_seconds + entry.training_seconds


def _content(entry: Entry) -> str:
    names = [*map(content_name, entry.real)]
    return listed(names) + " only" * (len(names) == 1) or NO_CONTENT


def _colour(study: Study, model: str) -> Any:
    """The same for a model in every chart."""
    place = list(dict.fromkeys(entry.model for entry in study.entries)).index(model)
    return matplotlib.colormaps["tab20"](2 * place % 20 + place // 10 % 2)


def _axes(x: str, y: str) -> Axes:
    return Figure((4.8, 3.8), layout="constrained").add_subplot(xlabel=x, ylabel=y)


def _address(axes: Axes) -> str:
    figure, file = axes.figure, io.BytesIO()
    assert isinstance(figure, Figure)
    figure.legend(loc="outside lower center", ncols=3, fontsize="small", columnspacing=0.8)
    figure.savefig(file, format="svg", metadata=dict.fromkeys(["Date", "Creator"]))
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"
