"""Two things that XLA does by itself, which would change a step's numbers, and how a step is kept from them.

1. JAX moves a slice that starts out of range to the nearest place where it fits. The XLA of JAX 0.10 merges a slice of
   a slice into one and forgets to do that, so it reads other entries: https://github.com/openxla/xla/issues/49121
2. XLA may fuse a product with the sum after it. Whether it does depends on how it vectorises a loop, so a run's last
   bits would depend on how many runs go with it.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, jaxprs_in_params

from .tracing import as_usual, evaluate, trace

SLICES = "dynamic_slice", "dynamic_update_slice", "gather"  # XLA turns a gather of one window into a slice

T = TypeVar("T")


def with_slices_in_range(function: Callable[[], T]) -> T:
    """`function()`. Outside `jit` it is only called, since XLA then sees one operation at a time."""
    if not isinstance(jnp.arange(1), jax.core.Tracer):
        return function()
    program, result = trace(function)
    return jax.tree.unflatten(jax.tree.structure(result), evaluate(program, [], clamping))


def clamping(equation: JaxprEqn, inputs: list[Array]) -> list[Array]:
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
        return jax.make_jaxpr(lambda *inputs: evaluate(parameter, inputs, clamping))(*parameter.in_avals)
    if isinstance(parameter, Jaxpr):
        return rewritten(ClosedJaxpr(parameter, ())).jaxpr  # type: ignore[attr-defined]
    return tuple(map(rewritten, parameter)) if type(parameter) is tuple else parameter


def with_rounded_products(function: Callable[..., T], *arguments: object) -> T:
    """`function(*arguments)`, with every product rounded before it is used."""
    program, result = trace(function, *arguments)
    return jax.tree.unflatten(jax.tree.structure(result), evaluate(program, jax.tree.leaves(arguments), rounding))


def rounding(equation: JaxprEqn, inputs: list[Array]) -> list[Array]:
    name, params = equation.primitive.name, equation.params
    if name in ("jit", "custom_jvp_call"):
        return evaluate(params["jaxpr" if name == "jit" else "call_jaxpr"], inputs, rounding)
    results = as_usual(equation, inputs)
    if name in ("mul", "square", "integer_pow") and jnp.issubdtype(results[0].dtype, jnp.floating):
        return [jnp.where(jnp.isnan(results[0]), jnp.nan, results[0])]  # the same number, which no compiler can tell
    return results
