from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import jaxq
from experiments.decisions import judged, mean_and_error
from experiments.ward import ward


def test_the_ward_is_as_its_description_says():
    mdp, behaviour = ward()
    logged, best = (mdp.start @ jaxq.solve(mdp, policy=policy).v.values for policy in (behaviour, None))
    assert (mdp.shape, logged, best) == ((702, 25), pytest.approx(0.78, abs=0.005), pytest.approx(0.875, abs=0.005))


def test_a_wrong_or_missing_interval_does_not_cover():
    mdp = jaxq.MDP.from_arrays(np.tile([0.0, 1], (2, 3, 1)), [[0, 1, 3], [0, 0, 0]], 1, terminal=[1])
    action, noise = np.arange(600) % 3, np.random.default_rng(0).normal(size=600)
    rows = pd.DataFrame({"s": 0, "a": action, "r": np.array([0, 1, 3])[action] + noise, "sp": 1, "terminated": True})
    found = jaxq.recommend(jaxq.read_log(rows), 1)
    right = judged(found, mdp, logged=4 / 3)
    assert (right["true_value"], right["covers"], right["gain_covers"], right["table_covers"]) == (3, 1, 1, 1)
    for lower in (3.01, np.nan):
        assert judged(replace(found, value=replace(found.value, lower=lower)), mdp, logged=4 / 3)["covers"] == 0


def test_a_share_has_an_error_even_if_all_logs_agree():
    assert mean_and_error(pd.Series([1.0] * 20)) == (1, 0.05)
    assert np.isnan(mean_and_error(pd.Series([0.3, 0.4, np.nan]))).all()
