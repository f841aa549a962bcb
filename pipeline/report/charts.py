"""The report's charts, as SVG files inside data addresses."""

import base64
import io
from itertools import cycle
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from pipeline.evaluation.choice import Option
from pipeline.evaluation.gains import is_control
from pipeline.report.names import NO_CONTENT, content_name, features, proper
from pipeline.report.study import Study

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
_MARKERS = "os^DvP*X<>phd"
_LEGEND_CHARACTERS = 54
# In inches.
_LEGEND_LINE = 0.19
_GREY = "#80868b"
_RING: Any = {"markersize": 14, "fillstyle": "none", "color": "#202124", "markeredgewidth": 1.5}


def pareto_front(options: list[Option]) -> list[Option]:
    """Those that nothing as cheap can beat, cheapest first."""
    front: list[Option] = []
    for option in sorted(options, key=lambda x: (_seconds(x), -x.test.value)):
        if not front or option.test.value > front[-1].test.value:
            front.append(option)
    return front


@matplotlib.rc_context(_STYLE)
def cost_chart(study: Study) -> tuple[str, list[Option]]:
    """The chart, and the front that it draws. Controls and scores that are chance are left out."""
    choice = study.choice
    options = [x for x in study.options if x is choice or not (x.is_blind or _has_control(x))]
    axes = _axes("seconds to encode and train", f"test {proper(study.summary.metric)}")
    front = pareto_front(options)
    heights = [option.test.value for option in front]
    axes.step([*map(_seconds, front)], heights, where="post", color=_GREY, linestyle="--", zorder=1)
    shapes = dict(zip(sorted({*map(features, options)}), cycle(_MARKERS)))
    for option in options:
        test = option.on_test
        colour = _colour(study, option.model)
        axes.vlines(_seconds(option), test.low, test.high, color=colour, alpha=0.45, linewidth=1)
        axes.plot(_seconds(option), test.value, shapes[features(option)], color=colour)
    for model in dict.fromkeys(option.model for option in options):
        axes.fill([], [], color=_colour(study, model), label=model)
    for content, shape in shapes.items():
        axes.plot([], [], shape, color=_GREY, label=content)
    axes.plot(_seconds(choice), choice.test.value, "o", label="the choice", **_RING)
    axes.set_xscale("symlog", linthresh=1, linscale=0.4)
    axes.set_xlim(-0.3, 2 * max(1, *map(_seconds, options)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    return _address(axes), front


@matplotlib.rc_context(_STYLE)
def encoder_chart(study: Study) -> str | None:
    """Each encoder alone, which no trained model of a single run shows."""
    if not study.probed:
        return None
    axes = _axes("seconds to encode", "gain for new items")
    axes.plot(0, 0, "o", color=_GREY, label=NO_CONTENT)
    for x in study.probed:
        gain = x.new_items["difference"]
        label = f"{content_name(x.modality)}: {x.label}"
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


def _seconds(option: Option) -> float:
    return option.encoding_seconds + option.training_seconds


def _has_control(option: Option) -> bool:
    return any(map(is_control, option.extractors.values()))


def _colour(study: Study, model: str) -> Any:
    """The same for a model in every chart."""
    place = list(dict.fromkeys(option.model for option in study.options)).index(model)
    return matplotlib.colormaps["tab20"](2 * place % 20 + place // 10 % 2)


def _axes(x: str, y: str) -> Axes:
    return Figure((4.8, 3.8), layout="constrained").add_subplot(xlabel=x, ylabel=y)


def _address(axes: Axes) -> str:
    figure = axes.figure
    file = io.BytesIO()
    assert isinstance(figure, Figure)
    labels = axes.get_legend_handles_labels()[1]
    columns = max(1, min(3, _LEGEND_CHARACTERS // max(map(len, labels), default=1)))
    figure.set_figheight(3 + _LEGEND_LINE * -(-len(labels) // columns))
    figure.legend(loc="outside lower center", ncols=columns, fontsize="small", columnspacing=0.8)
    figure.savefig(file, format="svg", metadata=dict.fromkeys(["Date", "Creator"]))
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"
