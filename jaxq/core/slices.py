"""Bringing the start of every slice into range before XLA sees it.

JAX moves a slice that starts out of range to the nearest place where it fits. The XLA of JAX 0.10 merges a slice of a
slice into one and forgets to do that, so it reads other entries: https://github.com/openxla/xla/issues/49121
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, jaxprs_in_params

from .interpreting import as_usual, evaluate, trace

SLICES = "dynamic_slice", "dynamic_update_slice", "gather"  # XLA turns a gather of one window into a slice

T = TypeVar("T")


def with_slices_in_range(function: Callable[[], T]) -> T:
    """`function()`. Outside `jit` it is only called, since XLA then sees one operation at a time."""
    if not isinstance(jnp.arange(1), jax.core.Tracer):
        return function()
    program, result = trace(function)
    return jax.tree.unflatten(jax.tree.structure(result), evaluate(program, [], apply))


def apply(equation: JaxprEqn, inputs: list[Array]) -> list[Array]:
    name, params = equation.primitive.name, equation.params
    if name == "dynamic_slice":
        inputs = [inputs[0], *in_range(inputs[1:], jnp.shape(inputs[0]), params["slice_sizes"])]
    elif name == "dynamic_update_slice":
        inputs = [*inputs[:2], *in_range(inputs[2:], jnp.shape(inputs[0]), jnp.shape(inputs[1]))]
    elif name == "gather" and params["mode"] != lax.GatherScatterMode.FILL_OR_DROP and jnp.size(inputs[1]):
        axes = params["dimension_numbers"].start_index_map
        shape, window = ([lengths[axis] for axis in axes] for lengths in (jnp.shape(inputs[0]), params["slice_sizes"]))
        inputs = [inputs[0], jnp.stack(in_range(jnp.unstack(inputs[1], axis=-1), shape, window), axis=-1)]
    elif has_slices(equation):
        equation = equation.replace(params={key: rewritten(value) for key, value in params.items()})
    return as_usual(equation, inputs)


def in_range(starts: Sequence[Array], shape: Sequence[int], window: Sequence[int]) -> list[Array]:
    return [
        jnp.clip(start, 0, min(length - size, jnp.iinfo(jnp.result_type(start)).max))
        for start, length, size in zip(starts, shape, window, strict=True)
    ]


def has_slices(equation: JaxprEqn) -> bool:
    inner = (part for jaxpr in jaxprs_in_params(equation.params) for part in jaxpr.eqns)
    return equation.primitive.name in SLICES or any(map(has_slices, inner))


def rewritten(parameter: object) -> object:
    """An equation's parameter, with the slices brought into range if it is a loop's body, a branch or the like."""
    if isinstance(parameter, ClosedJaxpr):
        return jax.make_jaxpr(lambda *inputs: evaluate(parameter, inputs, apply))(*parameter.in_avals)
    if isinstance(parameter, Jaxpr):
        return rewritten(ClosedJaxpr(parameter, ())).jaxpr  # type: ignore[attr-defined]
    return tuple(map(rewritten, parameter)) if type(parameter) is tuple else parameter
