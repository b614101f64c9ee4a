"""`jaxq reproduce`, which runs the experiments.

A wheel holds them inside the package, and a clone beside it. They are loaded from that folder as `jaxq.experiments`,
so that a package of the user's own called `experiments` is never taken for them.
"""

import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Annotated

from typer import Argument, Option

from . import destinations
from .interrupts import orderly_interrupt

EXPERIMENTS = "jaxq.experiments"


def from_experiments(module: str) -> ModuleType:
    if EXPERIMENTS not in sys.modules:
        in_wheel, in_clone = (folder / "experiments" / "__init__.py" for folder in Path(__file__).parents[1:3])
        spec = spec_from_file_location(EXPERIMENTS, in_wheel if in_wheel.exists() else in_clone)
        assert spec and spec.loader
        sys.modules[EXPERIMENTS] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[EXPERIMENTS])
    return import_module(f"{EXPERIMENTS}.{module}")


registry = from_experiments("registry")


def reproduce(
    names: Annotated[
        list[str] | None,
        Argument(
            help="figures (Figures 1 and 2, the default), report (everything, on one page), or any of: "
            f"{', '.join(registry.NAMES)}."
        ),
    ] = None,
    quick: Annotated[bool, Option("--quick", help="A small budget, written to the subfolder quick.")] = False,
    output: Annotated[Path, Option("--output", "-o", help="The folder to write to.")] = Path("output"),
) -> None:
    """Draw the papers' figures and test their claims.

    Numbers that the same code made are reused, and an interrupted experiment carries on from its checkpoints.
    """
    requests = names or ["figures"]
    chosen, folder = registry.expand(requests), output / "quick" if quick else output
    destinations.make_folder(folder)

    report, runner = from_experiments("report"), from_experiments("runner")  # --help should not wait for their JAX
    outcomes = {}
    for name in chosen:
        print(f"{name} ...", flush=True)
        with orderly_interrupt():
            outcomes[name] = runner.run(name, folder, quick=quick, for_report=name not in requests)
        print(report.summary(outcomes[name]), flush=True)
    if "report" in requests:
        print(f"The report is {report.write_report([outcomes[name] for name in registry.NAMES], folder, quick)}")
