"""The tables of speeds. A slower program gets fewer steps, so that jaxq's calls take about a second."""

from dataclasses import replace

import numpy as np

import jaxq
from experiments.logistic_sgd import DATA, SGD

from . import control, studies
from .measuring import Program, Row
from .peers import exploring, in_c, in_jax, logistic, toolbox, walking
from .races import Race, Side
from .studies import ALPHAS, ATOMS, EXPLORER, GRID, LAMBDA, RUNS, sparse_problem, tail_averages

CLIFF, THOUSAND, RANDOM = jaxq.envs.cliff_walking(), sparse_problem(1000), jaxq.envs.random_mdp()
FEATURES = jaxq.envs.random_features(RANDOM, 10)
EIGHT = np.geomspace(0.1, 0.4, 8)

BUILT_IN = Side(tail_averages(), 2**21)
ALONE = Side(tail_averages(stepsizes=ALPHAS[:1]), 2**26, runs=1, updates=1)
EXPECTED_SARSA = Side(tail_averages(rule=studies.EXPECTED_SARSA), 2**20)
SOFT_Q = Side(tail_averages(rule=studies.SOFT_Q), 2**18)
DOUBLE_Q = Side(tail_averages(rule=jaxq.rules.double_q()), 2**18)
EXPLORING = Side(tail_averages(behaviour=EXPLORER), 2**19)


def against_numba(case: str, ours: Side, theirs: Program, check: tuple[int, int] = (2048, 2000)) -> Race:
    return Race(case, ours, "Numba", replace(ours, program=theirs), check)


def against_jax(peer: str, error: in_jax.Error) -> Race:
    return Race("256 runs", BUILT_IN, peer, Side(in_jax.q_learning(error), 2**11), check=(256, 2**11))


def on_one_core(case: str, ours: Program, peer: str, theirs: Program) -> Race:
    first, second = (Side(program, 2**16, updates=1) for program in (ours, theirs))
    return Race(case, first, peer, second, check=(64, 2**16), by_processor_time=True)


def above_the_cliff(program: Program) -> Program:
    """No walk stands in the states that come after the start, so jaxq gives NaN for them."""
    return lambda runs, steps: program(runs, steps)[:, :, : CLIFF.start.argmax() + 1]


def share(case: str, ours: Side, other: str = "plain", theirs: Side = BUILT_IN) -> Race:
    return Race(case, ours, other, theirs, check=None)


PROGRAMS: dict[str, Row] = {
    "textbook": against_jax("textbook JAX", in_jax.textbook_error),
    "rlax": against_jax("rlax", in_jax.rlax_error),
    "pymdptoolbox": Race(
        "one run, one stepsize", ALONE, "pymdptoolbox", replace(ALONE, program=toolbox.q_learning, steps=2**15), None
    ),
    "scan": Race("256 runs", BUILT_IN, "jaxq's scan engine", Side(tail_averages(engine="scan"), 2**14), (256, 2000)),
    "q-learning": against_numba("256 runs", BUILT_IN, walking.tabular()),
    "one-run": against_numba("one run, one stepsize", ALONE, walking.tabular(alphas=ALPHAS[:1])),
    "short-runs": against_numba(
        "65,536 runs of 3,000 steps", Side(tail_averages(), 3000, 65_536), walking.with_last_iterates()
    ),
    "many-states": against_numba(
        "1,000 states", Side(tail_averages(THOUSAND), 2**19), walking.tabular(mdp=THOUSAND), check=(256, 20_000)
    ),
    "linear": against_numba(
        "10 linear features",
        Side(tail_averages(RANDOM, rule=jaxq.rules.linear(FEATURES)), 2**17),
        walking.linear(RANDOM, FEATURES),
    ),
    "replay": against_numba("a log of 10⁷ rows", Side(studies.replayed, 10**7, 1), walking.replayed(), (1, 10_000)),
}

RULES: dict[str, Row] = {
    "expected-sarsa": against_numba(
        "expected SARSA, as your own rule", EXPECTED_SARSA, walking.tabular("expected SARSA")
    ),
    "soft-q": against_numba("soft Q-learning, as your own rule", SOFT_Q, walking.tabular("soft Q")),
    "double-q": against_numba("double Q-learning", DOUBLE_Q, walking.tabular("double Q")),
    "synchronous": against_numba(
        "synchronous Q-learning",
        Side(tail_averages(sampling="synchronous"), 2**15, updates=len(ALPHAS) * GRID.available.size),
        walking.synchronous(),
        check=(2048, 100),
    ),
    "epsilon-greedy": against_numba("ε-greedy Q-learning", EXPLORING, exploring.on_grid(is_sarsa=False)),
    "sarsa": against_numba(
        "ε-greedy SARSA",
        Side(tail_averages(rule=jaxq.rules.sarsa(), behaviour=EXPLORER), 2**19),
        exploring.on_grid(is_sarsa=True),
    ),
    "q-lambda": against_numba(
        "ε-greedy Q(λ) on the cliff walk",
        Side(above_the_cliff(tail_averages(CLIFF, rule=jaxq.rules.q_lambda(lam=LAMBDA), behaviour=EXPLORER)), 2**15),
        above_the_cliff(exploring.q_lambda(CLIFF)),
        check=(1024, 2000),
    ),
    "categorical": against_numba(
        "categorical TD with 51 atoms, as your own rule",
        Side(tail_averages(rule=studies.CATEGORICAL_TD, q0=1 / len(ATOMS)), 2**15),
        walking.categorical(),
        check=(RUNS, 2000),
    ),
    "logistic": against_numba(
        "logistic SGD on a `Process`", Side(tail_averages(DATA, rule=SGD), 2**18), logistic.tail_averages
    ),
    "mountain-car": on_one_core("tile-coded SARSA on mountain car", control.on_mountain_car, "C", in_c.on_mountain_car),
    "network": on_one_core(
        "a 4-32-2 network on cart-pole, in float32", control.on_cart_pole, "plain JAX", in_jax.on_cart_pole
    ),
}

OPTIONS: dict[str, Row] = {
    "one-stepsize": share("one stepsize", Side(tail_averages(stepsizes=ALPHAS[:1]), 2**21, updates=1)),
    "sup-error": share('`test_function="sup_error"`', Side(tail_averages(test_function="sup_error"), 2**20)),
    "gaussian": share("Gaussian rewards", Side(tail_averages(replace(GRID, reward_sd=1.0)), 2**20)),
    "expected-sarsa": share("expected SARSA, as your own rule", EXPECTED_SARSA),
    "soft-q": share("soft Q-learning, as your own rule", SOFT_Q),
    "epsilon-greedy": share("ε-greedy behaviour", EXPLORING),
    "float32": share(
        '`dtype="float32"`, with 8 stepsizes',
        Side(tail_averages(stepsizes=EIGHT, dtype="float32"), 2**20, updates=len(EIGHT)),
        "the same in float64",
        Side(tail_averages(stepsizes=EIGHT), 2**20, updates=len(EIGHT)),
    ),
}
