"""The commands that judge and choose policies from a log."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import jaxq

from ..common.writing import atomic_path
from . import destinations, inputs, outputs
from .inputs import (
    Json,
    LogFile,
    LogGamma,
    Reading,
)
from .interrupts import orderly_interrupt

if TYPE_CHECKING:
    from ..inference.decisions.evaluation import Evaluation
    from ..inference.decisions.recommendation import Recommendation

Level = Annotated[float, Option(help="The chance that an interval covers.")]
Start = Annotated[str | None, Option(help="The state to take values from. Default: the log's own starts.")]


@inputs.with_reading(inputs.OF_A_LOG)
def evaluate(
    log: LogFile,
    gamma: LogGamma,
    policy: Annotated[
        list[str] | None,
        Option(help="STATE=ACTION, repeated for more states, or one ACTION for all. Elsewhere it acts as logged."),
    ] = None,
    level: Level = 0.95,
    start: Start = None,
    *,
    reading: Reading,
    as_json: Json = False,
) -> None:
    """Estimate the value of a policy from a log, or of the logged policy, with an interval."""
    rows = inputs.log(log, **reading)
    found = jaxq.evaluate(rows, policy_of(policy, rows), gamma, level, start=label(start, rows.states))
    return outputs.print_json(fields(found)) if as_json else print(f"{rows}\n{found}")


@inputs.with_reading(inputs.OF_A_LOG)
def recommend(
    log: LogFile,
    gamma: LogGamma,
    level: Level = 0.95,
    start: Start = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Store the decision table as .csv.")] = None,
    plot: Annotated[Path | None, Option(help="Draw the decision table in a .png, .pdf or .svg.")] = None,
    *,
    reading: Reading,
    as_json: Json = False,
) -> None:
    """Print a decision table from a log: what to do in each state, how much better that is, and how sure."""
    destinations.check_files(log, output, (".csv",))
    destinations.check_files(log, plot, (".png", ".pdf", ".svg"))
    rows = inputs.log(log, **reading)
    found = jaxq.recommend(rows, gamma, level, start=label(start, rows.states))
    if output is not None:
        with orderly_interrupt():
            found.to_csv(output)
    if plot is not None:
        draw(found, plot)
    if as_json:
        values = {name: fields(getattr(found, name)) for name in ("value", "logged", "gain")}
        outputs.print_json({"gain_shown": found.gain_shown, **values, "table": found.table.to_dict("records")})
    else:
        print(f"{rows}\n{found.to_string(outputs.MOST_ROWS)}")


def label(word: str | None, labels: Any) -> Any:
    from ..io.labels import as_read  # it loads pandas, which --help should not wait for

    return as_read(word, labels)


def policy_of(words: list[str] | None, rows: "jaxq.Log") -> Any:
    if not words:
        return None
    if len(words) == 1 and ("=" not in words[0] or words[0] in rows.actions):
        return label(words[0], rows.actions)
    policy = {}
    for word in words:
        state, equals, action = word.rpartition("=")
        if not equals or (state := label(state, rows.states)) in policy:
            raise ValueError(f"--policy is {word!r}. Give STATE=ACTION once for each state, or one ACTION for all.")
        policy[state] = label(action, rows.actions)
    return policy


def fields(found: "Evaluation") -> dict[str, Any]:
    return asdict(found) | {"reliable": found.reliable}


def draw(found: "Recommendation", path: Path) -> None:
    from matplotlib.figure import Figure  # only here, since it is slow to load

    figure = Figure(layout="constrained")
    jaxq.plots.decisions(found, figure.subplots())
    with orderly_interrupt(), atomic_path(path) as temporary:
        figure.savefig(temporary, dpi=200)
