"""`simulate` and `replay`."""

from collections.abc import Callable, Iterable
from typing import Any

from ..logs.log import Log
from ..problems.mdp import MDP
from ..results.result import Result
from ..rules.rule import Rule
from ..studies.arguments import make_study
from .execute import Place, execute


def simulate(
    mdp: MDP,
    stepsizes: Any,
    steps: int,
    runs: int | Iterable[int] = 1,
    seed: int = 0,
    *,
    burn_in: int | None = None,
    q0: Any = 0,
    behaviour: Any = None,
    engine: str = "auto",
    progress: bool | None = None,
    rule: Rule | None = None,
    at: Iterable[int] = (),
    record: str | Iterable[str] = ("last", "tail_average"),
    test_function: str | Callable[[Any], Any] | None = None,
    target: Any = None,
    reduce: bool = False,
    checkpoint: Place = None,
    dtype: Any = "float64",
) -> Result:
    """Run Q-learning along trajectories of `mdp`. Within a run, every stepsize learns from the same transitions.

    Args:
        mdp: The problem.
        stepsizes: One, a list or {label: stepsize}. Each is a constant, one of `jaxq.stepsizes` or an Optax schedule.
        steps: Transitions in each run.
        runs: How many, or a list of run numbers. A run's transitions depend only on the seed and its number.
        seed: From 0 to 2⁶⁴ − 1.
        burn_in: The first iterate of the tail average. Half the steps by default.
        q0: The first iterate: a number or a table.
        behaviour: Action probabilities, (state, action) or (action,). Uniform over available actions by default.
        engine: "auto", "scan" or "fused".
        progress: Whether to show a bar. By default, in terminals and notebooks once a second has passed.
        rule: One of `jaxq.rules`, or your own `jaxq.Rule`. Tabular Q-learning by default.
        at: Steps at which to record as well.
        record: Any of "last", "tail_average" and "partial_sum".
        test_function: A φ to sum over the iterates: "sup_error" for ‖q − q*‖∞, or a JAX function from the estimate
            to a number, which runs on the scan engine.
        target: What "sup_error" measures from, in place of q*.
        reduce: Keep only the mean and the standard deviation over runs, in memory that does not grow with them.
        checkpoint: A file to save to every few seconds. The same call again carries on from it.
        dtype: "float32" holds the iterate in single precision where that is faster. Sums stay in float64.

    >>> import jaxq
    >>> mdp = jaxq.envs.gridworld_1x3()
    >>> result = jaxq.simulate(mdp, [0.1, 0.2], steps=100_000, runs=100)
    >>> bias = result.tail_average.mean("run") - jaxq.solve(mdp).q
    >>> abs(bias).sum(["state", "action"]).values.round(1)
    array([0.8, 2. ])
    """
    if not isinstance(mdp, MDP):
        raise TypeError(
            f"simulate takes an MDP, not {type(mdp).__name__}. Get one from MDP.from_arrays, read_mdp or jaxq.envs. "
            "For a log, use replay."
        )
    study = make_study(
        mdp, mdp.gamma, stepsizes, steps, runs, seed, burn_in, q0, behaviour, rule, at, record, test_function, target,
        reduce, dtype,
    )  # fmt: skip
    return execute(study, engine, progress, checkpoint)


def replay(
    log: Log,
    stepsizes: Any,
    gamma: float,
    *,
    steps: int | None = None,
    seed: int = 0,
    burn_in: int | None = None,
    q0: Any = 0,
    engine: str = "auto",
    progress: bool | None = None,
    rule: Rule | None = None,
    at: Iterable[int] = (),
    record: str | Iterable[str] = ("last", "tail_average"),
    test_function: str | Callable[[Any], Any] | None = None,
    target: Any = None,
    checkpoint: Place = None,
) -> Result:
    """Run Q-learning once over the rows of a log, in order, or over the first `steps` of them.

    The other arguments are those of `simulate`. `seed` matters only to a rule with randomness of its own. Pairs
    that the log never visits keep `q0` while learning, and hold NaN in the result.

    >>> import jaxq, pandas as pd
    >>> log = jaxq.read_log(pd.DataFrame({"s": 0, "a": 0, "r": [1, 2, 6], "sp": 0, "done": True}))
    >>> jaxq.replay(log, jaxq.stepsizes.by_visits(), gamma=0.9).last.item()
    3.0
    """
    if not isinstance(log, Log):
        raise TypeError(f"replay takes a Log, not {type(log).__name__}. Get one from jaxq.read_log.")
    study = make_study(
        log, gamma, stepsizes, len(log) if steps is None else steps, 1, seed, burn_in, q0, None, rule, at, record,
        test_function, target,
    )  # fmt: skip
    return execute(study, engine, progress, checkpoint)
