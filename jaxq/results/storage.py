"""Results as netCDF 4. docs/formats.md describes the layout."""

import io
import json
import os
from dataclasses import asdict, fields
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from .. import __version__
from ..files.writing import atomic_path
from ..logs.log import Log
from ..problems.mdp import MDP
from ..recording.work import Work
from ..rules.features import is_plain_linear, linear
from ..rules.rule import Rule
from ..rules.tabular import DOUBLE_Q, Q_LEARNING, SYNCHRONOUS, TD0, SynchronousUpdate, synchronous
from ..stepsizes.laws import PowerLaw
from ..stepsizes.table import Stepsizes, label_index
from ..studies.identity import digest
from ..studies.study import Study
from .result import Result
from .stand_ins import StandIn, samples

FORMAT, VERSION = "jaxq result", 1
RULES = {rule.name: rule for rule in (Q_LEARNING, DOUBLE_Q, TD0)}
SETTINGS = ("gamma", "steps", "seed", "burn_in", "at", "record", "reduce", "dtype")
DIMS = {"start": ("states",), "available": ("states", "actions")}
COLUMNS = {"state": "from_state", "action": "taken_action"}  # the root has dimensions of these names


def save(result: Result, path: str | os.PathLike[str]) -> None:
    study = result._study
    settings: dict[str, Any] = {name: getattr(study, name) for name in SETTINGS} | {
        "engine": result.engine,
        "labels": study.stepsizes.labels.tolist(),
        "stepsizes": [
            asdict(item) if isinstance(item, PowerLaw) else None if callable(item) else item
            for item in study.stepsizes.items
        ],
        "rule": {"kind": rule_kind(study), "name": study.rule.name, "dims": study.rule.dims},
        "test_function": "own" if callable(study.test_function) else study.test_function,
        "problem": {name: getattr(study.source, name, None) for name in ("name", "grid", "directions")},
    }
    arrays = {name: getattr(study, name) for name in ("runs", "q0", "behaviour", "target")}
    arrays["features"] = study.rule.features
    if None in settings["stepsizes"] or "own" in (settings["rule"]["kind"], settings["test_function"]):
        arrays |= {f"sampled_{name}": values for name, values in samples(study).items()}
    root = result.data.copy()
    if root.stepsize.dtype == object:  # netCDF cannot mix numbers and text
        root["stepsize"] = np.array([str(label) for label in study.stepsizes.labels], object)
    # What the root shows in full is not stored twice.
    shown = {name for name in root if str(name).endswith("_at") and root.sizes["step"] == len(study.at)}
    state = {name: array for name, array in result._work.to_arrays().items() if name not in shown}
    groups = {
        "/": root,
        "mdp" if result.mdp else "log": problem_group(study.source),
        "study": unlabelled(arrays),
        "work": unlabelled(state),
    }
    text = json.dumps(settings)
    root.attrs = {
        "format": FORMAT,
        "format_version": VERSION,
        "problem": study.source.name,
        "rule": study.rule.name,
        "engine": result.engine,
        "gamma": study.gamma,
        "seed": np.uint64(study.seed),
        "steps": np.int64(study.steps),
        "burn_in": np.int64(study.burn_in),
        "jaxq_version": __version__,
        **{f"{name}_version": version(name) for name in ("jax", "jaxlib", "numpy", "xarray")},
        "settings": text,
        "checksum": checksum(groups, text),
    }
    # HDF5 does not survive a full disk, so it writes to memory.
    content = xr.DataTree.from_dict(groups).to_netcdf(engine="h5netcdf")
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


def rule_kind(study: Study) -> str:
    rule = study.rule
    if RULES.get(rule.name) is rule:
        return rule.name
    if isinstance(rule.update, SynchronousUpdate) and rule.update.mdp is study.source:
        return SYNCHRONOUS
    return "linear" if is_plain_linear(rule) else "own"


def problem_group(source: MDP | Log) -> xr.Dataset:
    row = "outcome" if isinstance(source, MDP) else "row"
    held = {field.name: getattr(source, field.name) for field in fields(source)}
    variables = {
        COLUMNS.get(name, name): (DIMS.get(name, row), array)
        for name, array in held.items()
        if isinstance(array, np.ndarray)
    }
    return xr.Dataset(variables, {"states": source.states, "actions": source.actions})


def unlabelled(arrays: dict[str, Any]) -> xr.Dataset:
    present = {name: np.asarray(array) for name, array in arrays.items() if array is not None}
    return xr.Dataset({name: ([f"{name}_{axis}" for axis in range(a.ndim)], a) for name, a in present.items()})


def checksum(groups: dict[str, xr.Dataset], settings: str) -> str:
    named = {
        (group, str(name)): variable for group, data in groups.items() for name, variable in data.variables.items()
    }
    return digest(settings, *(digest(key, named[key].dims, named[key].values) for key in sorted(named)))


def load(path: str | os.PathLike[str]) -> Result:
    """Read a result that `Result.save` wrote.

    The file holds no code. If the result used an Optax schedule, a rule or a test function of your own, everything
    recorded can be read, and `extend` and `rerun` need that argument again.

    >>> import jaxq, tempfile
    >>> result = jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, steps=100)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     result.save(f"{folder}/sweep.nc")
    ...     jaxq.load(f"{folder}/sweep.nc").last.equals(result.last)
    True
    """
    content = Path(path).expanduser().read_bytes()
    damaged = f"{path} is damaged, or is not a result that jaxq saved. Restore it from a copy, or run the study again."
    try:
        opened = xr.open_groups(io.BytesIO(content), engine="h5netcdf")
        groups = {name.strip("/") or "/": data.load() for name, data in opened.items()}
        attrs = groups["/"].attrs
        stored = int(attrs["format_version"])
        if stored <= VERSION:
            if attrs["format"] != FORMAT or attrs["checksum"] != checksum(groups, attrs["settings"]):
                raise ValueError("The checksum does not match.")
            return assembled(groups, json.loads(attrs["settings"]))
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # HDF5 reports damage as errors of many types
        raise ValueError(damaged) from error
    raise ValueError(f"{path} has format version {stored}, and this jaxq reads up to {VERSION}. Upgrade jaxq.")


def assembled(groups: dict[str, xr.Dataset], settings: dict[str, Any]) -> Result:
    arrays = {str(name): variable.values for name, variable in groups["study"].items()}
    source = problem_from(groups, settings)

    def stand_in(argument: str) -> StandIn:
        return StandIn(argument, arrays[f"sampled_{argument}"])

    described = settings["rule"]
    if (kind := described["kind"]) == "own":
        own = stand_in("rule")
        rule = Rule(own, own, dims=described["dims"], name=described["name"], features=arrays.get("features"))
    elif kind == SYNCHRONOUS and isinstance(source, MDP):
        rule = synchronous(source)
    else:
        rule = linear(arrays["features"]) if kind == "linear" else RULES[kind]
    items = [
        PowerLaw(**item) if isinstance(item, dict) else item or stand_in("stepsizes") for item in settings["stepsizes"]
    ]
    plain: dict[str, Any] = {name: settings[name] for name in SETTINGS}
    plain |= {name: tuple(plain[name]) for name in ("at", "record")}
    study = Study(
        source=source,
        stepsizes=Stepsizes(tuple(items), label_index(settings["labels"])),
        runs=arrays["runs"],
        q0=arrays["q0"],
        behaviour=arrays.get("behaviour"),
        target=arrays.get("target"),
        rule=rule,
        test_function=stand_in("test_function") if settings["test_function"] == "own" else settings["test_function"],
        **plain,
    )
    root = groups["/"]
    state = {} if study.reduce else {str(name): root[name].values for name in root if str(name).endswith("_at")}
    state |= {str(name): variable.values for name, variable in groups["work"].items()}
    data = root.drop_attrs().drop_encoding().assign_coords({"stepsize": study.stepsizes.labels} | study.coords)
    return Result(data, settings["engine"], study, Work.from_arrays(state))


def problem_from(groups: dict[str, xr.Dataset], settings: dict[str, Any]) -> MDP | Log:
    group, described = groups["mdp" if "mdp" in groups else "log"], settings["problem"]
    held: dict[str, Any] = {str(name): variable.values for name, variable in group.items()}
    held |= {"states": group.states.values, "actions": group.actions.values, "name": described["name"]}
    if "log" in groups:
        return Log(**{name: held.pop(stored) for name, stored in COLUMNS.items()}, **held)
    held |= {name: described[name] and tuple(described[name]) for name in ("grid", "directions")}
    return MDP(**held, gamma=settings["gamma"])
