import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxq

from .claims import Agreement, Claim, Tables, measure
from .panels import draw_shared_legend, panels
from .statistics import Floats, Simulate

TITLE = "Cliff walking"
CAPTION = (
    "Each learner acts ε-greedily, with ε = 0.1, α = 0.5 and q₀ = 0. Left: the mean return of each episode over the "
    "runs. Right: the path that is greedy in the mean of the runs' last tables. Q-learning finds the shortest path, "
    "along the edge, and its own exploration then pushes it off. The other two learn values that allow for that."
)
SOURCE = "Sutton and Barto, Example 6.6, as measured with a plain loop"
EPISODES, JUDGED = 500, 100
RETURN = f"The mean return of episodes {EPISODES - JUDGED + 1} to {EPISODES}"
CLAIMS = {
    "Q-learning": Agreement("Q-learning earns −50.0 an episode.", SOURCE, RETURN, -50.05, -49.95),
    "SARSA": Agreement("SARSA earns −27.1 an episode.", SOURCE, RETURN, -27.15, -27.05),
    "expected SARSA": Agreement("Expected SARSA earns −20.8 an episode.", SOURCE, RETURN, -20.85, -20.75),
    "safer": Claim(
        "While exploring, SARSA earns more than Q-learning.",
        "Sutton and Barto, Example 6.6",
        "SARSA's mean return less Q-learning's",
        low=0,
    ),
}
FULL = {"steps": 10**5, "runs": 1000}  # far more steps than the episodes need, since a few of SARSA's are very long
QUICK = {"steps": 30_000, "runs": 16}


def greedy_path(mdp: jaxq.MDP, q: Floats) -> list[int]:
    """The states on the way to the goal, or into a loop. Each pair has one outcome."""
    path = [int(mdp.start.argmax())]
    while path[-1] not in path[:-1]:
        pair = path[-1] * mdp.n_actions + q[path[-1]].argmax()
        path.append(int(mdp.successor[pair]))
        if mdp.terminated[pair]:
            break
    return path


def compute(simulate: Simulate, *, steps: int, runs: int) -> Tables:
    mdp, behaviour = jaxq.envs.cliff_walking(), jaxq.behaviours.epsilon_greedy(0.1)
    curves, paths, late = [], [], {}
    for rule in (jaxq.rules.q_learning(), jaxq.rules.sarsa(), jaxq.rules.expected_sarsa(0.1)):
        result = simulate(mdp, 0.5, steps, runs=runs, rule=rule, behaviour=behaviour, episodes=EPISODES, record="last")
        returns = result.episode_return.values[:, 0]
        late[rule.name] = returns[:, -JUDGED:].mean(1)
        curves.append({"rule": rule.name, "episode": np.arange(1, EPISODES + 1), "mean_return": returns.mean(0)})
        paths.append({"rule": rule.name, "state": greedy_path(mdp, result.last.values[:, 0].mean(0))})
    measures = [measure(name, name, np.mean, means) for name, means in late.items()]
    measures.append(measure("safer", "SARSA less Q-learning", np.mean, late["SARSA"] - late["Q-learning"]))
    return {
        "returns": pd.concat(map(pd.DataFrame, curves)),
        "paths": pd.concat(map(pd.DataFrame, paths)),
        "measures": pd.DataFrame(measures),
    }


def draw(tables: Tables) -> Figure:
    figure, axes = panels(1, 2)
    curves, grid = axes[0]
    cells = np.array([list(row) for row in jaxq.envs.cliff_walking().grid or ()])
    grid.pcolormesh(cells == "C", cmap="Greys", vmax=3, edgecolors="0.8", linewidth=0.5)
    for number, (rule, table) in enumerate(tables["returns"].groupby("rule", sort=False)):
        curves.plot(table.episode, table.mean_return, color=f"C{number}", linewidth=0.9, label=rule)
        rows, columns = np.divmod(tables["paths"].state[tables["paths"].rule == rule], cells.shape[1])
        apart = 0.35 + 0.15 * number
        grid.plot(columns + apart, rows + apart, color=f"C{number}")
    grid.text(6, 3.55, "the cliff", ha="center", va="center")
    curves.set(xlabel="episode", ylabel="mean return", ylim=(-100, 0), title="While learning")
    grid.set(aspect="equal", ylim=(4, 0), title="The greedy paths")
    grid.set_axis_off()
    draw_shared_legend(figure, 3)
    return figure
