"""The table of peak memory. Each figure is that of a whole process, with Python, JAX and jaxq in it."""

from functools import partial

from .measuring import Budget, Cells, Row, in_new_process, peak_mb
from .studies import RUNS, tail_averages

CALLS = 3  # so that anything which a call leaves behind counts too
SAME_RECORDS, ONE_RECORD = "Numba", "Numba, without the last iterates"


def peak(program: str, runs: int, steps: int) -> float:
    if program == "jaxq":
        learn = tail_averages()
    else:
        from .peers import walking  # here, so that jaxq's process does not hold Numba

        learn = walking.with_last_iterates() if program == SAME_RECORDS else walking.tabular()
    for _ in range(CALLS):
        learn(runs, steps)
    return peak_mb()


def line(case: str, ours: float, other: str, theirs: float) -> Cells:
    return {"Case": case, "Peak MB": ours, "Against": other, "Its peak MB": theirs, "Ratio": ours / theirs}


def against_numba(runs: int, peers: list[str], budget: Budget) -> list[Cells]:
    steps = budget.of(3000)
    case, ours = f"{runs:,} runs of {steps:,} steps", in_new_process(peak, "jaxq", runs, steps)
    return [line(case, ours, peer, in_new_process(peak, peer, runs, steps)) for peer in peers]


def against_fewer_steps(budget: Budget) -> list[Cells]:
    many, few = budget.of(10**6), budget.of(2000)
    long, short = (in_new_process(peak, "jaxq", RUNS, steps) for steps in (many, few))
    return [line(f"{RUNS} runs of {many:,} steps", long, f"{few:,} steps", short)]


MEMORY: dict[str, Row] = {
    "many-steps": against_fewer_steps,
    "few-runs": partial(against_numba, RUNS, [SAME_RECORDS]),
    "short-runs": partial(against_numba, 65_536, [SAME_RECORDS, ONE_RECORD]),
}
