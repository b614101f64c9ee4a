from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxq

from .claims import Claim, Tables, measure
from .panels import panels
from .problems import clear_gap
from .statistics import Floats, Simulate, bias_norm, entries, stationary_errors

TITLE = "The bias against αB"
CAPTION = (
    "The long-run bias beside its first-order term αB. They meet where the iterate's spread is small beside "
    "the action gap. Right: the random problem again, with its transitions drawn independently, where what is "
    "left is mostly noise. To cancel noise, each run is measured from the solution of its own empirical MDP."
)
SOURCE = "Zhang and Xie, Theorem 3"
MISS = "The relative distance of the bias from αB"
CLAIMS = {
    "meet": Claim("The bias is αB at small stepsizes.", SOURCE, MISS, high=0.15),
    "part": Claim(
        "αB still describes the bias at the stepsizes of Figure 1.",
        f"{SOURCE}, as Section 5 uses it",
        MISS,
        high=0.5,
        failure="At these stepsizes noise keeps changing which action looks best, and the maximum of noisy values "
        "is too high. αB leaves that out, and theory.predict_bias allows for it.",
    ),
    "independent": Claim(
        "The first-order bias vanishes for independent data.",
        SOURCE,
        "The bias along B, as a share of the αB of a trajectory,",
        -0.15,
        0.15,
    ),
}
FULL = {"steps": 2 * 10**7, "runs": 128, "rows": 4 * 10**6, "logs": 64}
QUICK = {"steps": 10**5, "runs": 8, "rows": 10**4, "logs": 4}
ALPHAS = [0.4 / 2**k for k in range(7, -1, -1)]


def independent_errors(mdp: jaxq.MDP, rows: int, logs: int) -> Floats:
    chance = jaxq.theory.stationary_distribution(mdp).values.ravel()[mdp.pair] * mdp.probability
    errors, never = [], np.zeros(rows, bool)
    for seed in range(logs):
        drawn = np.random.default_rng(seed).choice(len(chance), rows, p=chance)
        state, action = np.divmod(mdp.pair[drawn], mdp.n_actions)
        log = jaxq.Log(state, action, mdp.reward[drawn], mdp.successor[drawn], never, never, mdp.states, mdp.actions)
        result = jaxq.replay(log, ALPHAS, mdp.gamma, q0=jaxq.solve(mdp).q, burn_in=0)
        errors.append(entries(result.tail_average - jaxq.estimate(log, mdp.gamma).estimate, mdp)[0])
    return np.array(errors)


def compute(simulate: Simulate, *, steps: int, runs: int, rows: int, logs: int) -> Tables:
    def miss(linear: Floats) -> Any:
        return lambda x: np.abs(x.mean(0) - linear).sum() / np.abs(linear).sum()

    def along(linear: Floats) -> Any:
        return lambda x: x.mean(0) @ linear / (linear @ linear)

    curves, measures = [], []
    random = clear_gap()
    for mdp, independent in ((jaxq.envs.gridworld_1x3(), False), (random, False), (random, True)):
        errors = (
            independent_errors(mdp, rows, logs)
            if independent
            else stationary_errors(simulate, mdp, ALPHAS, steps=steps, runs=runs)
        )
        linear = np.outer(ALPHAS, entries(jaxq.theory.bias_coefficient(mdp), mdp))
        name = "Independent transitions" if independent else mdp.name
        curves.append(
            {"problem": name, "alpha": ALPHAS, "simulated": bias_norm(errors), "linear": np.abs(linear).sum(1)}
        )
        for claim, places in ({"independent": (5, 7)} if independent else {"meet": (0, 1), "part": (5, 7)}).items():
            for i in places:
                statistic = (along if independent else miss)(linear[i])
                measures.append(measure(claim, f"{mdp.name}, α = {ALPHAS[i]:g}", statistic, errors[:, i]))
    return {"bias": pd.concat(map(pd.DataFrame, curves)), "measures": pd.DataFrame(measures)}


def draw(tables: Tables) -> Figure:
    figure, axes = panels(1, 3)
    for ax, (problem, table) in zip(axes.flat, tables["bias"].groupby("problem", sort=False), strict=True):
        jaxq.plots.bias_curve(table, ax).set_title(str(problem))
    return figure
