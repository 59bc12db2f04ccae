"""Fills the templates, and puts the style and scripts inside the page."""

import base64
import hashlib
import json
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined, Undefined
from markupsafe import Markup

from harness.compare.baseline import Baseline
from harness.metrics import format_metric
from harness.report import bisect, cards, summary, wording
from harness.report.formats.html import bundle, grid, searches
from harness.report.formats.html.panel import panels
from harness.report.lifetime import leaks
from harness.results.model import Run
from harness.units import format_size


def render(run: Run, baseline: Baseline | None = None, **options: object) -> str:
    """`baseline` is what `run.comparison` was made against. It is drawn beside each case."""
    overview = summary.Summary(run)
    cases = panels(overview, baseline)
    trails = [(search, searches.chart(search)) for search in run.searches]
    scripts = [asset("plot.js"), asset("timeline.js"), asset("script.js")]
    if any(panel.charts for panel in cases) or any(chart for _, chart in trails):
        scripts.insert(0, bundle.plotly())
    return filled(
        "page.html",
        scripts,
        run=run,
        summary=overview,
        panels=cases,
        card_table=cards.card_table(run),
        grids=grid.grids(overview.entries),
        columns=summary.measured(run.cases),
        trails=trails,
    )


def filled(template: str, scripts: list[str], **values: object) -> str:
    """A page that runs these scripts, and no others."""
    hashes = [base64.b64encode(hashlib.sha256(s.encode()).digest()).decode() for s in scripts]
    inline = {"style": Markup(asset("style.css")), "scripts": list(map(Markup, scripts))}
    return _environment().get_template(template).render(hashes=hashes, **inline, **values)


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(size=format_size, json=_json)
    environment.tests.update(leaking=leaks)
    environment.globals.update(
        LABELS=summary.LABELS,
        figure=summary.figure,
        question=summary.question,
        answer=summary.answer,
        failure_facts=summary.failure_facts,
        wording=wording,
        cards=cards,
        searches=searches,
        shade=grid.shade,
        short=bisect.short,
        metric=format_metric,
    )
    return environment


def _visible(value: object) -> object:
    if isinstance(value, Markup | Undefined):
        return value
    return "" if value is None else summary.printable(value)


def _json(value: object) -> Markup:
    """For the inside of a script element, which only a `<` can end."""
    return Markup(json.dumps(value, separators=(",", ":")).replace("<", "\\u003c"))


def asset(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")
