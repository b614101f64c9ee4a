"""The textbook's numbers are met by the right learners, and missed by slightly wrong ones."""

import pytest

import jaxq
from experiments import cliff_walking, maximisation_bias
from experiments.claims import FAILS, HOLDS, judge


@pytest.mark.slow
@pytest.mark.parametrize("module", [cliff_walking, maximisation_bias], ids=lambda module: module.TITLE)
def test_the_verdicts_tell_the_right_exploration_from_twice_as_much(module):
    def verdicts(epsilon):
        def simulate(*arguments, **options):
            return jaxq.simulate(*arguments, **options | {"behaviour": jaxq.behaviours.epsilon_greedy(epsilon)})

        return judge(module.CLAIMS, module.compute(simulate, **module.QUICK)["measures"]).verdict.tolist()

    assert set(verdicts(0.1)) == {HOLDS}
    assert verdicts(0.2).count(FAILS) >= 2
