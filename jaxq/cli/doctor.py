"""`jaxq doctor`: what is installed and what works, as text to paste into a bug report."""

import os
import platform
import re
import shutil
import subprocess
import warnings
from collections.abc import Callable
from functools import partial
from importlib.metadata import distributions
from typing import Annotated, Any

import typer

import jaxq

PACKAGES = re.compile(r"jax(lib|[-_].*plugin)?|chex|optax|numpy|scipy|pandas|xarray|typer|cuda.(core|bind.*)|.*nvrtc.*")
VARIABLES = ("JAX_", "XLA_", "JAXQ_", "PJRT_NPROC", "LOKY_MAX_CPU_COUNT", "CXX", "CUDA_VISIBLE_DEVICES")
TOLERANCE = 1e-9
LABEL_WIDTH = 24


class Lacking(Exception):
    """Something is not there. jaxq works without it."""


def doctor(
    require_fused: Annotated[
        bool, typer.Option("--require-fused", help="Fail if the fused engine is not available, too.")
    ] = False,
) -> None:
    """Show versions, devices and the compiler, and check each engine against scan."""
    findings: dict[str, Callable[[], str]] = {
        "jaxq": lambda: jaxq.__version__,
        "Python": lambda: f"{platform.python_version()} on {platform.platform()}",
        "packages": packages,
        "settings": settings,
        "resources": resources,
        "devices": devices,
        "NVIDIA driver": driver,
        "C++ compiler": compiler,
        "native library": library,
        "scan": check_scan,
        "fused, Q-learning": partial(check_fused, own_rule=False),
        "fused, a compiled rule": partial(check_fused, own_rule=True),
    }
    healthy = [report(label, find, required=require_fused and "fused" in label) for label, find in findings.items()]
    if not all(healthy):
        raise typer.Exit(1)


def report(label: str, find: Callable[[], str], *, required: bool) -> bool:
    """Print one finding, with its warnings. Returns whether all is well."""
    with warnings.catch_warnings(record=True) as caught:
        try:
            text, healthy = find(), True
        except Lacking as error:
            text, healthy = f"not available: {error}", not required
        except Exception as error:  # whatever is broken, the other findings are still wanted
            text, healthy = f"FAILED: {type(error).__name__}: {error}", False
    for line in (text, *(f"warning: {warning.message}" for warning in caught)):
        print(f"{label:{LABEL_WIDTH}}{' '.join(line.split())}", flush=True)
    return healthy


def packages() -> str:
    return ", ".join(sorted({f"{d.name} {d.version}" for d in distributions() if PACKAGES.fullmatch(d.name or "")}))


def settings() -> str:
    found = (f"{name}={value}" for name, value in sorted(os.environ.items()) if name.startswith(VARIABLES))
    return ", ".join(found) or "the defaults"


def resources() -> str:
    from ..common.machine import free_memory, usable_cores

    return f"{usable_cores()} of {os.cpu_count()} cores, {free_memory() / 1e9:.1f} GB of memory free"


def devices() -> str:
    import jax

    return ", ".join(device.device_kind for device in jax.local_devices())


def output_of(*command: str) -> list[str]:
    done = subprocess.run(command, capture_output=True, errors="replace", timeout=60)
    if done.returncode or not done.stdout.strip():
        raise Lacking(f"{command[0]} ended with status {done.returncode}. {(done.stderr or done.stdout)[:300]}")
    return done.stdout.splitlines()


def driver() -> str:
    if not shutil.which("nvidia-smi"):
        return "none"
    return "; ".join(output_of("nvidia-smi", "--query-gpu=driver_version,name,compute_cap", "--format=csv,noheader"))


def compiler() -> str:
    from ..engines.compiler.graph import Unsupported
    from ..engines.cpu_build import compiler_command

    try:
        return output_of(*compiler_command(), "--version")[0]
    except Unsupported as error:
        raise Lacking(error) from error


def library() -> str:
    from ..engines.library import library_fault

    if fault := library_fault():
        raise Lacking(fault)
    return "loaded"


def short_study(engine: str, own_rule: bool) -> "jaxq.Result":
    def expected_update(q: Any, t: Any, alpha: Any) -> Any:
        error = t.reward + t.discount * q[t.next_state].mean() - q[t.state, t.action]
        return q.at[t.state, t.action].add(alpha * error)

    rule = jaxq.Rule(lambda q0: q0, expected_update, name="a compiled rule") if own_rule else None
    mdp = jaxq.envs.gridworld_1x3()
    return jaxq.simulate(mdp, [0.1, 0.2, 0.4], 1000, 13, rule=rule, burn_in=0, engine=engine, progress=False)


def check_scan() -> str:
    """Against Q-learning in plain Python, on the transitions of the first run."""
    import numpy as np

    result = short_study("scan", own_rule=False)
    log, alpha, gamma = jaxq.trajectory(result), 0.1, result.gamma
    q = np.zeros(log.shape)
    for state, action, reward, next_state in zip(log.state, log.action, log.reward, log.next_state, strict=True):
        q[state, action] += alpha * (reward + gamma * q[next_state].max() - q[state, action])
    return agreement(result.last.values[0, 0], q, result.device, "a plain loop")


def check_fused(own_rule: bool) -> str:
    from ..engines.compiler.graph import Unsupported
    from ..engines.self_check import FaultyKernel

    try:
        result = short_study("fused", own_rule)
    except ValueError as error:
        if isinstance(error.__cause__, Unsupported) and not isinstance(error.__cause__, FaultyKernel):
            raise Lacking(error.__cause__) from error
        raise
    expected = short_study("scan", own_rule)
    return agreement(result.tail_average.values, expected.tail_average.values, result.device, "scan")


def agreement(found: Any, expected: Any, device: str, reference: str) -> str:
    difference = abs(found - expected).max()
    if not difference <= TOLERANCE:
        raise ArithmeticError(f"on {device}, it differs from {reference} by {difference:.1e}")
    return f"works on {device}, and is within {difference:.1e} of {reference}"
