"""The part of a study that holds a behaviour which explores. It tries the behaviour before the run."""

import copy
import math
import operator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import PyTree
from numpy.typing import NDArray

from ... import behaviours
from ...common.jax_settings import in_float64, on_the_host
from ...common.messages import in_python
from ...core.behaviour import Agent, Behaviour, Situation, as_given
from ...core.indexing import take
from ...core.packing import RuleState
from ...core.params import restored_params, traced_params
from ...core.part import Arguments, Code, Part, Stored
from ...core.tracing import Traced, explained_tracer_errors
from ...problems import checks
from ...sources.source import KNUTH
from ...stepsizes.laws import PowerLaw
from .fingerprints import StandIn
from .learner import PROBES, Learner

PROBED_STATES, PROBED_VARIANTS = 256, 64


@dataclass(frozen=True, eq=False)
class Explorer(Part):
    behaviour: Behaviour
    learner: Learner
    steps: int  # of the study, since a schedule may leave its range by the end
    took_every_action: bool | None = None  # what a file says in place of the code

    @staticmethod
    def given(behaviour: Behaviour, learner: Learner, steps: int) -> "Explorer":
        """With its draws traced, so that they stay as they are now."""
        explorer = Explorer(copy.copy(behaviour), learner, steps)
        here = jax.eval_shape(explorer.situation, learner.source.sampler.example().state, explorer.agents[0])  # type: ignore[union-attr]
        draw = Traced.of(behaviour.draw, here, np.uint32(0), *explorer.variants[0])
        checks.set_fields(explorer.behaviour, draw=draw, params=traced_params(behaviour))
        return explorer.over(steps)

    def over(self, steps: int) -> "Explorer":
        """For a study of this length. It is tried at the start, and on other values as they might be at the end."""
        explorer, behaviour = replace(self, steps=steps), self.behaviour
        if behaviour.constructor and behaviour.params:  # valid by construction, which saves compiling the trial
            return explorer
        schedules = [f"The schedule of {name} must stay {allowed}" for name, allowed in behaviour.ranges.items()]
        hint = schedules[0] if schedules else "Each must lie between 0 and 1. An unavailable action has the value −inf"
        for agent, (found, available) in zip(explorer.agents, explorer.probabilities, strict=True):
            for wrong, cause in (
                (~(found >= 0).all(-1), hint),
                (((found > 0) & ~available).any(-1), "An unavailable action must have probability 0"),
                (np.abs(found.sum(-1) - 1) > checks.SUM_TOLERANCE, "They must sum to 1"),
            ):
                if wrong.any():
                    variant, place = np.argwhere(wrong)[0]
                    state = self.learner.source.state_name(jax.tree.map(operator.itemgetter(place), self.states))
                    values = zip(behaviour.defaults, self.variants[variant], strict=True)
                    raise ValueError(
                        f"The behaviour ({behaviour.name}{''.join(f', {name} = {value:g}' for name, value in values)}) "
                        f"gives the probabilities {found[variant, place].round(6)} at {state} "
                        f"and step {int(agent.step):,}. {cause}."
                    )
        return explorer

    def takes_every_action(self) -> bool:
        """Whether it gives every available action a chance, at the start of a run and at its end."""
        if self.took_every_action is not None:
            return self.took_every_action
        if self.behaviour.constructor:  # an ε or a temperature, as a number or as a power of the count
            return bool((self.learner.params.of(self.behaviour) > 0).all() and (self.variants > 0).all())
        if isinstance(self.behaviour.probabilities, StandIn):
            raise ValueError(
                "A file does not hold the code of a behaviour. "
                + in_python("Call jaxq.limit(result, behaviour=…) first.")
            )
        return all((found[available] > 0).all() for found, available in self.probabilities)

    def situation(self, state: PyTree, agent: Agent) -> Situation:
        return self.learner.source.sampler.for_rule(self.learner.rule).situation(state, agent)

    @cached_property
    def states(self) -> PyTree:
        """Those that it is tried in, along a first axis."""
        return jax.tree.map(lambda every: evenly(every, PROBED_STATES), self.learner.source.probed_states)

    @cached_property
    @in_float64()
    @on_the_host()
    def variants(self) -> NDArray[np.float64]:
        """The values of its parameters that it is tried with. Any schedules take their first and their last."""
        params = self.learner.params
        every, scheduled = params.of(self.behaviour), params.scheduled(self.behaviour)
        distinct = evenly(np.unique(every, axis=0), PROBED_VARIANTS) if every.size else np.zeros((1, 0))
        last = np.array(
            [scheduled[name](self.steps) if name in scheduled else np.nan for name in self.behaviour.defaults]
        )
        return np.concatenate([distinct, np.where(np.isnan(last), distinct, last)]) if scheduled else distinct

    @property
    def available(self) -> NDArray[np.bool_] | None:
        """The pairs whose visits are counted, if any are."""
        mask = self.learner.source.sampler.mask(tuple(self.learner.source.labels))
        return None if mask is None else np.asarray(mask)

    def visited(self, times: ArrayLike) -> PyTree:
        return None if self.available is None else times * self.available

    def moved(self, change: Array) -> RuleState:
        """The first state, with this added to its estimate."""
        leaves, structure = jax.tree.flatten(self.learner.first_state)
        changes = jax.tree.leaves(self.learner.rule.form.estimate(change))
        return jax.tree.unflatten(structure, [*map(operator.add, leaves, changes), *leaves[len(changes) :]])

    @property
    def agents(self) -> list[Agent]:
        """One at the start of a run, and one as it might be at the end."""
        later = self.moved(np.random.default_rng(0).random(self.learner.shape))  # type: ignore[arg-type]
        visits = self.visited(np.float64(self.steps // (1 if self.available is None else self.available.sum())))
        last = self.steps - ("next_action" not in self.learner.extras)  # a next action belongs to the next step
        return [
            Agent(self.learner.first_state, self.visited(0.0), np.float64(0)),
            Agent(later, visits, np.float64(last)),
        ]  # type: ignore[arg-type]

    @cached_property
    def probabilities(self) -> list[tuple[NDArray[np.float64], NDArray[np.bool_]]]:
        """For each of the `agents`, those that it gives and the available actions, as (variant, state, action)."""
        behaviour = self.behaviour

        def at(agent: Agent, state: PyTree, values: Array) -> tuple[Array, Array]:
            here, params = self.situation(state, agent), dict(zip(behaviour.defaults, values, strict=True))
            found = jnp.asarray(behaviour.probabilities(as_given(here), **params), float)
            if found.shape != here.available.shape:
                raise ValueError(
                    f"The behaviour ({behaviour.name}) gives shape {found.shape}. It must give a probability for each "
                    f"of the {len(here.available)} actions."
                )
            return found, here.available

        probe = jax.jit(jax.vmap(jax.vmap(at, (None, 0, None)), (None, None, 0)))
        with in_float64(), explained_tracer_errors():
            return [jax.tree.map(np.asarray, probe(agent, self.states, self.variants)) for agent in self.agents]

    @in_float64()
    def sampled_actions(self) -> Array:
        """What it draws from fixed bits, at estimates and visits that differ from one probe to the next."""
        shape, params = self.learner.shape, self.learner.params.of(self.behaviour)[0]
        states = self.learner.source.probed_states

        def draw(number: Array) -> Array:
            state = self.moved(jnp.sin(number * np.arange(1, math.prod(shape) + 1)).reshape(shape))
            agent = Agent(state, self.visited(number % 7.0), 4.0 ** (number % 16))
            here = self.situation(jax.tree.map(lambda every: take(every, number % len(every)), states), agent)
            return self.behaviour.draw(here, (number * KNUTH).astype(jnp.uint32), *params)

        return jax.lax.map(draw, np.arange(PROBES))

    def summary(self) -> str:
        chosen = self.learner.params.chosen
        shown = {name: f"{value:g}" for name, value in self.behaviour.defaults.items()} | self.behaviour.schedules
        defaults = [f"{name} = {value}" for name, value in shown.items() if name not in chosen]
        return ", ".join([self.behaviour.name, *defaults])

    def arguments(self, changes: Arguments) -> Arguments:
        return {"behaviour": self.behaviour}

    def identity(self, steps: int) -> dict[str, str]:
        behaviour = self.behaviour
        about = behaviour.name, behaviour.defaults, behaviour.argument, [*self.learner.params.chosen]
        return {"exploration": str((*about, *behaviour.counts.items()))}

    def code(self, steps: int) -> dict[str, Code]:
        behaviour = self.behaviour
        outline = behaviour.constructor, behaviour.argument, behaviour.defaults, behaviour.counts
        functions = [behaviour.draw, *(schedule.function for schedule in behaviour.schedules.values())]
        return {"behaviour": Code(outline, [] if behaviour.constructor else functions, self.sampled_actions)}

    def stored(self) -> Stored:
        behaviour, argument = self.behaviour, self.behaviour.argument
        about = {name: getattr(behaviour, name) for name in ("name", "constructor")}
        about |= {"params": behaviour.defaults, "schedules": behaviour.counts}
        about["argument"] = asdict(argument) if isinstance(argument, PowerLaw) else argument
        with suppress(ValueError):  # not known, for a behaviour that came from a file without it
            about["takes_every_action"] = self.takes_every_action()
        return Stored({"explorer": about})

    @staticmethod
    def restored(stored: Stored, learner: Learner) -> "Explorer | None":
        if (about := stored.settings.get("explorer")) is None:
            return None
        if about["constructor"] is None:
            code = stored.stand_ins["behaviour"]
            params = restored_params(about["params"], about.get("schedules", {}), code)
            behaviour = Behaviour(code, name=about["name"], params=params)
            checks.set_fields(behaviour, draw=behaviour.probabilities)
        else:
            constructor, argument = (
                {name: getattr(behaviours, name) for name in behaviours.__all__}[about["constructor"]],
                about["argument"],
            )
            behaviour = constructor(PowerLaw(**argument) if isinstance(argument, dict) else argument)
        return Explorer(behaviour, learner, stored.settings["steps"], about.get("takes_every_action"))


def evenly(rows: PyTree, most: int) -> PyTree:
    return rows[np.unique(np.linspace(0, len(rows) - 1, most).astype(int))]
