"""`python -m experiments`."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from .registry import FIGURES, NAMES

GROUPS = {"figures": FIGURES, "report": NAMES}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="experiments",
        description="Draw the papers' figures and test their claims. Numbers that are still current are reused, and "
        "an interrupted experiment carries on from its checkpoints.",
    )
    parser.add_argument(
        "names",
        nargs="+",
        choices=[*GROUPS, *NAMES],
        metavar="NAME",
        help=f"figures (Figures 1 and 2), report (everything, on one page), or any of: {', '.join(NAMES)}",
    )
    parser.add_argument("--quick", action="store_true", help="a small budget, written to the subfolder quick")
    parser.add_argument("--output", type=Path, default=Path("output"), metavar="DIR", help="default: output")
    arguments = parser.parse_args(argv)
    try:
        run_all(arguments.names, arguments.output, arguments.quick)
    except KeyboardInterrupt:
        parser.exit(130, "\nInterrupted. Run the same command again to carry on.\n")
    except OSError as error:
        parser.exit(1, f"{error}. Give --output a folder that can be written to.\n")


def run_all(requests: Sequence[str], output: Path, quick: bool) -> None:
    from .report import summary, write_report  # these load JAX, which --help should not wait for
    from .running import run

    if unknown := set(requests) - {*GROUPS, *NAMES}:
        raise ValueError(f"There is no experiment {min(unknown)}. Give any of {', '.join([*GROUPS, *NAMES])}.")
    output, outcomes = output / "quick" if quick else output, {}
    for name in dict.fromkeys(name for request in requests for name in GROUPS.get(request, [request])):
        print(f"{name} ...", flush=True)
        outcomes[name] = run(name, output, quick=quick, for_report=name not in requests)
        print(summary(outcomes[name]), flush=True)
    if "report" in requests:
        print(f"The report is {write_report([outcomes[name] for name in NAMES], output, quick)}")
