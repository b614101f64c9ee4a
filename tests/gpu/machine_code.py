"""`make gpu-code`: what the machine code of Q-learning's kernel for an H100 shows. Nothing is run or timed."""

import re
import subprocess
import tempfile
from typing import NamedTuple

from tests.engines.emulation import H100, built_for, kernels_of
from tests.gpu.cases import GRID, LAKE, simulation

STEPS_A_ROUND = 4
REGISTERS, QUARTERS = 65_536, 4  # of a multiprocessor. A warp takes its registers from one quarter, eight at a time.
COLUMNS = "Problem", "Runs", "Steps", "Registers", "Spills", "Instructions a step", "Shared KB a warp", "Warps that fit"


class Reading(NamedTuple):
    registers: int
    spilled_bytes: int
    loop: list[str]  # the names of the instructions in one round of the time loop
    warps: int  # that fit on a multiprocessor


def time_loop(cubin):
    """The shortest loop that draws from an alias table, whose slots are the only loads of 128 bits."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(cubin)
        file.flush()
        listing = subprocess.run(["nvdisasm", "-c", file.name], capture_output=True, text=True, check=True).stdout
    names, labels, loops = [], {}, []
    for label, name, operands in re.findall(
        r"^(\.L\w+):|\*/\s+(?:@!?\w+\s+)?([A-Z][\w.]*)(.*);", listing, re.MULTILINE
    ):
        if label:
            labels[label] = len(names)
            continue
        names.append(name)
        if name.startswith("BRA") and (target := re.search(r"\.L\w+", operands)[0]) in labels:
            loops.append(names[labels[target] :])
    drawing = (loop for loop in loops if sum(".128" in name for name in loop) >= STEPS_A_ROUND)
    return min(drawing, key=len)


def read(kernel):
    build = built_for(H100.architecture, kernel.source)
    by_registers = REGISTERS // QUARTERS // (32 * (build.registers + -build.registers % 8)) * QUARTERS
    warps = min(by_registers, H100.blocks_that_fit(kernel.shared_bytes))
    return Reading(build.registers, build.spilled_bytes, time_loop(build.cubin), warps)


def q_learning(mdp, runs):
    """Its kernels before and after the burn-in."""
    return kernels_of(simulation(mdp, [0.1, 0.2, 0.4], runs))


def rows():
    yield from (COLUMNS, ["---"] * 3 + ["--:"] * 5)
    for problem, mdp in {"Gridworld 4×4": GRID, "FrozenLake 8×8": LAKE}.items():
        for runs in (1000, 65_536):
            for steps, kernel in zip(("burn-in", "averaging"), q_learning(mdp, runs), strict=True):
                registers, spills, loop, warps = read(kernel)
                each = f"{len(loop) / STEPS_A_ROUND:.0f}"
                yield problem, f"{runs:,}", steps, registers, spills, each, kernel.shared_bytes >> 10, warps


if __name__ == "__main__":
    for row in rows():
        print("|", " | ".join(map(str, row)), "|")
