"""The commands, each a thin layer over the library."""

import importlib
import importlib.util
import io
import os
import sys
import warnings
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import jaxq

from . import inputs, outputs
from .inputs import (
    ActionAxis,
    BurnIn,
    Checkpoint,
    Columns,
    Decimal,
    Encoding,
    Engine,
    Gamma,
    Json,
    LogFile,
    LogGamma,
    Output,
    Problem,
    Stepsizes,
    Terminal,
)

app = typer.Typer(
    help="The statistics of Q-learning.", add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
UTF8 = "utf-8-sig"
CURVE_POINTS = 40


@app.command()
def solve(
    problem: Problem,
    gamma: Gamma = None,
    columns: Columns = None,
    terminal: Terminal = None,
    action_axis: ActionAxis = None,
    decimal: Decimal = None,
    encoding: Encoding = UTF8,
    as_json: Json = False,
) -> None:
    """Print the optimal values and policy."""
    mdp = inputs.problem(problem, gamma, columns, terminal, action_axis=action_axis, decimal=decimal, encoding=encoding)
    exact = jaxq.solve(mdp)
    if as_json:
        tables = {name: getattr(exact, name).values.tolist() for name in ("q", "v", "policy")}
        outputs.print_json(
            {"gamma": mdp.gamma, "states": mdp.states.tolist(), "actions": mdp.actions.tolist()} | tables
        )
    else:
        print(mdp)
        outputs.print_table(exact.to_dataframe())


@app.command()
def describe(
    problem: Problem,
    gamma: Gamma = None,
    log: Annotated[bool, Option("--log", help="The file is a log: count its rows, breaks and rare pairs.")] = False,
    columns: Columns = None,
    terminal: Terminal = None,
    action_axis: ActionAxis = None,
    decimal: Decimal = None,
    encoding: Encoding = UTF8,
    as_json: Json = False,
) -> None:
    """Say whether the papers' assumptions hold, with ρ, the mixing time, gaps and ties."""
    if log:
        summary = jaxq.read_log(problem, inputs.column_names(columns), decimal=decimal, encoding=encoding).describe()
        return outputs.print_json(summary.to_dict()) if as_json else print(summary)
    mdp = inputs.problem(problem, gamma, columns, terminal, action_axis=action_axis, decimal=decimal, encoding=encoding)
    found = jaxq.theory.assumptions(mdp)
    sizes = {"name": mdp.name, "states": mdp.n_states, "actions": mdp.n_actions, "gamma": mdp.gamma}
    return outputs.print_json(sizes | found.to_dict()) if as_json else print(f"{mdp}\n{found}")


@app.command()
def simulate(
    problem: Problem,
    gamma: Gamma = None,
    stepsizes: Stepsizes = None,
    steps: Annotated[float, Option(help="Transitions in each run, such as 1e6.")] = 100_000,
    runs: int = 1,
    seed: int = 0,
    burn_in: BurnIn = None,
    q0: Annotated[float, Option("--q0", help="The first iterate.")] = 0,
    engine: Engine = "auto",
    checkpoint: Checkpoint = None,
    output: Output = None,
    columns: Columns = None,
    terminal: Terminal = None,
    action_axis: ActionAxis = None,
    decimal: Decimal = None,
    encoding: Encoding = UTF8,
    as_json: Json = False,
) -> None:
    """Run Q-learning on a problem."""
    outputs.check_output(output, ".nc", ".csv")
    mdp = inputs.problem(problem, gamma, columns, terminal, action_axis=action_axis, decimal=decimal, encoding=encoding)
    options: dict = {"burn_in": burn_in, "q0": q0, "engine": engine, "checkpoint": checkpoint}
    result = jaxq.simulate(mdp, inputs.stepsizes(stepsizes), steps, runs, seed, **options)  # type: ignore[arg-type]
    outputs.report(result, output, as_json)


@app.command()
def replay(
    log: LogFile,
    gamma: LogGamma,
    stepsizes: Stepsizes = None,
    burn_in: BurnIn = None,
    q0: Annotated[float, Option("--q0", help="The first iterate.")] = 0,
    engine: Engine = "auto",
    checkpoint: Checkpoint = None,
    output: Output = None,
    columns: Columns = None,
    decimal: Decimal = None,
    encoding: Encoding = UTF8,
    as_json: Json = False,
) -> None:
    """Run Q-learning over a log."""
    outputs.check_output(output, ".nc", ".csv")
    rows = jaxq.read_log(log, inputs.column_names(columns), decimal=decimal, encoding=encoding)
    result = jaxq.replay(
        rows, inputs.stepsizes(stepsizes), gamma, burn_in=burn_in, q0=q0, engine=engine, checkpoint=checkpoint
    )
    if not as_json:
        print(rows)
    outputs.report(result, output, as_json)


@app.command()
def estimate(
    log: LogFile,
    gamma: LogGamma,
    level: Annotated[float, Option(help="The chance that an interval covers.")] = 0.95,
    simultaneous: Annotated[bool, Option("--simultaneous", help="Make all intervals cover together.")] = False,
    output: Annotated[Path | None, Option("--output", "-o", help="Store the table as .csv.")] = None,
    columns: Columns = None,
    decimal: Decimal = None,
    encoding: Encoding = UTF8,
    as_json: Json = False,
) -> None:
    """Estimate q* from a log, with intervals, the greedy policy, and where the best action is in doubt."""
    outputs.check_output(output, ".csv")
    rows = jaxq.read_log(log, inputs.column_names(columns), decimal=decimal, encoding=encoding)
    found = jaxq.estimate(rows, gamma, level, simultaneous=simultaneous)
    table = found.to_dataframe()
    if output is not None:
        found.to_csv(output)
    if as_json:
        about = {name: getattr(found, name) for name in ("level", "method", "estimator", "notes")}
        policy = {
            "policy": dict(zip(rows.states, found.policy.values, strict=True)),
            "undecided": found.undecided.tolist(),
        }
        outputs.print_json(about | policy | {"intervals": table.to_dict("records")})
    else:
        print(f"{rows}\n{found}\n")
        outputs.print_table(
            table.drop(columns="reliable").rename(columns={"reason": "not reliable because"}), index=False
        )


@app.command()
def plot(
    result: Annotated[Path, Argument(help="A result stored as .nc.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="A .png, .pdf or .svg. Default: the result's name.")
    ] = None,
    kind: Annotated[
        Literal["errors", "values", "intervals", "bias", "value-map", "policy-map"] | None,
        Option(help="Default: errors for a simulation, values for a replay."),
    ] = None,
) -> None:
    """Draw a stored result. Error curves that were not recorded are found by running it again."""
    from matplotlib.figure import Figure

    from ..files.writing import atomic_path

    output = output or result.with_suffix(".png")
    outputs.check_output(output, ".png", ".pdf", ".svg")
    stored, figure = jaxq.load(result), Figure(layout="constrained")
    ax = figure.subplots()
    kind = kind or ("errors" if stored.mdp is not None and "run" in stored.data.dims else "values")
    if kind == "errors":
        at = [round(stored.steps ** (point / CURVE_POINTS)) for point in range(1, CURVE_POINTS + 1)]
        recorded = "tail_average_at" in stored.data
        jaxq.plots.error_curves(stored if recorded else jaxq.rerun(stored, at=at, record="tail_average"), ax)
    elif kind == "intervals":
        jaxq.plots.intervals(jaxq.confidence_interval(stored), ax)
    else:
        getattr(jaxq.plots, "bias_curve" if kind == "bias" else kind.replace("-", "_"))(stored, ax)
    with atomic_path(output) as temporary:
        figure.savefig(temporary, dpi=200)
    print(f"Drew {output}")


@app.command()
def reproduce(
    names: Annotated[
        list[str] | None, Argument(help="figures (the default), report, or experiments such as figure3.")
    ] = None,
    quick: Annotated[bool, Option("--quick", help="A small budget.")] = False,
    output: Annotated[Path, Option("--output", "-o", help="The folder to write to.")] = Path("output"),
) -> None:
    """Draw the papers' figures and test their claims. An interrupted run carries on."""
    package = "jaxq_experiments" if importlib.util.find_spec("jaxq_experiments") else "experiments"
    importlib.import_module(f"{package}.cli").run_all(names or ["figures"], output, quick)


def main() -> None:
    def say(message: object, *_: object, **__: object) -> None:
        print("jaxq:", " ".join(str(message).split()), file=sys.stderr)

    warnings.showwarning = say
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every console has γ
    try:
        status = app(sys.argv[1:] or ["--help"], "jaxq", standalone_mode=False)
    except BrokenPipeError:
        os._exit(1)
    except (ValueError, OSError, MemoryError, ImportError, LookupError) as error:
        say(error)
        status = 1
    except Exception as error:
        if not hasattr(error, "format_message"):  # typer's usage errors have no public base class
            raise
        say(f"{error.format_message().rstrip('.')}. See jaxq --help.")
        status = 2
    if status == 130:
        say("Interrupted. With --checkpoint, and for reproduce, the same command carries on.")
    sys.exit(status)
