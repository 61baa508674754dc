"""Templates and assets. Whatever a template prints is escaped, with nothing left invisible."""

from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from tracestore.query.bisection import probe_name
from tracestore.text import counted
from tracestore.web import display, heatmap
from tracestore.web.links import equal
from tracestore.web.summary import THIN


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)


def load_templates() -> None:
    for name in _environment().list_templates():
        _environment().get_template(name)


@cache
def asset(name: str) -> str:
    return files("tracestore.web").joinpath("static", name).read_text(encoding="utf-8")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tracestore.web"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    for name in (
        "anchor",
        "brief",
        "number",
        "p_value",
        "percent",
        "sentence",
        "shortened",
        "signed",
    ):
        environment.filters[name] = getattr(display, name)
    environment.filters["probe_name"] = probe_name
    environment.filters["counted"] = counted
    environment.filters["shade"] = heatmap.shade
    environment.globals["study_title"] = display.study_title
    environment.globals["anchor"] = display.anchor
    environment.globals["equal"] = equal
    environment.globals["thin"] = THIN
    return environment


def _printable(value: Any) -> Any:
    if isinstance(value, str) and not isinstance(value, Markup):
        return display.visible(value)
    return "" if value is None else value
