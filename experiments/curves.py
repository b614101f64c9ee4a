"""The error curves of Zhang and Xie's Figures 1 and 3, and the four things that they observe of both."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxq

from .claims import Claim, Measure, Tables, measure
from .layout import draw_shared_legend, panels
from .measuring import Simulate, bias_norm, flat, log_steps, order
from .problems import title

ALPHAS = [0.1, 0.2, 0.4]


def observations(source: str) -> dict[str, Claim]:
    early = "when TA at α = 0.1 is half-way, on a log scale, to its final error"
    return {
        "faster": Claim(
            "The larger the stepsize, the faster it converges.",
            source,
            "The mean TA's distance from its own limit at 2α over that at α, when α has halved its distance, at worst",
            high=1,
        ),
        "proportional": Claim(
            "The final TA error is about proportional to the stepsize.", source, "Its order in α", 0.8, 1.2
        ),
        "extrapolation": Claim(
            "RR reduces the bias.", source, "The larger ratio of RR's final error to TA's at the same α", high=1
        ),
        "initial": Claim(
            "Constant stepsizes converge faster at first than diminishing ones.",
            source,
            f"The larger error of TA and RR at α = 0.1, over the smaller of the diminishing stepsizes', {early}",
            high=1,
        ),
    }


def curves(
    simulate: Simulate, mdp: jaxq.MDP, target: Any, steps: int, runs: int, **options: Any
) -> tuple[pd.DataFrame, list[Measure]]:
    schedules = [jaxq.stepsizes.rescaled_linear(mdp.gamma), jaxq.stepsizes.polynomial(0.75)]
    at = log_steps(10, steps, 49)
    result = simulate(mdp, [*ALPHAS, *schedules], steps, runs, at=at, record="tail_average", **options)
    signed = flat(result.tail_average_at - target)
    errors = np.abs(signed).sum(-1)
    extrapolated = np.abs(flat(jaxq.extrapolate(result, of="tail_average_at") - target)).sum(-1)
    slowest = errors[:, 0].mean(0)
    early = int(np.argmax(slowest <= np.sqrt(slowest[0] * slowest[-1])))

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
    table = jaxq.plots.numbers.error_curves(result, target).assign(problem=case)
    table["curve"] = table.curve.replace({f"TA, {schedules[0]}": "TA, 1/(1+(1−γ)k)"})
    return table, measures


def joined(found: list[tuple[pd.DataFrame, list[Measure]]]) -> Tables:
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
