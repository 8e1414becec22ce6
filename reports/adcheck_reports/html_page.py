"""A self-contained HTML page. Templates extend `page.html`, and get the `show_lines` macro from it."""

import base64
import hashlib
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from adcheck.diff import counted, printable, result_lines


def render(template: str, *, script: str = "", **values: Any) -> str:
    """Fill in a file of templates/. `script` names another, the only code that the page may run."""
    environment = _environment()
    code = environment.get_template(script).render() if script else ""
    digest = base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
    return environment.get_template(template).render(script=Markup(code), script_digest=digest, **values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("adcheck_reports"),
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(counted=counted, result_lines=result_lines)
    return environment


def _visible(value: Any) -> Any:
    """Escaping leaves control characters alone, so spell them out first."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
