"""Only what was changed changes."""

import warnings

import pytest

import jaxq
from tests.support import assert_same_bits

LINE = jaxq.envs.gridworld_1x3()
GIVEN = {"stepsizes": 0.1, "steps": 1000, "burn_in": 30, "test_function": "sup_error", "target": 3.0, "q0": 1.0}
DEFAULTS = {"stepsizes": 0.1, "steps": 1000, "test_function": "sup_error"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "changes"),
    [
        (GIVEN, {"steps": 2000}),
        (GIVEN, {"rule": jaxq.rules.double_q()}),
        (GIVEN, {"test_function": "sup_error"}),
        (GIVEN | {"behaviour": [0, 1]}, {"behaviour": None}),
        (DEFAULTS, {"steps": 2000}),
        (DEFAULTS, {"rule": jaxq.rules.td0()}),
        (DEFAULTS | {"behaviour": [0, 1]}, {"behaviour": None}),
        (DEFAULTS | {"rule": jaxq.rules.td0()}, {"behaviour": [0.2, 0.8]}),
        (DEFAULTS | {"rule": jaxq.rules.synchronous(LINE)}, {"rule": None}),
        (DEFAULTS | {"sampling": "synchronous"}, {"seed": 4}),
    ],
)
def test_a_rerun_is_the_call_with_those_changes(arguments, changes, tmp_path):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*will go unseen")
        result = jaxq.simulate(LINE, **arguments)
        result.save(tmp_path / "r.nc")
        for start in (result, jaxq.load(tmp_path / "r.nc"), jaxq.rerun(result)):
            assert_same_bits(jaxq.rerun(start, **changes), jaxq.simulate(LINE, **arguments | changes))


def test_a_burn_in_that_the_steps_have_no_room_for_is_named():
    with pytest.warns(UserWarning, match="burn_in was 30"):
        assert jaxq.rerun(jaxq.simulate(LINE, **GIVEN), steps=20).burn_in == 10
