import argparse
import platform
import re
import sys
import time
from importlib.metadata import version
from pathlib import Path
from subprocess import check_output

import jaxq
from jaxq.common.machine import usable_cores
from jaxq.engines.cpu_build import compiler_command

from .costs import COSTS
from .figures import FIGURES
from .measuring import Budget, Cells, Disagreement
from .memory import MEMORY
from .page import block, table
from .speeds import OPTIONS, PROGRAMS, RULES

TABLES = {
    "programs": PROGRAMS,
    "rules": RULES,
    "options": OPTIONS,
    "memory": MEMORY,
    "figures": FIGURES,
    "costs": COSTS,
}
# The rows that the README repeats, under the names that it gives them.
HEADLINES = {
    ("programs", "q-learning"): "Q-learning",
    ("programs", "short-runs"): "Q-learning, in 65,536 short runs",
    ("rules", "expected-sarsa"): "expected SARSA, as your own rule",
    ("rules", "soft-q"): "soft Q-learning, as your own rule",
    ("rules", "epsilon-greedy"): "Q-learning that explores, ε-greedy",
}
Measured = dict[tuple[str, str], list[Cells]]  # by table and row


def parse_arguments() -> argparse.Namespace:
    names = "\n".join(f"  {title}: {' '.join(rows)}" for title, rows in TABLES.items())
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Run it on an otherwise idle machine.",
        epilog=f"tables and their rows:\n{names}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    choices = list(dict.fromkeys(name for title, rows in TABLES.items() for name in (title, *rows)))
    parser.add_argument("--only", nargs="+", choices=choices, metavar="NAME", help="run only these tables or rows")
    parser.add_argument("--quick", action="store_true", help="little work, to check that everything runs")
    parser.add_argument("--cpu-time", action="store_true", help="find speeds by processor time, for a busy machine")
    parser.add_argument("--output", type=Path, default=Path("output"), help="the folder for the tables")
    return parser.parse_args()


def machine() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    compiler = check_output([*compiler_command(), "--version"], text=True).splitlines()[0]
    return (
        f"The figures are from {usable_cores()} cores of this processor: {named[1] if named else platform.machine()}.\n"
        f"The software is jaxq {jaxq.__version__}, Python {platform.python_version()}, JAX {version('jax')}, "
        f"Numba {version('numba')} and `{compiler}`."
    )


def markdown(measured: Measured) -> str:
    blocks = [block("machine", machine())]
    for title in TABLES:
        lines = [{"Row": f"`{name}`"} | cells for (own, name), row in measured.items() if own == title for cells in row]
        if lines:
            blocks.append(block(title, table(lines)))
    if HEADLINES.keys() <= measured.keys():
        headlines = [
            {"Learner": name, "Million updates a second": cells["Speed"], "jaxq's speed ÷ Numba's": cells["Ratio"]}
            for key, name in HEADLINES.items()
            for cells in measured[key]
        ]
        blocks.append(block("headlines", table(headlines)))
    return "\n\n".join(blocks) + "\n"


def main() -> None:
    arguments = parse_arguments()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    budget, failures = Budget(arguments.quick, clock), []
    measured: Measured = {}
    for title, rows in TABLES.items():
        for name in [name for name in rows if not arguments.only or {title, name} & set(arguments.only)]:
            started = time.perf_counter()
            try:
                measured[title, name] = rows[name](budget)
            except Disagreement as error:
                failures.append(f"The row {name} of {title} disagrees. {error}")
                continue
            shown = table(measured[title, name]).split("\n", 2)[2]
            print(
                f"{title}, {name}, after {time.perf_counter() - started:.0f} s:\n{shown}", file=sys.stderr, flush=True
            )

    is_complete = not (arguments.only or arguments.quick or arguments.cpu_time or failures)
    arguments.output.mkdir(parents=True, exist_ok=True)
    path = arguments.output / ("bench.md" if is_complete else "bench.partial.md")
    path.write_text(text := markdown(measured), "utf-8")
    print(f"\n{text}\nThese tables are in {path}.")
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
