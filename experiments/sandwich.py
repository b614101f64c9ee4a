from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxq

from .claims import Claim, Measure, Tables
from .panels import draw_shared_legend, panels
from .statistics import Simulate

TITLE = "The two bounding sequences"
CAPTION = (
    "Liu's lower and upper sequences around the error Δ, for the first pair of the first run, with α_k = 10(k + "
    "32)^(−2/3) from q₀ = 0."
)
BREACH = "The most by which it does, over all runs, steps and pairs,"
CLAIMS = {
    "lower": Claim("The lower sequence never exceeds the error.", "Liu, Lemma 7", BREACH, high=1e-9),
    "upper": Claim("The error never exceeds the upper sequence.", "Liu, Lemma 7", BREACH, high=1e-9),
}
FULL = {"steps": 10**5, "runs": 32}
QUICK = {"steps": 1000, "runs": 2}
SCHEDULE = jaxq.stepsizes.polynomial(2 / 3, 10, 32)


def bounded_runs(mdp: jaxq.MDP, steps: int, runs: int, *, rule: jaxq.Rule | None = None) -> Any:
    """Run Q-learning beside Liu's two sequences. It uses `jaxq.step`, because they need every step.

    Returns (run, step, 5): the first pair's lower bound, error and upper bound, and then the largest amounts, over
    pairs, by which the error is below the lower bound and above the upper one.
    """
    source, exact = jaxq.sampler(mdp), jaxq.solve(mdp)
    optimal, policy, mu = exact.q.values, exact.policy.values, jaxq.theory.stationary_distribution(mdp).values
    kernel = np.zeros((mdp.available.size, mdp.n_states))
    np.add.at(kernel, (mdp.pair, mdp.successor), mdp.gamma * mdp.probability)
    reward = np.bincount(mdp.pair, mdp.probability * mdp.reward).reshape(mdp.shape)

    def discounted_next(table: Any, actions: Any) -> Any:
        return (kernel @ table[jnp.arange(mdp.n_states), actions]).reshape(mdp.shape)

    def step(carried: Any, _: None) -> tuple[Any, Any]:
        state, lower, upper = carried
        q, alpha, greedy = state.q, SCHEDULE(state.step), state.q.argmax(1)
        state, t = jaxq.step(source, state, alpha, rule)
        sampled = (
            jnp.zeros_like(q)
            .at[t.state, t.action]
            .set(t.reward + t.discount * q[t.next_state].max() - q[t.state, t.action])
        )
        noise = sampled - mu * (reward + discounted_next(q, greedy) - q)
        switching = mu * (discounted_next(q - optimal, greedy) - discounted_next(q - optimal, policy))
        lower += alpha * (mu * (discounted_next(lower, policy) - lower) + noise)
        upper += alpha * (mu * (discounted_next(upper, policy) - upper) + noise + switching)
        error = state.q - optimal
        shown = lower[0, 0], error[0, 0], upper[0, 0], (lower - error).max(), (error - upper).max()
        return (state, lower, upper), jnp.stack(shown)

    def run(number: Any) -> Any:
        start = jaxq.init(source, run=number, rule=rule), jnp.asarray(-optimal), jnp.asarray(-optimal)
        return jax.lax.scan(step, start, length=steps)[1]

    with jax.enable_x64(True):
        return np.asarray(jax.jit(jax.vmap(run))(jnp.arange(runs)))


def compute(simulate: Simulate, *, steps: int, runs: int) -> Tables:
    paths, measures = [], []
    for mdp in (jaxq.envs.gridworld_1x3(), jaxq.envs.gridworld_4x4()):
        found, shown = bounded_runs(mdp, steps, runs), np.arange(0, steps, steps // 1000)
        table = pd.DataFrame(found[0, shown, :3], columns=["lower sequence", "error Δ", "upper sequence"])
        paths.append(table.assign(problem=mdp.name, step=shown + 1))
        # The lemma is sure, so one breach refutes it, and there is no sampling error to allow for.
        measures += [Measure(claim, mdp.name, found[..., 3 + i].max(), 0) for i, claim in enumerate(("lower", "upper"))]
    return {"paths": pd.concat(paths), "measures": pd.DataFrame(measures)}


def draw(tables: Tables) -> Figure:
    figure, axes = panels(1, 2)
    for ax, (problem, table) in zip(axes.flat, tables["paths"].groupby("problem"), strict=True):
        for column, style in {"upper sequence": "C3--", "error Δ": "k-", "lower sequence": "C0:"}.items():
            ax.plot(table.step, table[column], style, label=column, linewidth=1)
        ax.set(title=problem, xlabel="steps $k$", ylabel="error", xscale="log")
        if table.iloc[:, :3].min(axis=None) < -40:  # the sequences are close beside so large a start
            ax.set_yscale("symlog", linthresh=1)
    draw_shared_legend(figure, 3)
    return figure
