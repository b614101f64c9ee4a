"""Write docs/reference.md from the docstrings of the public names."""

import inspect
import re
import textwrap
from pathlib import Path
from typing import Any

import jaxq
from jaxq.inference.decisions import Estimate
from jaxq.inference.tables import Intervals
from jaxq.problems.solve import Solution

PAGE = Path(__file__).with_name("reference.md")


def signature(item: Any) -> str:
    """Without annotations, whose text depends on the versions of Python and NumPy."""
    parameters = [
        p.replace(annotation=p.empty) for p in inspect.signature(item).parameters.values() if p.name != "self"
    ]
    return str(inspect.Signature(parameters))


def markdown(docstring: str) -> str:
    blocks = []
    for block in docstring.split("\n\n"):
        heading, _, rest = block.partition("\n")
        if block.startswith(">>>"):
            block = f"```pycon\n{block}\n```"
        elif heading in ("Args:", "Attributes:"):
            block = re.sub(r"^(\w[\w, ]*): ", r"- `\1`: ", textwrap.dedent(rest), flags=re.MULTILINE)
        blocks.append(block)
    return "\n\n".join(blocks)


def entry(name: str, item: Any) -> str:
    parts = [f"### `{name}`"]
    if not inspect.isclass(item) or item is jaxq.Rule:
        parts.append(f"`{name.rpartition('.')[2]}{signature(item)}`")
    parts.append(markdown(inspect.getdoc(item) or ""))
    for member in vars(item) if inspect.isclass(item) and item is not jaxq.Rule else ():
        value = getattr(item, member, None)
        if member.startswith("_") or not getattr(value, "__doc__", None):
            continue
        if inspect.isfunction(value):
            parts.append(entry(f"{name}.{member}", value))
        elif type(value).__name__ in ("property", "cached_property"):
            parts.append(f"`.{member}`: {inspect.getdoc(value)}")
    return "\n\n".join(parts)


def reference() -> str:
    parts = ["# Reference", "`make docs` builds this page from the docstrings, whose examples the tests run."]
    modules = [jaxq, *(item for name in jaxq.__all__ if inspect.ismodule(item := getattr(jaxq, name)))]
    for module in modules:
        parts.append(f"## {module.__name__}")
        items = {name: getattr(module, name) for name in module.__all__}
        parts += [entry(name, item) for name, item in items.items() if not inspect.ismodule(item)]
    numbers = {name: getattr(jaxq.plots.numbers, name) for name in jaxq.plots.numbers.__all__}
    parts += ["## jaxq.plots.numbers", *(entry(name, item) for name, item in numbers.items())]
    parts += ["## What calls return", *(entry(kind.__name__, kind) for kind in (Solution, Intervals, Estimate))]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
