"""The error curves of Zhang and Xie's Figures 1 and 3, and the four things that they observe of both."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxq

from .claims import Claim, Measure, Tables, measure
from .panels import draw_shared_legend, panels
from .problems import title
from .statistics import Simulate, bias_norm, entries, log_steps, order

ALPHAS = [0.1, 0.2, 0.4]


def observations(source: str) -> dict[str, Claim]:
    return {
        "faster": Claim(
            "The larger the stepsize, the faster TA converges.",
            source,
            "The ratio of TA's distance from its own limit at 2α to that at α, for the worse of α = 0.1 and 0.2, at "
            "the step where α's distance has halved,",
            high=1,
        ),
        "proportional": Claim(
            "The final TA error is about proportional to the stepsize.",
            source,
            "The order in α of TA's final error",
            0.8,
            1.2,
            failure="Terms of higher order in α, or noise that the average has not yet removed, matter at these "
            "stepsizes.",
        ),
        "extrapolation": Claim(
            "RR reduces the bias.",
            source,
            "The ratio of RR's final error to TA's, for the worse of α = 0.1 and 0.2,",
            high=1,
        ),
        "initial": Claim(
            "Constant stepsizes converge faster at first than diminishing ones.",
            source,
            "The ratio of the worse of TA's and RR's errors at α = 0.1 to the better diminishing stepsize's, at the "
            "step where TA is half-way to its final error on a log scale,",
            high=1,
        ),
    }


def measure_curves(
    simulate: Simulate, mdp: jaxq.MDP, target: Any, *, steps: int, runs: int, **options: Any
) -> tuple[pd.DataFrame, list[Measure]]:
    """One problem's error curves, and its measure of each observation.

    Arrays are (run, stepsize, step, …). The first three stepsizes are ALPHAS, and the other two diminish.
    """
    schedules = [jaxq.stepsizes.rescaled_linear(mdp.gamma), jaxq.stepsizes.polynomial(0.75)]
    at = log_steps(10, steps, 49)
    result = simulate(mdp, [*ALPHAS, *schedules], steps, runs=runs, at=at, record="tail_average", **options)
    signed = entries(result.tail_average_at - target, mdp)
    errors = np.abs(signed).sum(-1)
    extrapolated = np.abs(entries(jaxq.extrapolate(result, of="tail_average_at") - target, mdp)).sum(-1)

    # The step at which TA at the smallest α is half-way, on a log scale, to its final error.
    slowest = errors[:, 0].mean(0)
    early = int(np.argmax(slowest <= np.sqrt(slowest[0] * slowest[-1])))

    # Each α beside 2α, at the step where α has halved its distance from its own limit.
    apart = signed[:, :3] - signed[:, :3, -1:]
    distance = bias_norm(apart)
    halved = (distance <= distance[:, :1] / 2).argmax(1)
    neighbours = np.stack([apart[:, i : i + 2, halved[i]] for i in range(2)], axis=2)

    def initial(ta: Any, rr: Any) -> float:
        return max(ta[:, 0].mean(), rr.mean()) / ta[:, 3:].mean(0).min()

    case, final = title(mdp), errors[:, :3, -1]
    measures = [
        measure("faster", case, lambda x: np.divide(*bias_norm(x)[::-1]).max(), neighbours),
        measure("proportional", case, lambda e: order(ALPHAS, e.mean(0)), final),
        measure(
            "extrapolation", case, lambda rr, ta: (rr.mean(0) / ta.mean(0)).max(), extrapolated[..., -1], final[:, :2]
        ),
        measure("initial", case, initial, errors[..., early], extrapolated[:, 0, early]),
    ]
    if np.isnan(errors).any():  # the steps above were chosen by comparisons, which NaN fails in silence
        measures = [Measure(found.claim, case, np.nan, np.nan) for found in measures]
    table = jaxq.plots.numbers.error_curves(result, target).assign(problem=case)
    table["curve"] = table.curve.replace({f"TA, {schedules[0]}": "TA, 1/(1+(1−γ)k)"})
    return table, measures


def joined(found: list[tuple[pd.DataFrame, list[Measure]]]) -> Tables:
    """What `measure_curves` gave for several problems, as an experiment's tables."""
    return {
        "curves": pd.concat([table for table, _ in found]),
        "measures": pd.DataFrame([row for _, rows in found for row in rows]),
    }


def draw(tables: Tables) -> Figure:
    figure, axes = panels(1, 3)
    for ax, (problem, table) in zip(axes.flat, tables["curves"].groupby("problem", sort=False), strict=True):
        jaxq.plots.error_curves(table, ax).set_title(str(problem))
    draw_shared_legend(figure, 4)
    return figure
