"""The source for synchronous sampling: at each step, every entry of a table gets an outcome of its own."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NoReturn, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Key
from numpy.typing import ArrayLike, NDArray

from ..common.messages import Message, Option
from ..core.behaviour import Agent, draw_action
from ..core.form import table_dims
from ..core.indexing import take
from ..core.outcome_tables import OutcomeTables
from ..core.philox import Clock, Stream, step_key
from ..core.rows import RowsInOrder
from ..core.rule import Rule
from ..core.sampler import Bounds
from ..core.transition import Extras, Transition
from ..problems.mdp import TABLE
from ..theory.visits import Visits, swept_entries
from .finite import Outcomes, entries_among
from .model import Model, ModelSampler


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SweepSampler(ModelSampler):
    tables: OutcomeTables  # one for each entry, whose rows are those of `outcomes`
    entries: NDArray[np.int32]  # their places in the flattened table, which leave out unavailable actions
    size: int = field(metadata={"static": True})  # of the whole table

    @property
    def batch(self) -> int:
        return len(self.entries)

    def observe(
        self, row: Array, clock: Clock, *, walker: None, agent: Agent, extras: Extras
    ) -> tuple[Transition, None]:
        return self.sweep(step_key(clock, Stream.RULE), step_key(clock, Stream.RULE_IN_SWEEP), extras), None

    def sweep(self, key: Key[Array, ""], rule_key: Key[Array, ""], extras: Extras = ()) -> Transition:
        """A transition for each entry, along a first axis. `key` draws them, and `rule_key` is split among them."""
        bits = jax.random.bits(key, (self.size,), jnp.uint32)
        if self.batch < self.size:
            bits = take(bits, self.entries)
        rows = self.tables.draw_row(jnp.arange(self.batch), bits)
        noisy = self.outcomes.reward_sd is not None
        normals = jax.random.normal(jax.random.fold_in(key, 1), rows.shape) if noisy else None
        t = self.in_order(jax.vmap(self.outcomes.transition)(rows, jax.random.split(rule_key, len(rows)), normals))
        if "next_action" in extras:
            assert self.behaviour is not None
            bits = jax.random.bits(jax.random.fold_in(key, 2), rows.shape, jnp.uint32)
            t = replace(
                t, next_action=jax.vmap(draw_action)(take(self.behaviour, t.next_state), bits).astype(jnp.int32)
            )
        return replace(t, ended=take(self.outcomes.terminated, rows)) if "ended" in extras else t

    def in_order(self, batch: Transition) -> Transition:
        """The same batch, with pairs that do not depend on the draws, so that compiled code need not wait for those."""
        if self.batch < self.outcomes.available.size:
            return batch
        pair, width = jnp.arange(self.size, dtype=jnp.int32), np.int32(self.sizes["action"])
        return replace(batch, state=lax.div(pair, width), action=lax.rem(pair, width))

    def for_rule(self, rule: Rule) -> Self:
        sampler = super().for_rule(rule)
        if rule.sequential:
            raise ValueError(
                Message(
                    "{} learns from one transition after another. Use {}.", rule.name, Option("sampling", "trajectory")
                )
            )
        if not (swept := table_dims(rule.dims)):
            raise ValueError(
                f"Synchronous sampling is for tables, and the estimate of {rule.name} lies along {rule.dims}. "
                + Message("Use {}.", Option("sampling", "trajectory"))
            )
        if self.size != np.prod(rule.form.shape[: len(swept)]):
            raise ValueError(f"This source sweeps another table than that of {rule.name}. Pass rule= to jaxq.sampler.")
        return sampler

    def require_episodes(self) -> NoReturn:
        raise ValueError(
            "Synchronous sampling follows no trajectory, so it has no episodes. "
            + Message("Use {}.", Option("sampling", "trajectory"))
        )

    def bounds(self) -> list[Bounds]:
        return [*super().bounds(), *self.tables.bounds(), Bounds(self.entries, 0, self.size - 1)]


class Sweep(Model):
    """In a table of state values, each state draws its action from the behaviour policy."""

    sampling = "synchronous"
    why_not_fixed_chain = "samples synchronously"

    @property
    def sweeps_pairs(self) -> bool:
        return table_dims(self.dims) == TABLE

    @cached_property
    def sampler(self) -> SweepSampler:
        mdp = self.mdp
        alias, swept = (self.by_pair, mdp.available) if self.sweeps_pairs else (self.by_state, np.ones(mdp.n_states))
        tables, items = OutcomeTables.of(alias, np.ones(len(alias.cursor), bool))
        return SweepSampler(
            rows=RowsInOrder(),
            outcomes=Outcomes.of(mdp, items),
            behaviour=self.policy,
            live=~mdp.terminal,
            tables=tables,
            entries=np.flatnonzero(swept).astype(np.int32),
            size=swept.size,
        )

    @property
    def learned(self) -> NDArray[np.bool_]:
        return entries_among(self.live, self.dims)

    @property
    def draws(self) -> object:
        return super().draws, self.sweeps_pairs

    def cautions(self) -> list[str]:
        return []

    def long_run(self, rule: Rule, exponent: float) -> Visits:
        return Visits(self.mdp, self.policy, swept=swept_entries(self.mdp, rule.dims), exponent=exponent)

    def trajectory(self, seed: int, run: int, steps: int) -> NoReturn:
        raise ValueError("Synchronous sampling follows no trajectory. Simulate without it to get one.")

    def visits(self, seed: int, runs: NDArray[np.uint32], steps: int) -> Iterable[ArrayLike]:
        if not self.sweeps_pairs:
            raise ValueError(
                "A synchronous sweep over states visits each at every step, and does not count their actions."
            )
        return [self.live * steps] * len(runs)
