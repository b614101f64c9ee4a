"""Explaining, in the user's terms, why JAX cannot trace a function."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import jax
import numpy as np
from jax import errors

LIBRARIES = (Path(jax.__file__).parent, Path(__file__).parents[1])
NUMPY = Path(np.__file__).parent
SPELLINGS = {
    errors.TracerBoolConversionError: (
        "Write jnp.where(condition, a, b) for if, jnp.maximum and jnp.minimum for max and min, x.max() for max(x), "
        "and &, | and ~ for and, or and not."
    ),
    errors.TracerArrayConversionError: "Use jnp in place of NumPy, and jnp.asarray(table)[i] to index a NumPy array.",
    errors.TracerIntegerConversionError: "Write jnp.asarray(values)[i] to index a list, and lax.fori_loop for range.",
    errors.NonConcreteBooleanIndexError: "Write jnp.where(mask, x, 0), or x.sum(where=mask), for x[mask].",
    errors.ConcretizationTypeError: "Use jnp in place of math, and x.astype(float) in place of float(x) or int(x).",
}


class Untraceable(TypeError, ValueError):
    """A user's function asks Python for a value that only exists once the function runs."""


@contextmanager
def explained_tracer_errors() -> Iterator[None]:
    try:
        yield
    except tuple(SPELLINGS) as error:
        frames = list(traceback.extract_tb(error.__traceback__))
        frames = [frame for frame in frames if not any(map(Path(frame.filename).is_relative_to, LIBRARIES))] or frames
        # A function of NumPy's is named only if that is all that the user gave.
        culprit = [frames[0], *(frame for frame in frames if not Path(frame.filename).is_relative_to(NUMPY))][-1]
        spelling = next(words for kind, words in SPELLINGS.items() if isinstance(error, kind))
        raise Untraceable(
            f"The function {culprit.name} ({Path(culprit.filename).name}, line {culprit.lineno}) needs a value in "
            f"Python that JAX knows only as the run goes{f': `{culprit.line}`' if culprit.line else ''}. {spelling}"
        ) from error
