from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxq

from .claims import Claim, Measure, Tables
from .panels import draw_shared_legend, panels
from .statistics import Simulate
from .ward import ward

TITLE = "Recommendations from a log"
CAPTION = (
    "Each point is one log from a generated intensive-care problem with 25 treatments. Left: the exact "
    "value of the policy that recommend returns. Right: the error of its estimated value, as a share of the interval's "
    "half-width, so that points between the lines are covered. Points are spread sideways, so that they do not "
    "hide each other. Where recommend gives no estimate, its interval counts as not covering, and the half-width and "
    "the decision table are those of the other logs. Standard errors are over logs."
)
GAIN = "The true gain over the logged policy"
CLAIMS = {
    "harmless": Claim("From 10³ rows the recommended policy does no harm.", "jaxq", GAIN, low=-0.005),
    "modest": Claim(
        "From 10³ rows, recommend says that no gain is shown.",
        "jaxq",
        "The share of logs in which it says so",
        low=0.95,
    ),
    "gains": Claim("From 10⁵ rows the recommended policy gains.", "jaxq", GAIN, low=0.013),
    "gains_more": Claim("From 10⁶ rows the recommended policy gains most of what can be had.", "jaxq", GAIN, low=0.058),
    "covers": Claim(
        "The 95% interval of the policy's value covers the true value.",
        "jaxq",
        "The share of intervals that cover",
        low=0.9,
    ),
    "tight": Claim("The interval of the policy's value is tight.", "jaxq", "The interval's mean half-width", high=0.02),
    "gain_covers": Claim(
        "The 95% interval of the gain covers the true gain.", "jaxq", "The share of intervals that cover", low=0.9
    ),
    "table_covers": Claim(
        "The decision table's 95% intervals cover the true differences.",
        "jaxq",
        "The share of intervals that cover",
        low=0.93,
    ),
}
INTERVALS = {"covers": "covers", "tight": "half_width", "gain_covers": "gain_covers", "table_covers": "table_covers"}
# For each number of rows: the claims about it, and the column that measures each.
MEASURED = {
    10**3: {"harmless": "true_gain", "modest": "no_gain_shown"},
    10**5: {"gains": "true_gain"} | INTERVALS,
    10**6: {"gains_more": "true_gain"} | INTERVALS,
}
SHOWN = "summary"
FULL = {"logs": {10**3: 100, 10**5: 200, 10**6: 40}, "n_states": 700}
REPORT = FULL | {"logs": {10**3: 100, 10**5: 40, 10**6: 20}}
QUICK = {"logs": {10**3: 2, 10**5: 2}, "n_states": 50}


def judged(found: Any, mdp: jaxq.MDP, logged: float) -> dict[str, float]:
    """One recommendation beside the exact values. A missing interval does not cover."""
    exact = jaxq.solve(mdp, policy=found.policy)
    value, q = mdp.start @ exact.v.values, exact.q.values
    table = found.table.dropna()
    differences = q[table.state, table.recommended.astype(int)] - q[table.state, table.against.astype(int)]
    return {
        "true_value": value,
        "true_gain": value - logged,
        "estimate": found.value.estimate,
        "estimated": float(np.isfinite(found.value.estimate)),
        "half_width": (found.value.upper - found.value.lower) / 2,
        "covers": float(found.value.lower <= value <= found.value.upper),
        "reliable": float(found.value.reliable),
        "gain_covers": float(found.gain.lower <= (value - logged if len(found.changed) else 0) <= found.gain.upper),
        "no_gain_shown": float(not found.gain_shown),
        "changed": len(found.changed),
        "table_covers": ((table.lower <= differences) & (differences <= table.upper)).mean(),
    }


def mean_and_error(values: pd.Series) -> tuple[float, float]:
    """Zeros and ones get an error of at least 1/n: n logs that agree bound the other outcome only by about 3/n."""
    array = values.to_numpy(float)  # unlike pandas, it does not skip NaN
    least = 1 / len(array) if np.isin(array, (0, 1)).all() else 0
    return array.mean(), np.maximum(array.std(ddof=1) / np.sqrt(len(array)), least)


def measured(logs: pd.DataFrame, column: str) -> pd.Series:
    """A log that gives no estimate has no width and no table to judge. It counts in all else."""
    return logs[column][logs.estimated == 1] if column in ("half_width", "table_covers") else logs[column]


def compute(simulate: Simulate, *, logs: dict[int, int], n_states: int) -> Tables:
    mdp, behaviour = ward(n_states)
    logged, best = (mdp.start @ jaxq.solve(mdp, policy=policy).v.values for policy in (behaviour, None))
    rows = []
    for seed, (length, count) in enumerate(logs.items()):
        result = simulate(mdp, 0.1, length, runs=count, seed=seed, behaviour=behaviour, record="last")
        for run in range(count):
            found = jaxq.recommend(jaxq.trajectory(result, run), gamma=1)
            rows.append({"rows": length, "logged": logged, "best": best} | judged(found, mdp, logged))
    table = pd.DataFrame(rows)
    measures = [
        Measure(claim, f"{length:,} rows, {len(own)} logs", *mean_and_error(measured(own, column)))
        for length, own in table.groupby("rows")
        for claim, column in MEASURED[length].items()
    ]
    summary = table.groupby("rows", as_index=False).mean()
    return {"logs": table, "summary": summary, "measures": pd.DataFrame(measures)}


def draw(tables: Tables) -> Figure:
    table = tables["logs"]
    figure, ((left, right),) = panels(1, 2)
    apart = table.rows * 2 ** np.random.default_rng(0).uniform(-0.7, 0.7, len(table))  # so that points do not hide
    left.plot(apart, table.true_value, ".", alpha=0.5, label="recommended policy")
    left.axhline(table.logged[0], color="k", linewidth=0.8, label="logged policy")
    left.axhline(table.best[0], color="k", linewidth=0.8, linestyle="--", label="optimal policy")
    left.set(xscale="log", xlabel="rows", ylabel="true value")
    right.plot(apart, (table.estimate - table.true_value) / table.half_width, ".", alpha=0.5)
    for edge in (-1, 1):
        right.axhline(edge, color="grey", linewidth=0.8)
    right.set(xscale="log", xlabel="rows", ylabel="error / half-width")
    draw_shared_legend(figure, 3)
    return figure
