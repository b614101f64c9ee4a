"""Tables in Markdown. `python -m benchmarks.page` copies those of a complete run into the manual."""

import argparse
import re
from pathlib import Path

from .measuring import Cells

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "docs/performance.md", ROOT / "README.md"]
BLOCK = re.compile(r"<!-- make bench: ([\w-]+) -->\n.*?<!-- end -->", re.DOTALL)


def rounded(number: float) -> str:
    """With three significant digits, and no exponent."""
    short = float(f"{number:.3g}")
    return f"{short:,.0f}" if abs(short) >= 100 else f"{short:#.3g}"


def table(lines: list[Cells]) -> str:
    text = [[cell if isinstance(cell, str) else rounded(cell) for cell in cells.values()] for cells in lines]
    rule = "|" + "".join("---|" if isinstance(cell, str) else "--:|" for cell in lines[0].values())
    head, *body = (f"| {' | '.join(cells)} |" for cells in [list(lines[0]), *text])
    return "\n".join([head, rule, *body])


def block(name: str, text: str) -> str:
    return f"<!-- make bench: {name} -->\n\n{text}\n\n<!-- end -->"


def filled(page: str, measured: str) -> str:
    """The page, with each of its blocks replaced by the one of that name in `measured`."""
    blocks = {found[1]: found[0] for found in BLOCK.finditer(measured)}
    if missing := [name for name in BLOCK.findall(page) if name not in blocks]:
        raise ValueError(f"The tables lack {', '.join(missing)}. Give those of a complete make bench.")
    return BLOCK.sub(lambda found: blocks[found[1]], page)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.page", description=__doc__)
    parser.add_argument("tables", nargs="?", type=Path, default=Path("output/bench.md"))
    tables = parser.parse_args().tables.read_text("utf-8")
    for path in PAGES:
        path.write_text(filled(path.read_text("utf-8"), tables), "utf-8")
