"""One step for several runs at once, so that the CPU can work on one run while another waits for a result."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from .spelling import ALL_AT_ONCE, RUN, line_count

LONGEST_SHARED = 400  # lines; a longer step takes long to build for several runs, and gains less
LONG_STUDY = 5e9  # operations, which take about as long as a build does
RUNS_TOGETHER, LONG_TURN = 4, 80
LEARN = """
JAXQ_INLINE void learn(const Inputs (&in)[{runs}], const Now* now, const i64* row,
                       f64s alpha, const Ahead* ahead, int k) {{
  constexpr int kRuns = {runs};
{body}
}}
"""
WHOLE_STEP = "  { const Inputs one[] = {in[@]}; learn(one, now + @, row + @, alpha, ahead + @, k); }".replace("@", RUN)


class Interleaving(NamedTuple):
    runs: int
    lines: int | None = None  # that a run takes in its turn; None is the whole step


def interleaving_for(lines: Sequence[str], *, walks_apart: bool, runs_a_core: float, operations: float) -> Interleaving:
    """`operations` are those of the whole study. Each further run that takes turns makes the build take longer."""
    text, is_long_study = "".join(lines), operations > LONG_STUDY
    if line_count(lines) > LONGEST_SHARED:
        is_worth_it = is_long_study and line_count(lines) <= 4 * LONGEST_SHARED
        return Interleaving(RUNS_TOGETHER, LONG_TURN) if is_worth_it else Interleaving(1)
    # A step that chooses its own action is one long chain of reads, and a polynomial one of multiplications. Eight runs
    # fill their waits, and longer turns keep them from running out of registers. A loop over entries needs the cache.
    # With fewer runs a core, the time loop hands out only four at a time.
    if runs_a_core >= 32 and len(lines) <= LONGEST_SHARED // 2 and " for (" not in text:
        if ALL_AT_ONCE in text and is_long_study:
            return Interleaving(2 * RUNS_TOGETHER, LONG_TURN)
        if walks_apart:
            return Interleaving(2 * RUNS_TOGETHER, 12)
    # Without a chain, or a loop whose rounds wait for each other, mixing the runs only costs registers.
    chained = walks_apart or ALL_AT_ONCE in text or "JAXQ_LOOP" in text
    return Interleaving(RUNS_TOGETHER, 1 if chained else None)


def learn_function(lines: Sequence[str], how: Interleaving) -> str:
    body = interleaved(lines, how.runs, how.lines) if how.lines else interleaved([WHOLE_STEP], how.runs)
    return LEARN.format(runs=how.runs, body=body)


def interleaved(lines: Sequence[str], runs: int, turn: int = 1) -> str:
    """The lines of a run once for each run, `turn` at a time. Those that open and close a loop serve all runs."""
    written: list[str] = []
    for of_a_run, group in groupby(lines, lambda line: RUN in line):
        block, copies = list(group), range(runs if of_a_run else 1)
        for first in range(0, len(block), turn):
            written += [line.replace(RUN, str(run)) for run in copies for line in block[first : first + turn]]
    return "\n".join(written)
