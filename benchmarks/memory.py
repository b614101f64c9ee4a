"""The table of peak memory. Each figure is that of a whole process, with Python, JAX and jaxq in it."""

from functools import partial

from .measuring import Budget, Cells, Row, in_new_process, peak_mb
from .studies import RUNS, tail_averages

CALLS = 3  # so that anything which a call leaves behind counts too


def peak(program: str, runs: int, steps: int) -> float:
    if program == "Numba":
        from .peers.walking import tabular  # here, so that jaxq's process does not hold Numba

        learn = tabular()
    else:
        learn = tail_averages()
    for _ in range(CALLS):
        learn(runs, steps)
    return peak_mb()


def line(case: str, ours: float, other: str, theirs: float) -> list[Cells]:
    return [{"Case": case, "Peak MB": ours, "Against": other, "Its peak MB": theirs, "Ratio": ours / theirs}]


def against_numba(runs: int, budget: Budget, steps: int = 3000) -> list[Cells]:
    ours, theirs = (in_new_process(peak, program, runs, budget.of(steps)) for program in ("jaxq", "Numba"))
    return line(f"{runs:,} runs of {budget.of(steps):,} steps", ours, "Numba", theirs)


def against_fewer_steps(budget: Budget) -> list[Cells]:
    many, few = budget.of(2 * 10**6), budget.of(2000)
    long, short = (in_new_process(peak, "jaxq", RUNS, steps) for steps in (many, few))
    return line(f"{RUNS} runs of {many:,} steps", long, f"{few:,} steps", short)


MEMORY: dict[str, Row] = {
    "many-steps": against_fewer_steps,
    "few-runs": partial(against_numba, RUNS),
    "short-runs": partial(against_numba, 65_536),
}
