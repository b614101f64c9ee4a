"""The machine code for an H100 does what the kernel's source intends."""

import pytest

from tests.gpu.cases import GRID, LAKE
from tests.gpu.machine_code import STEPS_A_ROUND, q_learning, read

pytestmark = [pytest.mark.stand_in, pytest.mark.slow]  # for nvdisasm


@pytest.mark.parametrize("mdp", [GRID, pytest.param(LAKE, marks=pytest.mark.thorough)], ids=["grid", "lake"])
def test_the_walk_overlaps_the_updates_and_no_step_waits_for_the_averages(mdp):
    _, spilled_bytes, loop, _ = read(q_learning(mdp, 65_536)[-1])

    def places(part):
        return [place for place, name in enumerate(loop) if part in name]

    assert (spilled_bytes, places("BRA")) == (0, [len(loop) - 1])
    assert any(places("LDS")[0] < slot < places("STS")[-1] for slot in places(".128"))
    assert (len(places("STS")), len(places("RED")), places("STG")) == (STEPS_A_ROUND, STEPS_A_ROUND, [])
