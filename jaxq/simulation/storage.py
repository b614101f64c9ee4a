"""A result as the groups and settings of a file, and back. docs/formats.md describes the layout."""

import inspect
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from .. import behaviours, rules
from ..core.behaviour import Behaviour
from ..core.rule import Rule
from ..io.results import ResultFile, read_result, reporting_damage, write_result
from ..problems import checks
from ..problems.log import Log
from ..problems.mdp import MDP
from ..recorders.state_function import StateFunction
from ..stepsizes.laws import PowerLaw
from ..stepsizes.table import Stepsizes, label_index
from . import fingerprints, version_1, version_2
from .exploring import takes_every_action
from .fingerprints import StandIn
from .limit import limit_to_store
from .run_numbers import as_array, listed_runs
from .study import Starts, Study
from .work import Arrays, Work, sharing

SETTINGS = ("gamma", "steps", "seed", "burn_in", "sampling", "at", "record", "reduce", "dtype", "defaulted", "params")
OPTIONS = ("time_limit", "episodes", "diverged_above", "large_stepsizes", "by_unit")  # stored only where they are set
DIMS = {"start": ("states",), "available": ("states", "actions")}
COLUMNS = {"state": "from_state", "action": "taken_action"}  # the root has dimensions of these names
# Those of the groups and their dimensions, which nothing in the root can share.
LAYOUT_NAMES: tuple[str, ...] = ("mdp", "log", "study", "work", "states", "actions", "outcome", "row")


class Contents(NamedTuple):
    data: xr.Dataset
    engine: str
    study: Study
    work: Arrays
    device: str


@dataclass(frozen=True, eq=False)
class StoredLimit:
    """In place of a user's code: the limit that a file of version 2 holds for each variant of the parameters."""

    values: xr.DataArray

    def __call__(self, mdp: MDP, behaviour: Any, **params: float) -> Any:
        return self.values.sel({name: value for name, value in params.items() if name in self.values.dims}).values


def save(contents: Contents, path: str | os.PathLike[str]) -> None:
    data, engine, study, work, device = contents
    settings, arrays = described(study)
    root = data.copy()
    if root.stepsize.dtype == object:  # netCDF cannot mix numbers and text
        root["stepsize"] = np.array([str(label) for label in study.stepsizes.labels], object)
    root.attrs = {
        "problem": study.problem.name,
        "rule": study.rule.name,
        "engine": engine,
        "device": device,
        "gamma": study.gamma,
        "seed": np.uint64(study.seed),
        "steps": np.int64(study.steps),
        "burn_in": np.int64(study.burn_in),
    }
    # Snapshots that the root shows as they are need not be stored twice.
    shown = {
        name
        for name, held in snapshots(root, study).items()
        if np.array_equal(held, work.get(name, ()), equal_nan=True)
    }
    groups = {
        "/": root,
        "mdp" if isinstance(study.problem, MDP) else "log": problem_group(study.problem),
        "study": unlabelled(arrays),
        "work": unlabelled({name: array for name, array in work.items() if name not in shown}),
    }
    write_result(path, groups, settings | {"engine": engine, "device": device})


def snapshots(root: xr.Dataset, study: Study) -> Arrays:
    """The records at chosen steps, shaped as the work holds them: with one axis for stepsizes and parameters."""
    return {
        str(name): shown.values.reshape(len(shown), study.columns, *shown.shape[2 + len(study.swept) :])
        for name, shown in root.items()
        if str(name).endswith("_at")
    }


def described(study: Study) -> tuple[dict[str, Any], dict[str, Any]]:
    """The study, but for its problem, as settings for JSON and arrays."""
    rule, runs = study.rule, study.runs
    prints, samples = fingerprints.to_stored(fingerprints.own_fingerprints(study))
    settings = {name: getattr(study, name) for name in SETTINGS} | {
        "runs": [runs.start, runs.stop] if isinstance(runs, range) else None,
        "labels": study.stepsizes.labels.tolist(),
        "stepsizes": [
            asdict(item) if isinstance(item, PowerLaw) else None if callable(item) else item
            for item in study.stepsizes.items
        ],
        "rule": {
            "name": rule.name,
            "dims": rule.dims,
            "params": rule.params,
            "constructor": rule.traits.constructor,
            "arguments": dict(rule.traits.arguments),
            "converges_to": rule.converges_to if isinstance(rule.converges_to, str) else None,
        },
        "test_function": "own" if callable(study.test_function) else study.test_function,
        "state_functions": {record.name: record.labels for record in study.state_functions},
        "fingerprints": prints,
        "problem": {name: getattr(study.problem, name, None) for name in ("name", "grid", "directions")},
    }
    settings |= {name: getattr(study, name) for name in OPTIONS if getattr(study, name)}
    if explorer := study.explorer:
        argument = asdict(explorer.argument) if isinstance(explorer.argument, PowerLaw) else explorer.argument
        settings["explorer"] = behaviour = {
            "name": explorer.name,
            "params": explorer.params,
            "constructor": explorer.constructor,
            "argument": argument,
        }
        with suppress(ValueError):  # not known, for a behaviour that came from a file without it
            behaviour["takes_every_action"] = takes_every_action(study)
    arrays = {name: getattr(study, name) for name in ("q0", "behaviour", "target")} | samples
    arrays |= {"runs": None if isinstance(runs, range) else runs, "features": rule.features}
    if study.q0_by_run:
        arrays |= {"q0_runs": study.q0_by_run.runs, "q0_by_run": study.q0_by_run.tables}
    if (limit := limit_to_store(study)) is not None:
        settings["limit_dims"], arrays["checked_limit"] = limit.dims, limit.values
    return settings, arrays


def problem_group(problem: MDP | Log) -> xr.Dataset:
    row = "outcome" if isinstance(problem, MDP) else "row"
    held = {field.name: getattr(problem, field.name) for field in fields(problem)}
    variables = {
        COLUMNS.get(name, name): (DIMS.get(name, row), array)
        for name, array in held.items()
        if isinstance(array, np.ndarray)
    }
    return xr.Dataset(variables, {"states": problem.states, "actions": problem.actions})


def unlabelled(arrays: dict[str, Any]) -> xr.Dataset:
    present = {name: np.asarray(array) for name, array in arrays.items() if array is not None}
    return xr.Dataset({name: ([f"{name}_{axis}" for axis in range(a.ndim)], a) for name, a in present.items()})


def arrays_of(group: xr.Dataset) -> Arrays:
    return {str(name): variable.values for name, variable in group.items()}


def read(path: str | os.PathLike[str]) -> Contents:
    file = read_result(path)
    with reporting_damage(path):
        problem, arrays, root = problem_from(file), arrays_of(file.groups["study"]), file.groups["/"]
        settings = version_1.upgraded_settings(file.settings, arrays, problem) if file.version == 1 else file.settings
        study, work = study_from(settings, arrays, problem), arrays_of(file.groups["work"])
        if "position" in work:
            work = sharing(work, snapshots(root, study))
        data = xr.Dataset({name: (held.dims, held.values) for name, held in root.variables.items()})  # no copy
        data = data.assign_coords({"stepsize": study.stepsizes.labels} | study.coords)
        if dims := settings.get("limit_dims"):
            labels = {
                dim: study.coords[dim] if dim in study.coords else data.indexes[dim] for dim in dims if dim != "run"
            }
            labels |= {"run": as_array(study.runs).astype(np.int64)} if "run" in dims else {}
            study.found["limit"] = xr.DataArray(arrays["checked_limit"], labels, dims, "limit")
    work = version_1.usable_work(study, work) if file.version == 1 else work
    if file.version <= 2 and version_2.summed_copies(study):
        work = Work().to_arrays()
    return Contents(data, settings["engine"], study, work, settings["device"])


def study_from(settings: dict[str, Any], arrays: Arrays, problem: MDP | Log) -> Study:
    prints = fingerprints.from_stored(settings["fingerprints"], arrays)
    stand_ins = {argument: StandIn(argument, found) for argument, found in prints.items()}
    stepsizes = [
        PowerLaw(**item) if isinstance(item, dict) else item or stand_ins["stepsizes"] for item in settings["stepsizes"]
    ]
    plain: dict[str, Any] = {name: settings[name] for name in SETTINGS}
    plain |= {name: settings[name] for name in OPTIONS if name in settings}
    plain |= {name: tuple(plain[name]) for name in ("at", "record", "defaulted")}
    plain["params"] = {name: tuple(v) if isinstance(v, list) else v for name, v in settings["params"].items()}
    return Study(
        **plain,
        problem=problem,
        stepsizes=Stepsizes(tuple(stepsizes), label_index(settings["labels"])),
        runs=listed_runs(arrays["runs"] if "runs" in arrays else range(*settings["runs"])),
        q0=arrays["q0"],
        q0_by_run=Starts(pd.Index(arrays["q0_runs"]), arrays["q0_by_run"]) if "q0_runs" in arrays else None,
        behaviour=arrays.get("behaviour"),
        explorer=explorer_from(settings["explorer"], stand_ins.get("behaviour")) if "explorer" in settings else None,
        target=arrays.get("target"),
        rule=rule_from(settings, arrays, problem=problem, stand_in=stand_ins.get("rule")),
        test_function=stand_ins["test_function"] if settings["test_function"] == "own" else settings["test_function"],
        state_functions=tuple(
            StateFunction(name, stand_ins["record"], tuple(dims)) for name, dims in settings["state_functions"].items()
        ),
    )


def explorer_from(stored: dict[str, Any], stand_in: Any) -> Behaviour:
    if stored["constructor"] is None:
        behaviour = Behaviour(stand_in, name=stored["name"], params=stored["params"])
        checks.set_fields(behaviour, takes_every_action=stored.get("takes_every_action"))
        return behaviour
    constructor, argument = (
        {name: getattr(behaviours, name) for name in behaviours.__all__}[stored["constructor"]],
        stored["argument"],
    )
    return constructor(PowerLaw(**argument) if isinstance(argument, dict) else argument)


def rule_from(settings: dict[str, Any], arrays: Arrays, *, problem: MDP | Log, stand_in: Any) -> Rule:
    stored, features = settings["rule"], arrays.get("features")
    if stored["constructor"] is None:
        limit = stored["converges_to"]
        if "limit" in arrays:
            swept = {name: values for name, values in settings["params"].items() if isinstance(values, list)}
            limit = StoredLimit(xr.DataArray(arrays["limit"], swept, [*swept, *stored["dims"]]))
        return Rule(
            stand_in,
            stand_in,
            dims=stored["dims"],
            name=stored["name"],
            features=features,
            converges_to=limit,
            params=stored["params"],
        )
    constructor = {name: getattr(rules, name) for name in rules.__all__}[stored["constructor"]]
    taken = inspect.signature(constructor).parameters
    supplied = {name: value for name, value in (("features", features), ("mdp", problem)) if name in taken}
    return constructor(**supplied, **stored["arguments"])


def problem_from(file: ResultFile) -> MDP | Log:
    is_log = "log" in file.groups
    group, described = file.groups.pop("log" if is_log else "mdp"), file.settings["problem"]
    held: dict[str, Any] = arrays_of(group)
    held |= {"states": group.states.values, "actions": group.actions.values, "name": described["name"]}
    if is_log:
        del group
        for name in (*COLUMNS.values(), "next_state"):  # a Log copies its columns, so they wait in the least room
            held[name] = pd.to_numeric(held[name], downcast="unsigned")
        return Log(**{name: held.pop(stored) for name, stored in COLUMNS.items()}, **held)
    held |= {name: described[name] and tuple(described[name]) for name in ("grid", "directions")}
    return MDP(**held, gamma=file.settings["gamma"])
