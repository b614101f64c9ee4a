from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxq
from jaxq import envs

from .claims import Claim, Tables, measure
from .panels import draw_shared_legend, panels
from .problems import clear_gap, grids, title
from .statistics import Simulate, bias_norm, entries, stationary_errors

TITLE = "The predicted bias"
CAPTION = (
    "theory.predict_bias beside αB and simulation. The method was developed on the first row and on three random "
    "problems. It met these others only here. Where actions tie, B is that of the recursion with ties frozen."
)
MISS = "The relative distance of the prediction from the simulated bias"
APPROXIMATE = "The prediction approximates the law of the maximum over actions, and does so less well as α grows."
CLAIMS = {
    "developed": Claim(
        "The prediction is within 10% on the problems that it was developed on.",
        "jaxq",
        MISS,
        high=0.1,
        failure=APPROXIMATE,
    ),
    "fresh": Claim("The prediction is within 10% on other problems.", "jaxq", MISS, high=0.1, failure=APPROXIMATE),
}
FULL = {"steps": 2 * 10**7, "runs": 96, "alphas": (0.025, 0.05, 0.1, 0.2), "problems": 12}
QUICK = {"steps": 10**5, "runs": 8, "alphas": (0.1, 0.2), "problems": 1}


def cases() -> list[tuple[str, str, jaxq.MDP]]:
    randoms = [
        clear_gap(100),
        *(
            envs.random_mdp(*size, seed=seed)
            for size, seed in (((5, 3, 0.9), 10), ((8, 2, 0.95), 11), ((20, 5, 0.9), 12), ((6, 4, 0.99), 13))
        ),
    ]
    variants = {
        "1×3, failed moves unpaid": envs.gridworld_1x3(pay_failed_move=False),
        "4×4, slippery teleports": envs.gridworld_4x4(slippery_teleports=True),
        "FrozenLake 3×4, γ = 0.95": envs.frozen_lake(["SFFF", "FHFF", "FFFG"], gamma=0.95),
    }
    return [
        *(("developed", title(mdp), mdp) for mdp in (*grids(), envs.frozen_lake(gamma=0.99))),
        *(("fresh", name, mdp) for name, mdp in ({title(mdp): mdp for mdp in randoms} | variants).items()),
    ]


def compute(simulate: Simulate, *, steps: int, runs: int, alphas: tuple[float, ...], problems: int) -> Tables:
    def miss(predicted: Any) -> Any:
        return lambda x: np.abs(x.mean(0) - predicted).sum() / bias_norm(x)

    curves, measures = [], []
    for claim, name, mdp in cases()[:problems]:
        errors = stationary_errors(simulate, mdp, alphas, steps=steps, runs=runs)
        predicted = np.array([entries(jaxq.theory.predict_bias(mdp, alpha), mdp) for alpha in alphas])
        # Under ties the papers' B is not the learner's. It is drawn to show how it fails.
        linear = np.abs(entries(jaxq.theory.bias_coefficient(mdp, ties="frozen"), mdp)).sum() * np.array(alphas)
        name_of_linear = "frozen" if jaxq.theory.assumptions(mdp).ties else "linear"
        norms = {"simulated": bias_norm(errors), name_of_linear: linear, "predicted": np.abs(predicted).sum(1)}
        curves.append({"problem": name, "alpha": alphas} | norms)
        measures += [measure(claim, f"{name}, α = {a}", miss(predicted[i]), errors[:, i]) for i, a in enumerate(alphas)]
    return {"bias": pd.concat(map(pd.DataFrame, curves)), "measures": pd.DataFrame(measures)}


def draw(tables: Tables) -> Figure:
    problems = tables["bias"].groupby("problem", sort=False)
    figure, axes = panels(-(-len(problems) // 4), min(4, len(problems)))
    for ax, (problem, table) in zip(axes.flat, problems, strict=False):
        jaxq.plots.bias_curve(table, ax).set_title(str(problem))
    draw_shared_legend(figure, 3)
    return figure
