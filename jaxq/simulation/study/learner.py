"""The part of a study that learns: a rule and its first iterate. It knows the estimate's shape, labels and mask."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jax import Array
from numpy.typing import ArrayLike, NDArray

from ... import rules
from ...common.digests import digest
from ...common.jax_settings import in_float64
from ...common.messages import Option, some
from ...core.packing import RuleState, estimate_of, masked
from ...core.part import Arguments, Code, Part, Stored
from ...core.rule import PlainUpdate, Rule, first_learner, require_rule, traced_rule
from ...core.step import Step, build_step
from ...core.tracing import shapes_of
from ...core.transition import Extras, Transition
from ...problems import checks
from ...problems.behaviour import by_label
from ...sources.source import Source
from .parameters import Parameters
from .runs import Runs

PROBES = 256

traced_once = lru_cache(maxsize=16)(traced_rule)  # for built-in rules, which read no globals

Floats = NDArray[np.float64]
Leading = Mapping[str, ArrayLike]  # the labels of dimensions that come before those of an estimate


class Starts(NamedTuple):
    """A q0 for each of some runs."""

    runs: pd.Index
    tables: Floats


@dataclass(frozen=True, eq=False)
class Learner(Part):
    rule: Rule
    source: Source
    params: Parameters
    q0: Floats
    q0_by_run: Starts | None = None  # then `q0` is the first of them

    @staticmethod
    def given(rule: Rule, q0: object, *, source: Source, runs: Runs, params: Parameters) -> "Learner":
        """With the rule traced, so that it stays as it is now."""
        sampler = source.sampler.for_rule(rule)
        blank = np.zeros(rule.shape(sampler.sizes))
        trace = traced_once if rule.constructor else traced_rule
        rule = trace(rule, shapes_of(blank), shapes_of(sampler.example()))
        return Learner(rule, source, params, blank).starting_from(q0, runs)

    @cached_property
    def coords(self) -> dict[str, pd.Index]:
        """The labels of an estimate. The source names its own dimensions, and others are numbered."""
        labels = self.source.labels
        return {dim: labels.get(dim, pd.RangeIndex(size)) for dim, size in zip(self.rule.dims, self.shape, strict=True)}

    @property
    def shape(self) -> tuple[int, ...]:
        return self.q0.shape

    @cached_property
    def learned(self) -> NDArray[np.bool_]:
        """The entries of an estimate that results show. The others hold NaN."""
        return np.broadcast_to(self.source.learned, self.shape)

    def as_estimate(self, given: object, name: str, leading: Leading | None = None) -> Floats:
        """A number, an array or a labelled array, in the shape of an estimate after any `leading` dimensions."""
        coords = {dim: list(np.asarray(labels, object)) for dim, labels in (leading or {}).items()} | self.coords
        whole = tuple(map(len, coords.values()))
        if isinstance(given, xr.DataArray):
            others = [dim for dim in given.dims if dim not in coords]
            several = [dim for dim in others if given.sizes[dim] > 1]
            if several and set(self.coords) <= set(given.dims):
                raise ValueError(
                    f"{name} has {given.sizes[several[0]]:,} values of {several[0]}. Choose one, as in "
                    f"{name}.isel({several[0]}=0)."
                )
            values = by_label(given.squeeze([dim for dim in others if dim not in several]), dict(coords), name)
        else:
            values = checks.numbers(given, name)
            if values.shape not in ((), self.shape, whole):
                raise ValueError(
                    f"{name} has shape {values.shape}. Give a number, or {self.shape} along {self.rule.dims}."
                )
        return np.broadcast_to(values, whole).copy()

    def as_target(self, given: object, leading: Leading | None = None) -> Floats:
        """Along any `leading` dimensions, the swept parameters, and then the estimate's dimensions."""
        for name, value in self.params.values.items():
            if isinstance(given, xr.DataArray) and name in given.indexes:
                if len(missing := np.setdiff1d(value, given.indexes[name])):
                    raise ValueError(f"target has no table for {name} = {some(missing)}. Pass a target= that has one.")
                given = given if name in self.params.swept else given.sel({name: value}, drop=True)
        return self.as_estimate(given, "target", {**(leading or {}), **self.params.swept})

    def is_same_target(self, one: NDArray[np.floating] | None, other: NDArray[np.floating] | None) -> bool:
        """At the entries that are learned, and but for the last digits, which depend on the solver and the machine."""
        if one is None or other is None or one.shape != other.shape:
            return False
        one, other = one[..., self.learned], other[..., self.learned]
        return np.allclose(one, other, rtol=0, atol=1e-9 * np.nanmax(np.abs(other), initial=0), equal_nan=True)

    def starting_from(self, q0: object, runs: Runs) -> "Learner":
        if isinstance(q0, xr.DataArray) and q0.sizes.get("run", 1) > 1:
            if "run" in q0.indexes:
                if not q0.indexes["run"].is_unique:
                    raise ValueError("q0 names a run twice. Give one table for each run number.")
                q0 = q0.sel(run=require_starts(q0.indexes["run"], runs))
            tables = self.as_estimate(q0, "q0", {"run": q0.run.values})
        elif isinstance(q0, xr.DataArray) or (tables := checks.numbers(q0, "q0")).shape[1:] != self.shape:
            return replace(self, q0=self.finite(self.as_estimate(q0, "q0")))
        if len(tables) != len(runs):
            raise ValueError(
                f"q0 has {len(tables):,} tables, for {len(runs):,} runs. Give one table, or one for each run."
            )
        numbers = pd.Index(runs.labels)
        tables = self.finite(tables, run=numbers)
        return replace(self, q0=tables[0], q0_by_run=Starts(numbers, tables))

    def finite(self, q0: Floats, **leading: pd.Index) -> Floats:
        """q0, where an earlier result's NaN, at an entry that it could not reach, counts as 0."""
        wrong = ~np.isfinite(q0)
        if wrong.any() and (wrong & self.source.reached).any():
            found = np.argwhere(wrong & self.source.reached)[0]
            entry = zip((leading | self.coords).items(), found, strict=True)
            place = ", ".join(f"{dim} {labels[i]}" for (dim, labels), i in entry)
            raise ValueError(Option("q0") + f" is {q0[tuple(found)]} at {place}. Give a finite number there.")
        return np.where(wrong, 0, q0)

    def q0_of(self, runs: Runs) -> Floats:
        """The first iterate of each of these runs, along a first axis."""
        if self.q0_by_run is None:
            return np.broadcast_to(self.q0, (len(runs), *self.shape))
        return self.q0_by_run.tables[self.q0_by_run.runs.get_indexer(pd.Index(runs.labels))]

    @property
    def every_q0(self) -> Floats:
        """Along a first axis, which has one entry if all runs start alike."""
        return self.q0_by_run.tables if self.q0_by_run else self.q0[None]

    @in_float64()
    def state_from(self, q0: ArrayLike) -> RuleState:
        return first_learner(self.rule, q0, self.source.sampler.mask(self.rule.dims))  # type: ignore[arg-type]

    @cached_property
    def first_state(self) -> RuleState:
        """The rule's state before step 0, in NumPy."""
        return jax.tree.map(np.asarray, self.state_from(self.q0))

    @property
    @in_float64()
    def step(self) -> Step:
        """The step with nothing but the rule in it."""
        return build_step(self.source.sampler, None, self.rule, learner=self.first_state)

    @property
    def extras(self) -> Extras:
        """Those of a transition that the rule reads."""
        return self.step.extras

    @property
    def follows_episodes(self) -> bool:
        """Whether a step can depend on its neighbours in the episode."""
        has_trace = len(jax.tree.leaves(self.first_state)) > 1 if self.rule.has_trace is None else self.rule.has_trace
        return has_trace or bool({"ended", "next_action"} & set(self.extras))

    @in_float64()
    def tried(self, watch: Callable[[Array], ArrayLike] = lambda q: 0.0) -> tuple[RuleState, Array]:
        """The state after a fixed series of the problem's transitions, and `watch` of each iterate on the way."""
        mask, probes = self.source.probes(PROBES)
        update, params = PlainUpdate.of(self.rule), self.params.of(self.rule)[0]

        def learn(state: RuleState, t: Transition) -> tuple[RuleState, Array]:
            return update(state, t, jnp.float64(0.125), *params), jnp.asarray(watch(estimate_of(state)), float)

        # Stored samples are of the user's functions alone, without the masks that a step puts back.
        return jax.lax.scan(learn, self.rule.init(jnp.asarray(masked(self.q0, mask))), probes)

    def arguments(self, changes: Arguments) -> Arguments:
        q0: object = self.q0
        if starts := self.q0_by_run:
            if "q0" not in changes and "runs" in changes:  # or the table of a single run would be taken for every run's
                require_starts(starts.runs, Runs.given(changes["runs"]))
            q0 = xr.DataArray(starts.tables, {"run": starts.runs} | self.coords)
        elif not self.keeps_shape(changes):
            q0 = self.q0.flat[0] if np.ptp(self.q0) == 0 else xr.DataArray(self.q0, self.coords)
        return {"rule": self.rule, "q0": q0}

    def keeps_shape(self, changes: Arguments) -> bool:
        """Whether the rule of a rerun has an estimate like this one."""
        rule = changes.get("rule", self.rule) or rules.q_learning()
        require_rule(rule)
        sizes = {dim: len(labels) for dim, labels in self.source.labels.items()}
        return (rule.dims, rule.shape(sizes)) == (self.rule.dims, self.shape)

    def identity(self, steps: int) -> dict[str, str]:
        return {
            "rule": rule_digest(self.rule),
            "q0": digest(self.q0),
            "q0 of each run": digest(self.q0_by_run.tables) if self.q0_by_run else "the same",
        }

    def code(self, steps: int) -> dict[str, Code]:
        rule = self.rule
        outline = rule_digest(rule) if rule.constructor else (rule.dims, self.shape, rule.tables, list(rule.defaults))
        functions = [] if rule.constructor else [rule.init, rule.update]
        return {"rule": Code(outline, functions, lambda: estimate_of(self.tried()[0]))}

    def stored(self) -> Stored:
        rule = self.rule
        about = {name: getattr(rule, name) for name in ("name", "dims", "params", "constructor", "arguments", "tables")}
        about["converges_to"] = rule.converges_to if isinstance(rule.converges_to, str) else None
        arrays: dict[str, object] = {"q0": self.q0, "features": rule.features}
        if self.q0_by_run:
            arrays |= {"q0_runs": self.q0_by_run.runs, "q0_by_run": self.q0_by_run.tables}
        return Stored({"rule": about}, arrays)

    @staticmethod
    def restored(stored: Stored, source: Source, params: Parameters) -> "Learner":
        about, arrays = stored.settings["rule"], stored.arrays
        if about["constructor"] is None:
            code, tables = stored.stand_ins["rule"], about.get("tables", 1)
            declared = {name: about[name] for name in ("dims", "name", "converges_to", "params")}
            table_of = code if tables > 1 else None
            rule = Rule(code, code, features=arrays.get("features"), tables=tables, table_of=table_of, **declared)
        else:
            constructor = {name: getattr(rules, name) for name in rules.__all__}[about["constructor"]]
            features = (
                {"features": arrays["features"]} if "features" in inspect.signature(constructor).parameters else {}
            )
            rule = constructor(**features, **about["arguments"])
        starts = Starts(pd.Index(arrays["q0_runs"]), arrays["q0_by_run"]) if "q0_runs" in arrays else None
        return Learner(rule, source, params, arrays["q0"], starts)


def rule_digest(rule: Rule) -> str:
    return digest(rule.name, rule.features, rule.constructor, sorted(rule.arguments.items()))


def require_starts(given: pd.Index, runs: Runs) -> NDArray[np.int64]:
    """The numbers of the runs, if each has a q0."""
    numbers = runs[: len(given) + 1].labels
    if len(missing := numbers[~np.isin(numbers, given)]):
        raise ValueError(
            f"q0 has a table for each of some runs, and none for run {some(missing)}. Simulate with a q0 for every run."
        )
    return numbers
