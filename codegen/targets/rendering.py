"""The Jinja2 environment for generated code."""

from functools import cache
from importlib.resources import files
from typing import Any

import jinja2

from whyloss.codegen.targets.wrapping import indented


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(str(files("whyloss.templates"))),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["body"] = lambda lines: "".join(f"    {line}\n" for line in lines)
    environment.filters["code"] = lambda statements, depth=1: "\n".join(indented(statements, depth))
    environment.filters["typed"] = lambda names, annotation: [f"{name}: {annotation}" for name in names]
    return environment


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(**context)
