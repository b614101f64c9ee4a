import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxq

from .claims import Agreement, Tables, measure
from .panels import panels
from .statistics import Floats, Simulate

TITLE = "Maximisation bias"
CAPTION = (
    "Going left leads to ten actions that each pay N(−0.1, 1), and going right pays 0. The maximum of ten noisy values "
    "is positive for a long time, so Q-learning goes left. Both learners act ε-greedily, with ε = 0.1 and α = 0.1, and "
    "double Q-learning acts on the mean of its tables. At best, such a learner goes left 5% of the time."
)
SOURCE = "Sutton and Barto, Figure 6.5, as measured with a plain loop"
EPISODES, JUDGED, EPSILON = 300, 20, 0.1
PEAK, LATE = (
    "The largest share of runs that go left",
    f"The share that go left in episodes {EPISODES - JUDGED + 1} to {EPISODES}",
)
CLAIMS = {
    "peak": Agreement("At its worst, Q-learning goes the wrong way 94% of the time.", SOURCE, PEAK, 0.935, 0.945),
    "when": Agreement(
        "Q-learning is at its worst near episode 22.", SOURCE, "The episode in which most runs go left", 21.5, 22.5
    ),
    "late": Agreement("By episode 300 Q-learning goes wrong 12.2% of the time.", SOURCE, LATE, 0.1215, 0.1225),
    "double peak": Agreement("Double Q-learning never goes wrong more than half the time.", SOURCE, PEAK, high=0.5),
    "double late": Agreement(
        "By episode 300 double Q-learning goes wrong 6.6% of the time.", SOURCE, LATE, 0.0655, 0.0665
    ),
}
FULL = {"runs": 10_000}
QUICK = {"runs": 200}


def went_left(simulate: Simulate, rule: jaxq.Rule, runs: int) -> Floats:
    """1 or 0, as (run, episode). An episode takes two steps if it goes left, and one if it goes right."""
    mdp, behaviour = jaxq.envs.maximisation_bias(), jaxq.behaviours.epsilon_greedy(EPSILON)
    result = simulate(mdp, 0.1, 2 * EPISODES, runs=runs, rule=rule, behaviour=behaviour, episodes=EPISODES)
    return result.episode_length.values[:, 0] - 1


def compute(simulate: Simulate, *, runs: int) -> Tables:
    rules = jaxq.rules.q_learning(), jaxq.rules.double_q()
    single, double = (went_left(simulate, rule, runs) for rule in rules)
    one, two = (rule.name for rule in rules)
    measures = [
        measure("peak", one, lambda left: left.mean(0).max(), single),
        measure("when", one, lambda left: left.mean(0).argmax() + 1, single),
        measure("late", one, np.mean, single[:, -JUDGED:]),
        measure("double peak", two, lambda left: left.mean(0).max(), double),
        measure("double late", two, np.mean, double[:, -JUDGED:]),
    ]
    shares = pd.DataFrame({"episode": np.arange(1, EPISODES + 1), one: single.mean(0), two: double.mean(0)})
    return {"shares": shares, "measures": pd.DataFrame(measures)}


def draw(tables: Tables) -> Figure:
    figure, axes = panels(1, 1)
    ax = axes[0, 0]
    for rule, share in tables["shares"].set_index("episode").items():
        ax.plot(share, label=rule)
    ax.axhline(EPSILON / 2, color="k", linestyle=":", label=r"the best $\varepsilon$-greedy policy")
    ax.set(xlabel="episode", ylabel="share of runs that go left", ylim=(0, 1))
    ax.legend()
    return figure
