from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxq

from .claims import Claim, Measure, Tables, measure
from .panels import draw_shared_legend, panels
from .problems import grids, title
from .statistics import Floats, Simulate, bias_norm, entries

TITLE = "The stepsize bias of a learner that explores"
CAPTION = (
    "Q-learning starts at q* and acts ε-greedily, so ε = 1 is the papers' uniform behaviour. Above: the ℓ1 norm of "
    "the bias, for tail averages (solid) and their extrapolations (dashed). Below: the tail average's bias with its "
    "sign, as a mean over pairs."
)
SOURCE = "Beyond Zhang and Xie, whose behaviour is fixed"
EPSILONS, ALPHAS = (1, 0.5, 0.25, 0.1), (0.05, 0.1, 0.2, 0.4)
HEADLINE = 0.1  # the ε and the α that the report's opening quotes
CLAIMS = {
    "smaller": Claim(
        "ε-greedy leaves less bias than a uniform behaviour.",
        SOURCE,
        "The ratio of ε-greedy's bias to the uniform behaviour's",
        high=1,
        failure="Exploring greedily adds a downward bias of its own, which can outweigh the upward one that it "
        "removes.",
    ),
    "helps": Claim(
        "Extrapolation still reduces the bias.",
        SOURCE,
        "The ratio of RR's bias to TA's",
        high=1,
        failure="RR assumes a bias in proportion to α, which theory gives only for a fixed behaviour.",
    ),
    "settled": Claim(
        "The runs are long enough for the bias to settle.",
        "A check of the method",
        "The ratio of the bias in the second half of the average to that in the first",
        0.9,
        1.1,
    ),
}
FULL = {"steps": 3 * 10**6, "runs": 16}
QUICK = {"steps": 10**4, "runs": 4}
SHOWN = "bias"


class Sample(NamedTuple):
    """At one ε. Each array is (stepsize, run, pair)."""

    ta: Floats  # less q*, like the next two
    first_half: Floats
    rr: Floats  # it lacks the largest stepsize
    visits: Floats


def samples(simulate: Simulate, mdp: jaxq.MDP, *, steps: int, runs: int) -> dict[float, Sample]:
    exact = jaxq.solve(mdp).q
    result = simulate(
        mdp,
        ALPHAS,
        steps,
        runs=runs,
        q0=exact,
        behaviour=jaxq.behaviours.epsilon_greedy(),
        params={"epsilon": EPSILONS},
        record=["tail_average", "visits"],
        at=[3 * steps // 4],
    )
    ta, first_half = result.tail_average - exact, result.tail_average_at.squeeze("step") - exact
    tables = [
        table.transpose("stepsize", "run", ...) for table in (ta, first_half, jaxq.extrapolate(ta), result.visits)
    ]
    return {epsilon: Sample(*(entries(table.sel(epsilon=epsilon), mdp) for table in tables)) for epsilon in EPSILONS}


def ratio(first: Floats, second: Floats) -> float:
    return float(bias_norm(first) / bias_norm(second))


def noise_floor(errors: Floats) -> float:
    """What `bias_norm` would be on average if there were no bias."""
    return float(np.sqrt(2 / np.pi / len(errors)) * errors.std(0, ddof=1).sum())


def curves_of(sample: Sample) -> dict[str, Any]:
    return {
        "alpha": ALPHAS,
        "TA": [*map(bias_norm, sample.ta)],
        "RR": [*map(bias_norm, sample.rr), np.nan],
        "RR_noise_floor": [*map(noise_floor, sample.rr), np.nan],
        "signed": sample.ta.mean((1, 2)),
        "fewest_visits": sample.visits.mean(1).min(1),
    }


def measures_of(sample: Sample, uniform: Sample, case: str) -> Iterator[Measure]:
    for alpha, ta, rr, fixed in zip(ALPHAS, sample.ta, sample.rr, uniform.ta, strict=False):
        yield measure("smaller", f"{case}, α = {alpha}", ratio, ta, fixed)
        yield measure("helps", f"{case}, α = {alpha}", ratio, rr, ta)
    whole, first_half = sample.ta[0], sample.first_half[0]  # the smallest stepsize is the slowest to settle
    yield measure("settled", f"{case}, α = {ALPHAS[0]}", ratio, 2 * whole - first_half, first_half)


def compute(simulate: Simulate, *, steps: int, runs: int) -> Tables:
    curves, measures = [], list[Measure]()
    for mdp in grids():
        found = samples(simulate, mdp, steps=steps, runs=runs)
        curves += [{"problem": title(mdp), "epsilon": epsilon} | curves_of(found[epsilon]) for epsilon in EPSILONS]
        for epsilon in EPSILONS[1:]:
            measures += measures_of(found[epsilon], found[1], f"{title(mdp)}, ε = {epsilon}")
    return {"bias": pd.concat(map(pd.DataFrame, curves)), "measures": pd.DataFrame(measures)}


def describe(tables: Tables) -> str:
    rows = tables["bias"][tables["bias"].alpha == HEADLINE].set_index("problem")
    greedy, uniform = rows[rows.epsilon == HEADLINE], rows[rows.epsilon == 1]

    def span(shares: pd.Series) -> str:
        return f"{shares.min():.0%} to {shares.max():.0%}"

    return (
        f"At ε = α = {HEADLINE}, the bias is {span(greedy.TA / uniform.TA)} of that under a uniform behaviour. It is "
        f"downward on {(greedy.signed < 0).sum()} of the {len(greedy)} problems, against {(uniform.signed < 0).sum()} "
        f"under that behaviour. Extrapolation leaves {span(greedy.RR / greedy.TA)} of it, against "
        f"{span(uniform.RR / uniform.TA)}."
    )


def draw(tables: Tables) -> Figure:
    figure, axes = panels(2, 3)
    for (norms, signs), (problem, table) in zip(axes.T, tables["bias"].groupby("problem", sort=False), strict=True):
        for number, (epsilon, rows) in enumerate(table.groupby("epsilon", sort=False)):
            norms.loglog(rows.alpha, rows.TA, f"C{number}o-", label=rf"$\varepsilon = {epsilon:g}$")
            norms.loglog(rows.alpha, rows.RR, f"C{number}s--")
            signs.semilogx(rows.alpha, rows.signed, f"C{number}o-")
        signs.axhline(0, color="k", linewidth=0.5)
        norms.set(title=problem, ylabel=r"$\ell_1$ norm of the bias")
        signs.set(xlabel=r"stepsize $\alpha$", ylabel="mean bias")
        for ax in (norms, signs):
            ax.set_xticks(ALPHAS, [f"{alpha:g}" for alpha in ALPHAS])
            ax.set_xticks([], minor=True)
    draw_shared_legend(figure, len(EPSILONS))
    return figure
