"""Arguments that must be whole numbers, or may be lists."""

from collections.abc import Iterable

from .messages import Option


def whole(value: object, name: str, *, least: int, most: int) -> int:
    number = value.item() if getattr(value, "shape", None) == () else value  # type: ignore[attr-defined]
    if isinstance(number, float) and number.is_integer():
        number = int(number)
    if isinstance(number, bool) or not isinstance(number, int) or not least <= number <= most:
        raise ValueError(Option(name) + f" is {number!r}. Give a whole number from {least:,} to {most:,}.")
    return number


def is_list(values: object) -> bool:
    return isinstance(values, Iterable) and not isinstance(values, str) and getattr(values, "ndim", 1) > 0
