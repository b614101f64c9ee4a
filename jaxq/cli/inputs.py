"""From words on the command line to problems, logs and stepsizes."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import jaxq

BUILT_IN = ("gridworld_1x3", "gridworld_4x4", "frozen_lake", "frozen_lake_8x8", "random_mdp")
SCHEDULES = ("polynomial", "by_visits", "rescaled_linear")

Problem = Annotated[str, Argument(help=f"{', '.join(BUILT_IN)}, a Gymnasium id, or a CSV, Parquet or npz file.")]
LogFile = Annotated[Path, Argument(help="A CSV or Parquet file of transitions.")]
Gamma = Annotated[float | None, Option(help="The discount. Built-in problems have their own.")]
LogGamma = Annotated[float, Option(help="The discount.")]
Columns = Annotated[list[str] | None, Option("--column", help="ROLE=NAME of a column, or of an array in an npz file.")]
Terminal = Annotated[list[str] | None, Option(help="A state of a file's problem that ends episodes. Repeat for more.")]
ActionAxis = Annotated[
    int | None, Option(help="In an npz file: 1 for P[state, action, next], 0 for P[action, state, next].")
]
Decimal = Annotated[str | None, Option(help="The decimal mark of a CSV file, where the numbers leave it open.")]
Encoding = Annotated[str, Option(help="The encoding of a CSV file.")]
Stepsizes = Annotated[
    list[str] | None,
    Option(
        "--stepsize", "--stepsizes", "-a", help="Such as 0.1,0.2 or polynomial:0.75 or by_visits:1. Default: 0.1,0.2."
    ),
]
BurnIn = Annotated[int | None, Option(help="The first iterate of the tail average. Default: half the steps.")]
Engine = Annotated[str, Option(help="auto, scan or fused.")]
Checkpoint = Annotated[Path | None, Option(help="Save here as it goes. The same command again carries on.")]
Output = Annotated[
    Path | None, Option("--output", "-o", help="Store the result: .nc for all of it, .csv for a tidy table.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def column_names(columns: list[str] | None) -> dict[str, str]:
    for column in columns or ():
        if "=" not in column:
            raise ValueError(f"--column is {column!r}. Give ROLE=NAME, such as reward=Profit.")
    return dict(column.split("=", 1) for column in columns or ())


def problem(
    name: str, gamma: float | None, columns: list[str] | None, terminal: list[str] | None, **options: Any
) -> "jaxq.MDP":
    plain = name.lower().replace("-", "_")
    if plain in BUILT_IN:
        discount: dict[str, Any] = {} if gamma is None else {"gamma": gamma}
        return (
            jaxq.envs.frozen_lake("8x8", **discount) if plain.endswith("8x8") else getattr(jaxq.envs, plain)(**discount)
        )
    if Path(name).suffix or Path(name).exists():
        ends = [int(state) if re.fullmatch(r"0|-?[1-9]\d*", state) else state for state in terminal or ()]
        return jaxq.read_mdp(name, gamma, column_names(columns), terminal=ends or None, **options)
    if "-v" not in name or ":" in name:
        raise ValueError(f"{name} is not a file, a Gymnasium id such as Taxi-v4, or one of {', '.join(BUILT_IN)}.")
    if gamma is None:
        raise ValueError(f"{name} does not hold a discount. Give one, such as --gamma 0.99.")
    return jaxq.envs.from_gymnasium(name, gamma)


def stepsizes(words: list[str] | None) -> list[Any]:
    return [stepsize(word.strip()) for word in ",".join(words or ["0.1,0.2"]).split(",")]


def stepsize(word: str) -> Any:
    kind, *numbers = word.split(":")
    try:
        if kind not in SCHEDULES:
            return float(word)
        return getattr(jaxq.stepsizes, kind)(*map(float, numbers))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{word!r} is not a stepsize. Give a number, polynomial:EXPONENT[:SCALE[:OFFSET]], "
            "by_visits[:EXPONENT] or rescaled_linear:GAMMA."
        ) from error
