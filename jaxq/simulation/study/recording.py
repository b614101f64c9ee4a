"""The part of a study that says what is recorded: `record`, `test_function` and `target`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import Array
from jaxtyping import PyTree
from numpy.typing import NDArray

from ...common.digests import digest
from ...common.jax_settings import in_float64
from ...core.packing import described
from ...core.part import Arguments, Code, Part, Stored
from ...core.recorder import Recorder, Request, labels_of
from ...core.traced import Traced
from ...core.transition import Extras
from ...recorders import make_recorders, split_record
from ...recorders.function_sums import OwnFunctionSum, SupErrorSum
from ...recorders.own import OwnRecorder
from .learner import Learner

SUP_ERROR = "sup_error"
PROBED_CHANGES = 16


@dataclass(frozen=True, eq=False)
class Recording(Part):
    learner: Learner
    names: tuple[str, ...]  # of built-in recorders
    own: tuple[OwnRecorder, ...]
    test_function: str | Callable[[Array], Array] | None
    target: NDArray[np.float64] | None = None  # of SUP_ERROR, along the swept parameters and the estimate's dimensions
    is_limit: bool = False  # whether jaxq worked the target out

    @staticmethod
    def given(record: object, test_function: object, learner: Learner) -> "Recording":
        """With the user's own functions traced, so that they stay as they are now."""
        names, own = split_record(record)
        if callable(test_function):
            test_function = traced_test(test_function, learner.q0)
        elif test_function is not None and str(test_function) != SUP_ERROR:
            raise ValueError(
                f'test_function is {test_function!r}. Give "{SUP_ERROR}", or a JAX function of the estimate.'
            )
        change = own and learner.step.example_change(learner.first_state)
        checked = tuple(labelled(OwnRecorder.checked(one, change, traced=True), learner) for one in own)  # type: ignore[arg-type]
        return Recording(learner, names, checked, test_function)  # type: ignore[arg-type]

    @property
    def extras(self) -> Extras:
        """Those of a transition that the user's own recorders read."""
        return tuple(name for recorder in self.own for name in recorder.extras)

    @in_float64()
    def recorders(self, request: Request) -> tuple[Recorder, ...]:
        learner = self.learner
        made = make_recorders(request._replace(names=self.names), (), learner.step, learner.first_state, traced=True)
        found = [*(labelled(one, learner) if isinstance(one, OwnRecorder) else one for one in made), *self.own]
        if callable(self.test_function):
            found.append(OwnFunctionSum(self.test_function))
        elif self.target is not None:
            found.append(SupErrorSum(np.where(learner.learned, self.target, np.nan).reshape(-1, *learner.shape)))
        return tuple(found)

    def arguments(self, changes: Arguments) -> Arguments:
        still_used = "target" not in changes and changes.get("test_function", SUP_ERROR) == SUP_ERROR
        is_given = self.target is not None and not self.is_limit
        target = self.given_target(self.learner.keeps_shape(changes)) if is_given and still_used else None
        return {"record": [*self.names, *self.own], "test_function": self.test_function, "target": target}

    def given_target(self, same_shape: bool) -> xr.DataArray | float:
        """The target as it was given: without the swept parameters that it does not depend on."""
        assert self.target is not None
        learner, swept = self.learner, self.learner.params.swept
        if not same_shape:
            if len(values := np.unique(self.target[..., learner.learned])) == 1:
                return float(values[0])
            raise ValueError(
                "This result was given a target that does not fit the new rule's estimate. Give another target=, or "
                "target=None for the new rule's limit."
            )
        target = xr.DataArray(self.target, {name: list(values) for name, values in swept.items()} | learner.coords)
        alike = [name for name in swept if target.equals(target.isel({name: 0}, drop=True).broadcast_like(target))]
        return target.isel(dict.fromkeys(alike, 0), drop=True)

    @property
    def test_name(self) -> str | None:
        return "own" if callable(self.test_function) else self.test_function

    def identity(self, steps: int) -> dict[str, str]:
        """The last bits of a limit depend on the machine, so a checkpoint compares that by its values."""
        return {
            "record": str(self.names),
            "state_functions": str([recorder.name for recorder in self.own]),
            "test_function": str(self.test_name),
            "target": digest(None if self.is_limit else self.target),
        }

    def code(self, steps: int) -> dict[str, Code]:
        tests = [self.test_function] if callable(self.test_function) else []
        functions = [function for recorder in self.own for function in recorder.functions]
        return {
            "test_function": Code(self.test_name, tests, lambda: self.learner.tried(*tests)[1]),
            "record": Code((self.names, [recorder.name for recorder in self.own]), functions, self.sampled_records),
        }

    @in_float64()
    def sampled_records(self) -> NDArray[np.float64]:
        """What the user's own recorders read of a fixed state, after some made-up changes."""
        state, change = self.learner.tried()[0], self.learner.step.example_change(self.learner.first_state)

        def sampled(recorder: OwnRecorder) -> Array:
            def update(number: Array, memory: PyTree) -> PyTree:
                return recorder.update(memory, jax.tree.map(lambda shape: made_up(shape, number), change))

            memory = recorder.memory and jax.lax.fori_loop(0, PROBED_CHANGES, update, recorder.init(state))
            return jnp.ravel(recorder.read(memory, state, np.float64(PROBED_CHANGES)))

        return np.concatenate(list(map(sampled, self.own)))

    def stored(self) -> Stored:
        own = {recorder.name: labels_of(recorder, self.learner.rule.dims) for recorder in self.own}
        return Stored(
            {"record": self.names, "state_functions": own, "test_function": self.test_name}, {"target": self.target}
        )

    @staticmethod
    def restored(stored: Stored, learner: Learner) -> "Recording":
        settings, code = stored.settings, stored.stand_ins
        own = tuple(
            OwnRecorder(name, tuple(dims), (code["record"],)) for name, dims in settings["state_functions"].items()
        )
        test = code["test_function"] if settings["test_function"] == "own" else settings["test_function"]
        target, is_limit = stored.arrays.get("target"), "target" in settings["defaulted"]
        return Recording(learner, tuple(settings["record"]), own, test, target, is_limit)


def made_up(shape: jax.ShapeDtypeStruct, number: Array) -> Array:
    if jax.dtypes.issubdtype(shape.dtype, jax.dtypes.prng_key):
        return jnp.broadcast_to(jax.random.key(number, impl="threefry2x32"), shape.shape)
    return jnp.abs(jnp.sin(number + 1 + np.arange(shape.size))).reshape(shape.shape).astype(shape.dtype)


def traced_test(function: Callable[..., object], estimate: NDArray[np.float64]) -> Traced:
    traced = Traced.of(function, estimate)
    try:
        shape = np.shape(traced.result)
    except TypeError as error:
        raise ValueError(f"JAX cannot trace test_function. Write it with jax.numpy. {error}") from error
    if shape:
        raise ValueError(f"test_function gives an array of shape {shape}. It must give one number.")
    return traced


def labelled(recorder: OwnRecorder, learner: Learner) -> OwnRecorder:
    """The recorder with a label for each axis of its record. Refuses a record that is not one array of numbers."""
    name, read, estimate_dims = recorder.name, recorder.functions[0], learner.rule.dims
    assert isinstance(read, Traced)
    try:
        result = read.result
    except TypeError as error:
        raise ValueError(
            f"JAX cannot trace the record {name} on the learner's state, {described(learner.first_state)}. "
            f"Write it with jax.numpy. {error}"
        ) from error
    if not isinstance(result, jax.ShapeDtypeStruct) or np.dtype(result.dtype).kind not in "biuf":
        raise ValueError(f"The record {name} gives {described(result)}. It must give one array of real numbers.")
    shape = result.shape
    if (steps := recorder.own_steps) is not None:
        shape = recorder.combine(np.full((len(steps), *shape), np.nan)).shape
    if recorder.dims is None:
        dims = estimate_dims if shape == learner.shape else tuple(f"{name}_{i}" for i in range(len(shape)))
        recorder = replace(recorder, dims=dims)
    labels = labels_of(recorder, estimate_dims)
    known = {dim: len(values) for dim, values in (learner.source.labels | learner.coords).items()}
    if (
        len(set(labels) - {"run", "statistic", "stepsize", "step", name}) != len(shape)
        or len(labels) != len(shape)
        or any(known.get(label, size) != size for label, size in zip(labels, shape, strict=False))
    ):
        raise ValueError(
            f"The record {name} gives shape {shape}, which does not fit the dims {labels}. Name each of its "
            f"axes once. The sizes here are {known}."
        )
    return recorder
