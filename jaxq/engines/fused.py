"""The fused engine on the CPU: the whole time loop in one FFI call. native/cpu_job.h describes its buffers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from ..studies.study import Study
from .engine import ESTIMATE, Carry, Engine

OUTCOME = np.dtype([("pair", np.uint32), ("next_row", np.uint32), ("reward", np.float64)])
XLA_ALIGNMENT = 64  # an array that lacks it is copied on its way to a CPU device, which is slow for a long log
NO_SLOTS = np.zeros((2, 4), np.uint32)


class Options(NamedTuple):
    actions: int
    pairs: int
    features: int
    restarts: bool
    replay: bool
    by_visits: bool
    tracks_error: bool


class Constants(NamedTuple):
    slots: Any
    starts: Any
    outcomes: Any
    gamma: Any
    phi: Any
    target: Any
    visit_law: Any


class State(NamedTuple):
    cursors: Any
    q: Any
    moment: Any
    visits: Any
    error_sum: Any


def call_in_place(target: str, arguments: Sequence[Any], state: Sequence[Array], **attributes: Any) -> Sequence[Array]:
    results = [jax.ShapeDtypeStruct(part.shape, part.dtype) for part in state]
    aliases = {len(arguments) + i: i for i in range(len(state))}
    return jax.ffi.ffi_call(target, results, input_output_aliases=aliases)(*arguments, *state, **attributes)


def advance(
    options: Options, averaging: bool, state: State, runs: Array, constants: Constants, clock: Array, rates: Array
) -> State:
    arguments = runs, clock, *constants, rates
    return State(*call_in_place("jaxq_learn", arguments, state, averaging=averaging, **options._asdict()))


class FusedEngine(Engine):
    name = "fused"
    kernel = staticmethod(advance)

    def __init__(self, study: Study, devices: Sequence[jax.Device]) -> None:
        super().__init__(study, devices)
        source, features = study.sampler, study.rule.features
        self.lanes = self.lanes_for(study)
        self.groups = -(-len(study.stepsizes) // self.lanes)
        self.layout = self.options = Options(
            actions=study.source.shape[1],
            pairs=study.available.size,
            features=0 if features is None else features.shape[2],
            restarts=source is not None and source.restarts,
            replay=source is None,
            by_visits=bool(study.stepsizes.by_visits.any()),
            tracks_error=study.target is not None,
        )
        # A table has one more row, of zeros, which terminated outcomes bootstrap from.
        self.padding = 0 if self.layout.features else self.layout.actions
        self.entries = study.q0.size + self.padding
        target = np.zeros(1) if study.target is None else np.append(study.target, np.full(self.padding, np.nan))
        constants = Constants(
            source.slots if source else NO_SLOTS,
            source.starts if source else NO_SLOTS,
            outcome_rows(study),
            np.float64(study.gamma),
            np.zeros(1) if features is None else feature_rows(features, study.available),
            target,
            self.pack_rates(study.stepsizes.visit_law),
        )
        self.constants = self.place(constants)
        self.bytes_per_run = (
            8 * self.groups * self.lanes * (2 * self.entries + self.layout.by_visits * self.layout.pairs)
        )
        searched = self.entries if self.layout.features or self.layout.tracks_error else 0
        self.cautious_rate = 1e9 / (20 + self.layout.actions * (1 + self.layout.features) + searched)

    @staticmethod
    def lanes_for(study: Study) -> int:
        return 8 if study.dtype == "float32" else len(study.stepsizes) if len(study.stepsizes) < 3 else 4

    def pack_rates(self, rates: NDArray[np.float64]) -> NDArray[np.float64]:
        spare = self.groups * self.lanes - rates.shape[1]
        return np.pad(rates, ((0, 0), (0, spare))).reshape(len(rates), self.groups, self.lanes)

    def in_lanes(self, values: NDArray[Any] | None, runs: int, entries: int, dtype: Any = np.float64) -> NDArray[Any]:
        """(run, stepsize, …) as (run, group, entry, lane), with zeros to fill it up."""
        packed = np.zeros((runs, self.groups, entries, self.lanes), dtype)
        if values is not None:
            for column in range(len(self.study.stepsizes)):
                flat = values[:, column % values.shape[1]].reshape(runs, -1)
                packed[:, column // self.lanes, : flat.shape[1], column % self.lanes] = flat
        return packed

    def from_lanes(self, packed: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
        columns = packed[:, :, : int(np.prod(shape))].swapaxes(2, 3).reshape(len(packed), -1, *shape)
        return columns[:, : len(self.study.stepsizes)]

    def pack(self, carry: Carry) -> State:
        source, position, runs = self.study.sampler, carry["position"], len(carry["position"])
        if source and not 0 <= position.min() <= position.max() < len(source.cursors):
            raise ValueError("The stored position of a run is not a state of this problem. Run the study again.")
        visits, test_sum = carry.get("visits"), carry.get("test_sum")
        return State(
            source.cursors[position] if source else np.zeros(runs, np.uint32),
            self.in_lanes(carry[ESTIMATE], runs, self.entries, self.study.dtype),
            self.in_lanes(carry.get("moment"), runs, self.entries),
            self.in_lanes(None, runs, 1) if visits is None else self.in_lanes(visits[:, None], runs, self.layout.pairs),
            self.in_lanes(None if test_sum is None else np.stack([0 * test_sum, test_sum], -1), runs, 2),
        )

    def unpack(self, state: State) -> Carry:
        study = self.study
        carry = {ESTIMATE: self.from_lanes(state.q, study.shape)}
        if study.sampler:
            carry["position"] = study.outcomes.state[state.cursors >> 5]
        if study.averages:
            carry["moment"] = self.from_lanes(state.moment, study.shape)
        if self.layout.by_visits:
            carry["visits"] = self.from_lanes(state.visits, study.source.shape)[:, 0]
        if self.layout.tracks_error:
            carry["test_sum"] = self.from_lanes(state.error_sum, (2,))[..., 1]
        return carry


def outcome_rows(study: Study) -> NDArray[np.uint32]:
    """The kernels trust these indices. They come from an MDP or a Log, which check and freeze theirs."""
    outcomes, n_actions = study.outcomes, study.source.shape[1]
    size = len(outcomes.state) * OUTCOME.itemsize
    room = np.empty(size + XLA_ALIGNMENT, np.uint8)
    rows = room[-room.ctypes.data % XLA_ALIGNMENT :][:size].view(OUTCOME)
    rows["pair"] = outcomes.state * n_actions + outcomes.action
    rows["next_row"] = np.where(outcomes.terminated, study.available.size, outcomes.next_state * n_actions)
    rows["reward"] = outcomes.reward
    return rows.view(np.uint32).reshape(-1, 4)


def feature_rows(features: NDArray[np.float64], available: NDArray[np.bool_]) -> NDArray[np.float64]:
    rows = np.concatenate([features, np.where(available, 0, -np.inf)[..., None]], axis=2)
    return np.pad(rows, ((0, 1), (0, 0), (0, 0))).ravel()
