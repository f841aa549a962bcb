"""The report as one page that works offline."""

import jinja2

from pipeline.report.summary import Summary

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("pipeline.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


def render(summary: Summary) -> str:
    return _TEMPLATES.get_template("index.html").render(summary=summary)
