"""The report's charts, as SVG files inside data addresses."""

import base64
import io
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from pipeline.report.study import Entry, Study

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
_MARKERS = "os^"


def pareto_front(entries: list[Entry], cost: Callable[[Entry], float]) -> list[Entry]:
    """Those that nothing as cheap can beat, cheapest first."""
    front: list[Entry] = []
    for entry in sorted(entries, key=lambda entry: (cost(entry), -entry.test.value)):
        if not front or entry.test.value > front[-1].test.value:
            front.append(entry)
    return front


@matplotlib.rc_context(_STYLE)
def cost_chart(study: Study, cost: Callable[[Entry], float], label: str) -> tuple[str, list[Entry]]:
    """The chart, and the front that it draws. Controls and blind models are no options to buy."""
    entries = [e for e in study.entries if not e.is_blind and not e.is_control] or study.entries
    axes, front = _axes(label, f"test {study.summary.metric}"), pareto_front(entries, cost)
    xs, ys = [cost(entry) for entry in front], [entry.test.value for entry in front]
    axes.step(xs, ys, where="post", color="#80868b", linestyle="--", zorder=1)
    for model in dict.fromkeys(entry.model for entry in entries):
        own = [entry for entry in entries if entry.model == model]
        points = [cost(entry) for entry in own], [entry.test.value for entry in own]
        axes.plot(*points, linestyle="", label=model, **_look(study, model))
    costs = [cost(entry) for entry in entries]
    if min(costs) > 0 and max(costs) > 20 * min(costs):
        axes.set_xscale("log")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    return _address(axes), front


@matplotlib.rc_context(_STYLE)
def learning_curves(study: Study) -> str | None:
    curves = {model: curve for model, curve in study.summary.curves.items() if curve}
    if not curves:
        return None
    axes = _axes("epoch", f"validation {study.summary.metric}")
    for model, curve in curves.items():
        best = max(range(len(curve)), key=lambda place: curve[place][1])
        axes.plot(*zip(*curve, strict=True), label=model, markevery=[best], **_look(study, model))
    return _address(axes)


def _look(study: Study, model: str) -> dict[str, Any]:
    """The same for a model in every chart."""
    place = list(dict.fromkeys(entry.model for entry in study.entries)).index(model)
    return {"color": f"C{place % 10}", "marker": _MARKERS[place // 10 % len(_MARKERS)]}


def _axes(x: str, y: str) -> Axes:
    return Figure((4.8, 3.8), layout="constrained").add_subplot(xlabel=x, ylabel=y)


def _address(axes: Axes) -> str:
    figure, file = axes.figure, io.BytesIO()
    assert isinstance(figure, Figure)
    figure.legend(loc="outside lower center", ncols=4, fontsize="small", columnspacing=0.8)
    figure.savefig(file, format="svg", metadata=dict.fromkeys(["Date", "Creator"]))
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"
