"""Building a plug with the system's C++ compiler, and loading it."""

import ctypes
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from .builds import HEADERS, cache_folder, cached_build
from .compiler.graph import Unsupported
from .compiler.interleaving import Interleaving, learn_function
from .compiler.plug import Plug

# Unlike the wheel, a plug runs only on the processor that built it. Without contraction, a run's bits do not depend on
# how its loop was unrolled.
PROCESSOR = (
    ["-march=native", "-mtune=generic", "-mprefer-vector-width=512"]
    if platform.machine() == "x86_64"
    else ["-mcpu=native"]
)
FLAGS = [
    "-std=c++17",
    "-O2",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fno-exceptions",
    "-w",
    *PROCESSOR,
]
# GCC would otherwise undo the interleaving of runs, and leave most loops over entries out of its vector lanes.
FOR_GCC = ["-fno-tree-ter", "-fvect-cost-model=cheap", "-fschedule-insns", "-fsched-pressure"]
LONGEST_BUILD = 120  # seconds


def compiler_command() -> tuple[str, ...]:
    named = os.environ.get("CXX")
    with suppress(ValueError):  # from a quote that is not closed
        for command in [shlex.split(named)] if named else [["c++"], ["g++"], ["clang++"]]:
            if command and shutil.which(command[0]):
                return tuple(command)
    if named:
        raise Unsupported(f"the C++ compiler that CXX names, {named}, was not found")
    raise Unsupported("no C++ compiler was found. Install GCC or Clang")


def run_compiler(command: tuple[str, ...], *arguments: str, source: str = "") -> str:
    try:
        line = [*command, *FLAGS, "-x", "c++", "-", *arguments]
        done = subprocess.run(line, input=source, capture_output=True, errors="replace", timeout=LONGEST_BUILD)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unsupported(f"{command[0]} did not finish ({type(error).__name__})") from error
    if done.returncode:
        lines = done.stderr.splitlines()
        cause = next((line for line in lines if "error" in line), lines[0] if lines else f"status {done.returncode}")
        raise Unsupported(f"the build with {command[0]} failed: {cause[:300]}")
    return done.stdout


@cache
def target_macros(command: tuple[str, ...]) -> str:
    """The compiler's predefined macros, which tell its version and what this processor can do."""
    return run_compiler(command, "-dM", "-E")


def plug_source(plug: Plug, lanes: int, how: Interleaving) -> str:
    macros = f"#define JAXQ_LANES {lanes}\n#define JAXQ_TOGETHER {how.runs}\n"
    together = learn_function(plug.lines, how) if how.runs > 1 else ""
    return f'{macros}{plug.text}{together}\n#include "cpu_plug.h"\n'


@cache
def plug_address(source: str, command: tuple[str, ...]) -> int:
    """Of `jaxq_plug`. Its library is never unloaded."""

    def build() -> bytes:
        more = [] if "__clang__" in target_macros(command) else FOR_GCC
        run_compiler(command, *more, f"-I{HEADERS}", "-shared", "-fPIC", "-o", str(library), source=source)
        return library.read_bytes()

    try:
        # It is loaded from a copy of its own, which no other process can replace or remove meanwhile.
        with tempfile.TemporaryDirectory(dir=writable(cache_folder())) as folder:
            library = Path(folder, "plug.so")
            content = cached_build(build, source, *command, *FLAGS, *FOR_GCC, target_macros(command))
            library.write_bytes(content)
            return ctypes.cast(ctypes.CDLL(str(library)).jaxq_plug, ctypes.c_void_p).value or 0
    except (OSError, AttributeError) as error:
        cause = str(error).rpartition(": ")[2]  # without the path, which would make each warning a new one
        raise Unsupported(f"its build could not be loaded ({cause})") from error


def writable(folder: Path | None) -> Path | None:
    """The cache is the first choice, since some systems do not let code run from the temporary folder."""
    return folder if folder and os.access(folder, os.W_OK) else None
