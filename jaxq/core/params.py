"""A rule's own parameters: their defaults, and how they reach its functions."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jax import Array

from .transition import Transition

UPDATE_ARGUMENTS, LIMIT_ARGUMENTS = ("state", "transition", "alpha"), ("mdp", "behaviour")  # before any parameters

Update = Callable[..., Any]  # of (state, transition, alpha), and then any parameters


@dataclass(frozen=True)
class ByKeyword:
    """An update that names its parameters gets each under its name, whatever their order."""

    update: Update
    names: tuple[str, ...]

    def __call__(self, learner: Any, t: Transition, alpha: Array, *params: Array) -> Any:
        return self.update(learner, t, alpha, **dict(zip(self.names, params, strict=True)))


def named_by(function: Callable[..., Any], names: Iterable[str], *, after: Sequence[str]) -> tuple[str, ...]:
    """Those of the names that the function takes as keywords, once the arguments `after` are given by position."""
    signature = inspect.signature(function).parameters.values()
    parameters = [p for i, p in enumerate(signature) if i >= len(after) or p.kind is not p.POSITIONAL_OR_KEYWORD]
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    keywords = {p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    return tuple(name for name in names if takes_any or name in keywords)


def bound(function: Callable[..., Any], *arguments: str, keywords: Iterable[str] = ()) -> Mapping[str, Any] | None:
    """Which argument each name in the function's signature would get, or None if it cannot be called so."""
    try:
        return inspect.signature(function).bind(*arguments, **{name: name for name in keywords}).arguments
    except TypeError:
        return None


def require_arguments(name: str, names: tuple[str, ...], *, update: Update, limit: Any) -> None:
    """Refuse functions that cannot be given the parameters, or that would get one under another's name."""
    if names:
        named = named_by(update, names, after=UPDATE_ARGUMENTS)
        if named == names:
            fits = bound(update, *UPDATE_ARGUMENTS, keywords=names) is not None
        else:
            given = bound(update, *UPDATE_ARGUMENTS, *names)
            fits = given is not None and all(given.get(own) == own for own in named)
        if not fits:
            raise TypeError(
                f"The arguments of update do not fit the params of {name}. Write it as "
                f"update({', '.join(UPDATE_ARGUMENTS + names)})."
            )
    if callable(limit):
        named = named_by(limit, names, after=LIMIT_ARGUMENTS)
        if bound(limit, *LIMIT_ARGUMENTS, keywords=named) is None:
            raise TypeError(
                f"The arguments of converges_to do not fit {name}. Write it as "
                f"function({', '.join(LIMIT_ARGUMENTS + names)}). It may leave out any of the params."
            )


def checked_params(params: Any) -> dict[str, float]:
    if params is None:
        return {}
    if not isinstance(params, Mapping) or not all(isinstance(name, str) and name.isidentifier() for name in params):
        raise TypeError(f'params is {params!r}. Give a name and a default for each, such as {{"tau": 1.0}}.')
    for name, value in params.items():
        if np.ndim(value) or np.asarray(value).dtype.kind not in "biuf" or np.isnan(value):
            raise ValueError(
                f"The default of {name} is {value!r}. Give one number, and sweep it with simulate(params=)."
            )
    return {name: float(value) for name, value in params.items()}
