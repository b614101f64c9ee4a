"""A learner is a rule's state: its estimate, or a tuple that starts with it. Engines and files hold it *packed*.

Packing leaves only plain arrays. A JAX key becomes its numbers. What is not a number at all, such as the activation
function of an Equinox module, stays out of the arrays. The user's own functions see the state as they made it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Number
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import PyTreeDef
from jax.typing import ArrayLike
from jaxtyping import PyTree

from .tracing import Traced

RuleState: TypeAlias = PyTree


def estimate_of(learner: RuleState) -> PyTree:
    return learner[0] if isinstance(learner, tuple) else learner


def masked(learner: RuleState, mask: ArrayLike | None) -> RuleState:
    """The learner, with −inf in its estimate where `mask` is false. NumPy arrays stay NumPy arrays."""
    if mask is None:
        return learner
    (estimate, *others), structure = jax.tree.flatten(learner)
    arrays = np if isinstance(estimate, np.ndarray) and isinstance(mask, np.ndarray) else jnp
    return jax.tree.unflatten(structure, [arrays.where(mask, estimate, -np.inf), *others])


def described(tree: PyTree) -> PyTree:
    """With each array as text, such as "float64[3, 2]", for messages and for comparing types."""
    return jax.tree.map(lambda leaf: f"{getattr(leaf, 'dtype', type(leaf).__name__)}{list(np.shape(leaf))}", tree)


class KeyKind(NamedTuple):
    generator: object


class Fixed(NamedTuple):
    value: object


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Rest:
    """The leaves that follow the estimate, and how to make the whole state of them."""

    arrays: tuple[Array | None, ...]
    kinds: tuple[KeyKind | Fixed | None, ...] = field(metadata={"static": True})
    structure: PyTreeDef = field(metadata={"static": True})


def kind_of(leaf: object) -> KeyKind | Fixed | None:
    if not isinstance(leaf, Array | np.ndarray | np.generic | Number):
        return Fixed(leaf)
    is_key = isinstance(leaf, Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    return KeyKind(jax.random.key_impl(leaf)) if is_key else None  # type: ignore[arg-type]


def packed(learner: RuleState) -> RuleState:
    """The state as plain arrays. One that holds nothing else stays as it is."""
    leaves, structure = jax.tree.flatten(learner)
    kinds = tuple(map(kind_of, leaves[1:]))
    if not (isinstance(learner, tuple) and any(kinds)):
        return learner
    arrays = (
        None if isinstance(kind, Fixed) else jax.random.key_data(leaf) if kind else leaf
        for leaf, kind in zip(leaves[1:], kinds, strict=True)
    )
    return leaves[0], Rest(tuple(arrays), kinds, structure)


def unpacked(learner: RuleState) -> RuleState:
    if not (isinstance(learner, tuple) and isinstance(rest := learner[-1], Rest)):
        return learner
    leaves = (
        kind.value if isinstance(kind, Fixed) else jax.random.wrap_key_data(x, impl=kind.generator) if kind else x  # type: ignore[arg-type]
        for x, kind in zip(rest.arrays, rest.kinds, strict=True)
    )
    return jax.tree.unflatten(rest.structure, [learner[0], *leaves])


@dataclass(frozen=True, repr=False)
class OnPacked:
    """A user's function, where its first argument or its result may be a packed state."""

    function: Callable[..., PyTree]

    def __call__(self, first: PyTree, *others: PyTree) -> PyTree:
        return packed(self.function(unpacked(first), *others))

    def __repr__(self) -> str:
        return repr(self.function)


def on_packed(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """The function, made to take a packed state. One that is traced does so already."""
    return function if isinstance(function, Traced) else OnPacked(function)
