"""The Study type."""

import copy
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ..common.digests import digest
from ..common.jax_settings import in_float64
from ..core.behaviour import Behaviour, Situation
from ..core.exploration import FIRST_WALKER, Agent, Exploration, following, situation
from ..core.recorder import Recorder, Request, keepers
from ..core.replay import Replay, unit_by_unit
from ..core.rule import TABLE, Rule
from ..core.source import Source
from ..core.suitability import shapes_of_writes
from ..core.sweep import SYNCHRONOUS, sweep_for
from ..core.tracing import Traced
from ..core.unavailable import Masking, masked, writes_rows
from ..core.visits import counts_shape
from ..core.walk import Walk, outcome_masses
from ..engines.task import Carry, Task
from ..problems import checks
from ..problems.behaviour import reachable_pairs
from ..problems.log import Log
from ..problems.mdp import MDP
from ..recorders.choosing import named_recorders
from ..recorders.episodes import episode_recorders
from ..recorders.function_sums import OwnFunctionSum, SupErrorSum
from ..recorders.state_function import StateFunction
from ..stepsizes.table import Stepsizes
from .run_numbers import RunNumbers

SUP_ERROR = "sup_error"


class Starts(NamedTuple):
    """A q0 for each of some runs."""

    runs: pd.Index
    tables: NDArray[np.float64]


@dataclass(frozen=True, eq=False, kw_only=True)
class Study:
    """Everything that decides a result's numbers. `make_study` builds one from what users give.

    Its functions are traced, so they stay as they were when the study began.
    """

    problem: MDP | Log
    gamma: float
    stepsizes: Stepsizes
    steps: int
    runs: RunNumbers
    seed: int
    burn_in: int
    q0: NDArray[np.float64]
    q0_by_run: Starts | None  # then `q0` is the first of them
    behaviour: NDArray[np.float64] | None  # None is uniform, unless there is an `explorer`
    explorer: Behaviour | None = None
    time_limit: int | None = None
    episodes: int | None = None  # how many to record
    sampling: str
    rule: Rule
    params: dict[str, float | tuple[float, ...]]  # the rule's, and then those given for the behaviour
    at: tuple[int, ...]
    record: tuple[str, ...]
    state_functions: tuple[StateFunction, ...]
    test_function: str | Callable[[Any], Any] | None
    target: NDArray[np.float64] | None  # of SUP_ERROR: for all variants, or with a first axis for each
    reduce: bool
    dtype: str
    diverged_above: float | None = None
    large_stepsizes: bool = False
    by_unit: bool = False  # whether a log is replayed one unit after another, because its rule follows episodes
    defaulted: tuple[str, ...]  # those of "burn_in", "target" and "params.<name>" that `rerun` works out again
    found: dict[str, xr.DataArray] = field(init=False, default_factory=dict)  # its "limit", once that is known

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one estimate."""
        return self.rule.shape(self.problem.shape)

    @property
    def coords(self) -> dict[str, pd.Index]:
        return estimate_coords(self.problem, self.rule)

    @property
    def swept(self) -> dict[str, tuple[float, ...]]:
        """The parameters that are dimensions of the result."""
        return {name: values for name, values in self.params.items() if isinstance(values, tuple)}

    @cached_property
    def variants(self) -> NDArray[np.float64]:
        """Each combination of the parameters' values, as (variant, parameter). The last parameter changes fastest."""
        return np.array(list(itertools.product(*map(np.atleast_1d, self.params.values()))), np.float64)

    @cached_property
    def rule_variants(self) -> NDArray[np.float64]:
        return self.variants[:, : len(self.rule.params or ())]

    @cached_property
    def behaviour_variants(self) -> NDArray[np.float64]:
        """A value that is given reaches the rule and the behaviour, if both have its name. Defaults stay their own."""
        defaults = dict(self.explorer.params or {}) if self.explorer else {}
        given = {name: self.variants[:, i] for i, name in enumerate(self.params) if name in self.given_params}
        values = [given.get(name, np.full(len(self.variants), default)) for name, default in defaults.items()]
        return np.reshape(values, (len(defaults), len(self.variants))).T

    @property
    def given_params(self) -> dict[str, float | tuple[float, ...]]:
        return {name: value for name, value in self.params.items() if f"params.{name}" not in self.defaulted}

    @property
    def columns(self) -> int:
        return len(self.stepsizes) * len(self.variants)

    @cached_property
    def available(self) -> NDArray[np.bool_]:
        """The actions that the rule may choose from.

        Unless a log says which those are, a table has only the ones that it shows. q0 would stand in for the others.
        """
        log = self.problem
        if isinstance(log, Log) and log.available is None and self.rule.dims == TABLE:
            taken = log.visits.values > 0
            return taken | ~taken.any(1, keepdims=True)
        return available_pairs(self.problem)

    @cached_property
    def replayed(self) -> Log:
        """The log, in the order in which the rule meets its rows."""
        assert isinstance(self.problem, Log)
        return unit_by_unit(self.problem) if self.by_unit else self.problem

    @property
    def synchronous(self) -> bool:
        return self.sampling == SYNCHRONOUS or self.rule.traits.sweeps is not None

    @property
    def explores(self) -> bool:
        return self.explorer is not None

    @property
    def acts_step_by_step(self) -> bool:
        """Whether transitions cannot be drawn ahead, and so cannot be drawn again without the learner."""
        return self.explores or self.time_limit is not None

    @property
    def stepsizes_at_most_one(self) -> bool:
        return self.rule.features is None and not self.large_stepsizes

    @property
    def extras(self) -> tuple[str, ...]:
        """Those of a transition that the rule was traced with, because it reads them."""
        update = self.rule.update
        return tuple(vars(update.examples[1])) if isinstance(update, Traced) else ()

    @cached_property
    def example_situation(self) -> Situation:
        """The shapes of what a behaviour sees."""
        agent = Agent(self.first_learner, np.broadcast_to(0.0, self.problem.shape), np.float64(0), ())
        with in_float64():
            look = partial(situation, available=self.available, features=self.rule.features)
            return jax.eval_shape(look, np.int32(0), agent)

    @cached_property
    def source(self) -> Source | Exploration:
        if isinstance(self.problem, Log):
            return Replay.of(self.replayed, self.gamma, self.available, self.extras)
        if self.acts_step_by_step:
            behaviour = self.explorer or following(self.problem, self.behaviour)
            draw = self.traced_draw(behaviour)
            return Exploration.of(self.problem, draw, time_limit=self.time_limit, features=self.rule.features)
        if self.synchronous:
            return sweep_for(self.rule.dims, self.problem, self.behaviour)
        return Walk.of(self.problem, self.behaviour)

    def traced_draw(self, behaviour: Behaviour) -> Traced:
        numbers = [np.float64(0)] * len(behaviour.params or ())
        return Traced.of(behaviour.draw, self.example_situation, np.uint32(0), *numbers)

    @cached_property
    def reachable(self) -> NDArray[np.bool_]:
        """The entries of an estimate that a trajectory can reach, or that the log holds."""
        if self.rule.features is not None:
            return np.ones(self.shape, bool)
        if isinstance(self.problem, Log):
            pairs = self.problem.visits.values > 0
        else:
            pairs = reachable_pairs(self.problem, outcome_masses(self.problem, self.behaviour) > 0)
        return pairs if self.rule.dims == TABLE else np.asarray(pairs.any(1))

    @cached_property
    def learned(self) -> NDArray[np.bool_]:
        """The entries of an estimate that results show. The others hold NaN."""
        if not (self.synchronous and isinstance(self.problem, MDP)):
            return self.reachable
        live = ~self.problem.terminal
        return self.available & live[:, None] if self.rule.dims == TABLE else live

    @cached_property
    def recorders(self) -> tuple[Recorder, ...]:
        request = Request(self.record, np.int64(self.burn_in), self.at, self.problem.shape)
        found = [*named_recorders(request), *episode_recorders(self.episodes), *self.state_functions]
        if callable(self.test_function):
            found.append(OwnFunctionSum(self.test_function))
        elif self.target is not None:
            found.append(SupErrorSum(np.where(self.learned, self.target, np.nan).reshape(-1, *self.shape)))
        return tuple(found)

    @property
    def recorders_at_steps(self) -> tuple[Recorder, ...]:
        """Those that are also read at the chosen steps."""
        return tuple(recorder for recorder in self.recorders if self.at and not recorder.is_history)

    def q0_of(self, runs: RunNumbers) -> NDArray[np.float64]:
        """The first iterate of each of these runs, along a first axis."""
        if self.q0_by_run is None:
            return np.broadcast_to(self.q0, (len(runs), *self.shape))
        return self.q0_by_run.tables[self.q0_by_run.runs.get_indexer(pd.Index(runs))]

    @cached_property
    def first_learner(self) -> Any:
        """The rule's state before step 0, in NumPy."""
        return self.learner_from(self.q0, self.rule.init)

    def learner_from(self, q0: Any, init: Callable[[Any], Any]) -> Any:
        with in_float64():
            learner = init(np.where(self.available, q0, -np.inf) if self.rule.dims == TABLE else q0)
        learner = jax.tree.map(np.asarray, learner)
        return masked(learner, self.available) if self.rule.dims == TABLE else learner

    @cached_property
    def start(self) -> Carry:
        """The carry of one run before step 0, with a position that is yet to be drawn."""
        learner = self.first_learner
        with in_float64():
            memories = {name: recorder.init(learner) for name, recorder in keepers(self.recorders).items()}
        by_column = partial(jax.tree.map, lambda leaf: np.broadcast_to(leaf, (self.columns, *np.shape(leaf))))
        counts = np.broadcast_to(0.0, counts_shape(self.problem.shape, self.rule.traits.tables))
        counted = self.stepsizes.by_visits.any() or "visits" in self.extras
        start = Carry(np.zeros((), np.int32), counts if counted else None, by_column(learner), by_column(memories))
        if self.acts_step_by_step:
            return start._replace(visits=by_column(counts), walker=by_column(FIRST_WALKER))
        return start

    def masking_rule(self) -> Rule:
        """The rule as engines run it. A user's own may write over the −inf of unavailable actions."""
        rule = self.rule
        if rule.traits.constructor or rule.dims != TABLE or self.available.all():
            return rule
        assert isinstance(rule.update, Traced)
        with in_float64():
            if not writes_rows(shapes_of_writes(rule.update, *rule.update.examples)[0]):
                return rule
        checks.set_fields(rule := copy.copy(rule), update=Masking(rule.update, self.available, digest(self.available)))
        return rule

    def task(self) -> Task:
        return Task(
            source=self.source,
            rule=self.masking_rule(),
            extras=self.extras,
            recorders=keepers(self.recorders),
            stepsizes=self.stepsizes,
            params=np.hstack([self.rule_variants, self.behaviour_variants]),
            seed=self.seed,
            steps=self.steps,
            runs=len(self.runs),
            dtype=self.dtype,
            start=self.start,
        )


def available_pairs(problem: MDP | Log) -> NDArray[np.bool_]:
    return np.ones(problem.shape, bool) if problem.available is None else problem.available


def estimate_coords(problem: MDP | Log, rule: Rule) -> dict[str, pd.Index]:
    if rule.features is not None:
        return {"feature": pd.RangeIndex(rule.features.shape[2])}
    return dict(zip(rule.dims, (problem.states, problem.actions), strict=False))
