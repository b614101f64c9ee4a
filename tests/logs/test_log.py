import numpy as np
import pandas as pd
import pytest

import jaxq
from tests.support import ENGINES, plain_loop


def log_of(**columns):
    return jaxq.read_log(pd.DataFrame(columns))


@pytest.mark.parametrize("engine", ENGINES)
def test_breaks_are_counted_and_are_not_endings(engine):
    log = log_of(s=[1, 2, 1, 3], a=1, r=[1.0, 2, 3, 4], sp=[2, 3, 2, 1])
    assert (log.describe().breaks, log.terminated.any()) == (2, False)
    last = jaxq.replay(log, 0.5, 0.9, q0=5, engine=engine).last[0, 0]
    assert last.state.values.tolist() == [1, 2, 3]
    np.testing.assert_allclose(last, plain_loop(log, 0.9, lambda k, n: 0.5, 5)[-1])


def test_scattered_ids_give_a_table_of_their_number():
    ids = np.random.default_rng(0).choice(np.arange(150101, 302021), 500, replace=False)
    result = jaxq.replay(log_of(s=ids, a="go", r=1.0, sp=np.roll(ids, -1)), 0.1, 0.9)
    assert result.last.state.values.tolist() == sorted(ids)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("flags", "value"),
    [
        ({"truncated": True}, 10),
        ({"terminated": True}, 1),
        ({"done": True}, 1),
        ({"done": True, "truncated": True}, 10),
        ({"episode": range(1000)}, 10),
    ],
)
def test_only_termination_stops_bootstrapping(engine, flags, value):
    log = log_of(s=[0] * 1000, a=0, r=1, sp=0, **flags)
    assert jaxq.replay(log, 0.5, 0.9, engine=engine).last.item() == pytest.approx(value)
    assert jaxq.solve(log.to_mdp(0.9)).q.item() == pytest.approx(value)
    assert log.describe().episodes == 1000


@pytest.mark.parametrize("engine", ENGINES)
def test_one_over_visits_is_the_mean(engine):
    log = log_of(s=0, a=[0, 1, 0, 1, 0], r=[1, 9, 2, 9, 6], sp=0, terminated=True)
    assert jaxq.replay(log, jaxq.stepsizes.by_visits(), 0.9, q0=50, engine=engine).last.values.ravel() == pytest.approx(
        [3, 9]
    )


def test_thin_data_is_named_and_not_learned():
    log = log_of(s=["a", "a", "b"], a=["x", "x", "y"], r=0, sp=["b", "a", "c"])
    summary = log.describe()
    assert summary.successor_only.tolist() == ["c"]
    assert summary.seen_once.tolist() == [("b", "y")]
    assert ("a", "y") in summary.never_seen
    assert jaxq.replay(log, 0.1, 0.9).last[0, 0].notnull().values.tolist() == (log.visits > 0).values.tolist()
