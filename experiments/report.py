"""The verdicts in words: a summary for the terminal, and one self-contained page."""

import base64
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2
import pandas as pd

import jaxq

from .claims import FAILS, HOLDS, NOT_MEASURED, STANDARD_ERRORS, UNRESOLVED, Claim
from .registry import SECTIONS
from .runner import Outcome

VERDICTS = {HOLDS: "holds", FAILS: "fails", UNRESOLVED: "open", NOT_MEASURED: "open"}  # with their CSS classes
VERBS = {FAILS: "fails", UNRESOLVED: "is not resolved", NOT_MEASURED: "could not be measured"}
MOST_CASES = 3  # that one sentence names


class Finding(NamedTuple):
    text: str
    style: str  # a CSS class, or "" for a claim that holds
    explanation: str = ""


def with_error(value: float, standard_error: float) -> str:
    """The value to the second digit of its standard error."""
    if not (math.isfinite(value) and math.isfinite(standard_error)):
        return "no number"
    if standard_error <= 1e-9 * abs(value):  # exact, or the same in every run
        return f"{value:.4g}"
    digits = max(0, 1 - math.floor(math.log10(standard_error)))
    return f"{value:.{digits}f} ± {standard_error:.{digits}f}"


def findings(outcome: Outcome) -> list[Finding]:
    """What an experiment found, in sentences. A claim is stated as a fact only if it holds in every case."""
    claims = [rows for _, rows in outcome.verdicts.groupby("claim", sort=False)]
    held = [rows.claim.iloc[0] for rows in claims if (rows.verdict == HOLDS).all()]
    if hasattr(outcome.module, "describe") and NOT_MEASURED not in set(outcome.verdicts.verdict):
        held = [outcome.module.describe(outcome.tables)]
    stated = {claim.text: claim for claim in outcome.module.CLAIMS.values()}
    doubts = [doubt(stated[rows.claim.iloc[0]], rows) for rows in claims if (rows.verdict != HOLDS).any()]
    return [Finding(text, "") for text in held] + doubts


def doubt(claim: Claim, rows: pd.DataFrame) -> Finding:
    """Where one claim does not hold and, if it fails, by how much and what that means."""
    parts = [f"{verb}{cases(rows, verdict)}" for verdict, verb in VERBS.items() if (rows.verdict == verdict).any()]
    elsewhere = " It holds in the other cases." if (rows.verdict == HOLDS).any() else ""
    text = f"“{claim.text.removesuffix('.')}” {', and '.join(parts)}.{elsewhere}"
    failed = list(rows[rows.verdict == FAILS].itertuples())
    if not failed:
        return Finding(text, "open")
    worst = max(failed, key=lambda row: max(claim.low - row.value, row.value - claim.high))
    number = with_error(worst.value, worst.standard_error) + (" at worst" if len(failed) > 1 else "")
    return Finding(text, "fails", f"{claim.criterion}, but is {number}. {claim.failure}".strip())


def cases(rows: pd.DataFrame, verdict: str) -> str:
    names = rows.case[rows.verdict == verdict].astype(str).unique().tolist()
    if (rows.verdict == verdict).all():
        return "" if len(names) == 1 else " in every case" if verdict == FAILS else " in any case"
    more = f"; and {len(names) - MOST_CASES} more" if len(names) > MOST_CASES else ""
    return f" ({'; '.join(names[:MOST_CASES])}{more})"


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
        sections={
            title: [outcome for outcome in outcomes if outcome.name in names] for title, names in SECTIONS.items()
        },
        findings=findings,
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
