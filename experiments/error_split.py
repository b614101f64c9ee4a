import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxq

from .claims import Claim, Tables, measure
from .panels import draw_shared_legend, panels
from .statistics import Floats, Simulate, entries, log_steps, order

TITLE = "The error as bias, variance and transient"
CAPTION = (
    "The mean squared error of TA on the 1×3 Gridworld from q₀ = 0. The transient is the mean's squared distance from "
    "its limit; once it has gone, what is drawn is the noise of measuring it."
)
SOURCE = "Zhang and Xie, Corollary 2"
CLAIMS = {
    "bias": Claim(
        "The bias does not depend on the number of steps k.",
        SOURCE,
        "The ratio of the squared bias after k steps to that after k/10",
        0.9,
        1.1,
    ),
    "variance": Claim(
        "The variance falls as 1/k.", SOURCE, "The order in k of the variance, from k/100 to k,", -1.1, -0.9
    ),
    "transient": Claim(
        "The transient falls geometrically, faster than any power.",
        SOURCE,
        "The order in k of the transient from step 360/α to 720/α, which averaging alone would make −2,",
        high=-3,
    ),
    "larger": Claim(
        "The larger α, the faster the variance falls.",
        SOURCE,
        "The ratio of the final variance at 2α to that at α",
        high=1,
    ),
}
FULL = {"steps": 4 * 10**6, "runs": 2000}
QUICK = {"steps": 10**5, "runs": 20}
ALPHAS = [0.1, 0.2, 0.4]


def squared_mean(errors: Floats) -> Floats:
    return (errors.mean(0) ** 2).sum(-1)


def compute(simulate: Simulate, *, steps: int, runs: int) -> Tables:
    mdp = jaxq.envs.gridworld_1x3()
    relaxed = {alpha: [round(times * 60 / alpha) for times in (6, 12)] for alpha in ALPHAS}
    at = np.unique([*log_steps(10, steps, 40), steps // 100, steps // 10, *np.ravel(list(relaxed.values()))])
    result = simulate(mdp, ALPHAS, steps, runs=runs, at=at, record="tail_average")
    errors = entries(result.tail_average_at - jaxq.solve(mdp).q, mdp)
    curves, measures = [], []
    for alpha, own in zip(ALPHAS, errors.swapaxes(0, 1), strict=True):
        case, transient = f"α = {alpha}", own - own[:, -1:].mean(0)
        parts = {
            "squared bias": squared_mean(own[:, -1]),
            "variance": own.var(0).sum(1),
            "transient": squared_mean(transient),
        }
        curves.append(pd.DataFrame({"alpha": alpha, "step": at, "mean squared error": (own**2).sum(2).mean(0)} | parts))
        tenth, hundredth, early = (np.searchsorted(at, k) for k in (steps // 10, steps // 100, relaxed[alpha]))
        measures += [
            measure("bias", case, lambda x: np.divide(*squared_mean(x)), own[:, [-1, tenth]]),
            measure("variance", case, lambda x: order([1, 100], x.var(0).sum(1)), own[:, [hundredth, -1]]),
            measure("transient", case, lambda x: order([1, 2], squared_mean(x)), transient[:, early]),
        ]
    for i, alpha in enumerate(ALPHAS[:-1]):
        measures.append(
            measure("larger", f"α = {alpha}", lambda x: np.divide(*x.var(0).sum(1)), errors[:, [i + 1, i], -1])
        )
    return {"parts": pd.concat(curves), "measures": pd.DataFrame(measures)}


def draw(tables: Tables) -> Figure:
    figure, axes = panels(1, 3)
    styles = {"mean squared error": "k-", "squared bias": "C3--", "variance": "C0-.", "transient": "C2:"}
    for ax, (alpha, table) in zip(axes.flat, tables["parts"].groupby("alpha"), strict=True):
        for part, style in styles.items():
            ax.loglog(table.step, table[part], style, label=part)
        ax.set(title=rf"$\alpha = {alpha}$", xlabel="steps $k$", ylabel=r"squared $\ell_2$ error", ylim=(1e-5, 5e4))
    draw_shared_legend(figure, 4)
    return figure
