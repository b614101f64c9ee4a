"""From `record=` to recorders."""

from collections.abc import Iterable, Mapping
from typing import Any

from ..core.recorder import Recorder, Request
from . import NAMED
from .state_function import StateFunction


def split_record(record: Any) -> tuple[tuple[str, ...], tuple[StateFunction, ...]]:
    """The names of built-in records, and the user's own functions, from one of either or a list of both."""
    single = isinstance(record, str | Mapping) or not isinstance(record, Iterable)
    items = [] if record is None else [record] if single else list(record)
    names = [item for item in items if isinstance(item, str) and item in NAMED]
    mappings = [item for item in items if isinstance(item, Mapping)]
    if len(names) + len(mappings) < len(items):
        raise ValueError(
            f"record is {record!r}. Give one or more of {', '.join(NAMED)}, or {{name: function}} for a function of "
            "the learner's state."
        )
    functions = [state_function(name, given) for mapping in mappings for name, given in mapping.items()]
    if len({function.name for function in functions}) < len(functions):
        raise ValueError("record gives two functions the same name. Rename one.")
    return tuple(name for name in NAMED if name in names), tuple(functions)


def state_function(name: Any, given: Any) -> StateFunction:
    labels, function = given if isinstance(given, tuple) and len(given) == 2 else (None, given)
    if not callable(function):
        raise TypeError(f"record has {given!r} under {name!r}. Give a function of the state, or (dims, function).")
    if not (isinstance(name, str) and name.isidentifier()) or name[0] == "_" or name.endswith("_at") or name in NAMED:
        raise ValueError(f'A record cannot be called {name!r}. Give a new name of letters and digits, such as "gap".')
    labels = None if labels is None else (labels,) if isinstance(labels, str) else tuple(map(str, labels))
    return StateFunction(name, function, labels)


def named_recorders(request: Request) -> tuple[Recorder, ...]:
    return tuple(NAMED[name].of(request) for name in request.names)
