"""Wording that errors, warnings and summaries share."""

import contextlib
import inspect
import os
import shlex
import traceback
import warnings
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import Any, LiteralString, Self

import numpy as np

OWN_FILES = f"{Path(__file__).parents[1]}{os.sep}", contextlib.__file__  # the second holds our decorators


class Message(str):
    """Text that keeps its parts, so that the command line can spell each option as its flag.

    The parts fill the template's {}, and an error stands for its message. `+` keeps the parts, and an f-string loses
    them. The user's own text goes in a part or beside a `+`, and never in the template.

    >>> "a.csv has no discount. " + Message("Give {}, such as {}.", Option("gamma"), Option("gamma", 0.9))
    'a.csv has no discount. Give gamma, such as gamma=0.9.'
    """

    parts: list[str]

    def __new__(cls, template: LiteralString, *parts: str | Exception) -> Self:
        first, *rest = template.split("{}")
        pieces = [first, *(piece for pair in zip(map(message_of, parts), rest, strict=True) for piece in pair)]
        message = super().__new__(cls, "".join(pieces))
        message.parts = pieces
        return message

    def __add__(self, other: str) -> "Message":
        return Message("{}{}", self, other)

    def __radd__(self, other: str) -> "Message":
        return Message("{}{}", other, self)

    def __reduce__(self) -> tuple[Callable[..., str], tuple[type, str], dict[str, object]]:
        return str.__new__, (type(self), str(self)), vars(self)


class Option(Message):
    """An argument: `name` without a value, `name=` with the value `...`, and otherwise `name=value`."""

    name: str
    value: object

    def __new__(cls, name: str, value: object = None) -> Self:
        shown = "" if value is ... else f'"{value}"' if isinstance(value, str) else value
        option = super().__new__(cls, "{}", name if value is None else f"{name}={shown}")
        option.name, option.value = name, value
        return option


class Worded(Message):
    """Words that differ between Python and the command line, other than an option."""

    for_command_line: str

    def __new__(cls, for_python: str, for_command_line: str) -> Self:
        worded = super().__new__(cls, "{}", for_python)
        worded.for_command_line = for_command_line
        return worded


def in_python(sentence: str) -> Worded:
    """A remedy that no flag offers."""
    return Worded(sentence, f"In Python, {sentence[0].lower()}{sentence[1:]}")


def as_column(role: str, heading: str | None = "its name") -> Worded:
    """The option that gives a column this role, or with None leaves the role empty."""
    word = f"{role}={'NAME' if heading == 'its name' else heading or ''}"
    name = "None" if heading is None else f'"{heading}"'
    return Worded(f'columns={{"{role}": {name}}}', f"--column {shlex.quote(word)}")


def message_of(source: str | Exception) -> str:
    """As `str`, but a `Message` keeps its parts."""
    given = source.args[0] if isinstance(source, Exception) and len(source.args) == 1 else source
    return given if isinstance(given, Message) else str(source)


SIMULATE = Worded("jaxq.simulate", "jaxq simulate")


def counted(count: int | np.integer, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Iterable[Any], most: int = 5) -> str:
    """The first few names, for a message."""
    first = [str(name) for name in islice(names, most + 1)]
    return ", ".join(first[:most]) + (", …" if len(first) > most else "")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the line of the user's code that called jaxq, however deep the cause lies."""
    frames = [frame.f_code.co_filename for frame, _ in traceback.walk_stack(inspect.currentframe())]
    outermost = max(depth for depth, file in enumerate(frames) if file.startswith(OWN_FILES))
    warnings.warn(message, category, stacklevel=outermost + 2)
