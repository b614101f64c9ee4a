"""Loading takes less than twice the memory of the file, whatever fills it."""

import tracemalloc

import pytest

import jaxq

GRID = jaxq.envs.gridworld_4x4()
RESULTS = {
    "chosen steps": lambda: jaxq.simulate(GRID, [0.1, 0.2], 50, 100, at=range(1, 51)),
    "runs": lambda: jaxq.simulate(GRID, [0.1, 0.2], 50, 2500),
    "a log": lambda: jaxq.replay(jaxq.trajectory(jaxq.simulate(GRID, 0.1, 500_000)), 0.1, 0.9),
}


@pytest.mark.slow
@pytest.mark.parametrize("filling", RESULTS)
def test_the_peak_is_under_twice_the_file(filling, tmp_path):
    RESULTS[filling]().save(path := tmp_path / "r.nc")
    jaxq.load(path)  # the first call imports modules
    tracemalloc.start()
    try:
        jaxq.load(path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 0.9 < peak / path.stat().st_size < 2
