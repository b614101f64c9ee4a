"""Keeping XLA from fusing a product with the sum after it.

Whether it does so depends on how it vectorises a loop, so a run's last bits would depend on how many run with it.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import JaxprEqn

from ..core.interpreting import as_usual, evaluate, trace


def with_rounded_products(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`, with every product rounded before it is used."""
    program, result = trace(function, *arguments)
    return jax.tree.unflatten(jax.tree.structure(result), evaluate(program, jax.tree.leaves(arguments), apply))


def apply(equation: JaxprEqn, inputs: list[Any]) -> list[Any]:
    name, params = equation.primitive.name, equation.params
    if name in ("jit", "custom_jvp_call"):
        return evaluate(params.get("jaxpr", params.get("call_jaxpr")), inputs, apply)
    results = as_usual(equation, inputs)
    if name in ("mul", "square", "integer_pow") and jnp.issubdtype(results[0].dtype, jnp.floating):
        return [jnp.where(jnp.isnan(results[0]), jnp.nan, results[0])]  # the same number, which no compiler can tell
    return results
