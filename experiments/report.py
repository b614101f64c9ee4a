"""The verdicts in words: a summary for the terminal, and one self-contained page."""

import base64
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import jinja2

import jaxq

from .claims import FAILS, HOLDS, STANDARD_ERRORS, UNRESOLVED
from .running import Outcome

VERDICTS = {HOLDS: "holds", FAILS: "fails", UNRESOLVED: "open"}  # with their CSS classes


def with_error(value: float, standard_error: float) -> str:
    """The value to the second digit of its standard error."""
    if not (math.isfinite(value) and math.isfinite(standard_error)):
        return "not measured"
    if standard_error <= 1e-9 * abs(value):  # exact, the same in every run, or a bound that includes its error
        return f"{value:.4g}"
    digits = max(0, 1 - math.floor(math.log10(standard_error)))
    return f"{value:.{digits}f} ± {standard_error:.{digits}f}"


def summary(outcome: Outcome) -> str:
    lines = []
    for claim, rows in outcome.verdicts.groupby("claim", sort=False):
        lines.append(f"  {claim}")
        lines += [f"    {r.case}: {with_error(r.value, r.standard_error)}, {r.verdict}" for r in rows.itertuples()]
    made = "Reused" if outcome.reused else f"Computed in {outcome.record['seconds']:g} s"
    return "\n".join([*lines, f"  {made}. The figure is {outcome.figure}, with a PDF and its numbers beside it."])


def write_report(outcomes: Sequence[Outcome], output: Path, quick: bool) -> Path:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = environment.get_template("report.html").render(
        outcomes=outcomes,
        counts={outcome.name: Counter(outcome.verdicts.verdict) for outcome in outcomes},
        images={outcome.name: base64.b64encode(outcome.figure.read_bytes()).decode() for outcome in outcomes},
        verdicts=VERDICTS,
        with_error=with_error,
        standard_errors=STANDARD_ERRORS,
        quick=quick,
        version=jaxq.__version__,
    )
    path = output / "report.html"
    path.write_text(page, encoding="utf-8")
    return path
