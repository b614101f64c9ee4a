"""The plots of `jaxq plot`."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

import jaxq

from ..common.writing import atomic_path
from ..simulation.result import study_of
from ..simulation.study.fingerprints import lacks_code
from .interrupts import orderly_interrupt

CURVE_POINTS = 40
TABLES = ("tail_average", "last")
# Each of these kinds draws one of the records listed. The others run the study again for what they lack.
NEEDS = {"values": TABLES, "value-map": TABLES, "policy-map": TABLES, "bias": ("tail_average",)}


def default_kind(result: "jaxq.Result") -> str:
    if "episode_return" in result.data and "run" in result.data.dims:
        return "learning"
    if study_of(result, "plot").explorer:  # then the rule's limit may be unknown
        return "values"
    has_curves = "tail_average_at" in result.data or not lacks_code(study_of(result, "plot").code())
    return "errors" if result.mdp is not None and "run" in result.data.dims and has_curves else "values"


def draw(result: "jaxq.Result", kind: str | None, output: Path, *, where: dict[str, Any], against: str | None) -> None:
    kind = kind or ("bias" if against else default_kind(result))
    if against and kind != "bias":
        raise ValueError("--against is for --kind bias. Leave one of them out.")
    if unknown := set(where) - set(swept := study_of(result, "plot").swept):
        remedy = f"Give --param one of {', '.join(swept)}." if swept else "Leave --param out."
        raise ValueError(f"This result did not sweep {min(unknown)!r}. {remedy}")
    if kind in NEEDS and not any(record in result.data for record in NEEDS[kind]):
        raise ValueError(
            f"--kind {kind} draws {' or '.join(NEEDS[kind])}, which this result did not record. Use another --kind, "
            "or simulate again with the usual records."
        )
    figure = Figure(layout="constrained")
    ax = figure.subplots()
    if kind == "errors":
        at = [round(result.steps ** (point / CURVE_POINTS)) for point in range(1, CURVE_POINTS + 1)]
        recorded = "tail_average_at" in result.data
        jaxq.plots.error_curves(result if recorded else jaxq.rerun(result, at=at, record="tail_average"), ax, **where)
    elif kind == "intervals":
        jaxq.plots.intervals(jaxq.confidence_interval(result), ax, **where)
    elif kind == "learning":
        jaxq.plots.learning_curves(result, ax, **where)
    elif kind == "bias":
        jaxq.plots.bias_curve(result, ax, against=against or "stepsize", **where)
    else:
        getattr(jaxq.plots, kind.replace("-", "_"))(result, ax, **where)
    with orderly_interrupt(), atomic_path(output) as temporary:
        figure.savefig(temporary, dpi=200)
