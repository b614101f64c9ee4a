"""Labels, order and idle columns change no answer from a log, and reading one loses nothing."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxq

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

GAMMA, STATES, ACTIONS, UNITS = 0.8, 4, 3, 80
END = STATES
FORMS = ["rows", "weights", "counts", "panel"]


def random_rows(seed):
    """Units of one episode each, which ends or is cut short. Actions 0 and 1 nearly tie, and that widens intervals."""
    rng, rows = np.random.default_rng(seed), []
    moves = rng.dirichlet([3] * STATES + [1], (STATES, ACTIONS))
    means = 2 * rng.random((STATES, ACTIONS)) + [1, 1, 0]
    moves[:, 1], means[:, 1] = moves[:, 0], means[:, 0]
    for unit in range(UNITS):
        state, length = rng.integers(STATES), rng.integers(5, 30)
        for step in range(length):
            action = rng.integers(ACTIONS)
            later, reward = rng.choice(STATES + 1, p=moves[state, action]), round(rng.normal(means[state, action]), 1)
            rows.append((unit, step, state, action, reward, later, later == END, later != END and step == length - 1))
            if (state := later) == END:
                break
    names = ["unit", "time", "state", "action", "reward", "next_state", "terminated", "truncated"]
    return pd.DataFrame(rows, columns=names).assign(w=rng.integers(1, 4, len(rows)))


def as_panel(rows):
    """Each unit gets a last row with no action. Where its episode ended, that row holds the last reward."""
    last = rows[rows.terminated | rows.truncated]
    prize = last.reward * last.terminated
    arrivals = last.assign(time=last.time + 1, state=last.next_state, action=None, reward=prize, truncated=False)
    moves = rows.assign(reward=rows.reward * ~rows.terminated, terminated=False, action=rows.action.astype(object))
    return pd.concat([moves, arrivals]).sort_values("time", kind="stable").drop(columns="next_state")


def read(rows, form, source=lambda rows: rows):
    columns = {"weights": {"weight": "w"}, "counts": {"count": "w"}}.get(form)
    return jaxq.read_log(source(as_panel(rows) if form == "panel" else rows), columns, panel=form == "panel")


def answers(log, states=range(STATES), actions=range(ACTIONS)):
    """Every number that a log gives, with the states and actions in this order."""
    states, actions = list(states)[:STATES], list(actions)
    mdp, best = log.to_mdp(GAMMA), jaxq.recommend(log, GAMMA)
    found, together = (jaxq.estimate(log, GAMMA, simultaneous=each) for each in (False, True))
    tables = {"q": jaxq.solve(mdp).q, "policy": best.policy, "visits": log.visits, "band": together.upper}
    tables |= {name: getattr(found, name) for name in ("estimate", "lower", "upper", "reliable")}
    numbers = {name: table.sel(state=states, action=actions).values for name, table in tables.items()}
    numbers |= {"start": mdp.start[log.states.get_indexer(states)], "v": found.v.lower.sel(state=states).values}
    values = {"own": jaxq.evaluate(log, {states[0]: actions[2]}, GAMMA), "value": best.value, "gain": best.gain}
    numbers |= {name: [each.estimate, each.lower, each.upper, each.reliable] for name, each in values.items()}
    return numbers | {"table": best.table.set_index("state").upper[states].fillna(0).values}


def assert_same(found, expected):
    for name, numbers in expected.items():
        assert_allclose(found[name], numbers, rtol=1e-5, atol=1e-9, equal_nan=False, err_msg=name)


@pytest.mark.parametrize(("seed", "form"), list(enumerate(FORMS)))
def test_renaming_states_actions_and_units_changes_only_labels(seed, form):
    rows, rng = random_rows(seed), np.random.default_rng(seed)
    states, actions = rng.permutation(list("vwxyz")), 10 * np.roll(range(ACTIONS), 1) - 7
    renamed = rows.assign(
        state=states[rows.state],
        next_state=states[rows.next_state],
        action=actions[rows.action],
        unit=[f"id {number}" for number in rng.permutation(UNITS)[rows.unit]],
    )
    assert_same(answers(read(renamed, form), states, actions), answers(read(rows, form)))


@pytest.mark.parametrize(("seed", "form"), list(enumerate(FORMS, start=10)))
def test_the_order_of_units_changes_nothing(seed, form):
    rows = random_rows(seed)
    rows["place"] = np.random.default_rng(seed).permutation(UNITS)[rows.unit]
    order = ["time", "place"] if seed % 2 else ["place", "time"]  # the units take turns, or follow each other
    assert_same(answers(read(rows.sort_values(order), form)), answers(read(rows, form)))


@pytest.mark.parametrize(("form", "kind"), list(zip(FORMS, ["csv", "parquet"] * 2, strict=True)))
def test_columns_that_are_moved_respelt_or_unused_change_nothing(form, kind, tmp_path):
    rows, rng = random_rows(20), np.random.default_rng(20)

    def saved(rows):
        idle = {"dose": rng.random(len(rows)), "note": rng.choice(["NA", "a, b", None], len(rows)), "blank": None}
        rows = rows.assign(**idle).sample(frac=1, axis=1, random_state=rng).rename(columns=str.title)
        getattr(rows, f"to_{kind}")(tmp_path / f"rows.{kind}", index=False)
        return tmp_path / f"rows.{kind}"

    assert_same(answers(read(rows, form, saved)), answers(read(rows, form)))


@pytest.mark.parametrize("seed", range(30, 33))
@pytest.mark.parametrize("form", FORMS)
def test_no_row_and_no_reward_is_lost(seed, form):
    rows = random_rows(seed)
    found = read(rows, form).to_dataframe()
    names = ["unit", "state", "action", "reward", "next_state", "terminated", "truncated"]
    assert found[names].values.tolist() == rows[names].values.tolist()


@pytest.mark.parametrize("offset", [-100, 100])
def test_a_constant_in_every_reward_moves_every_value_alike(offset):
    """It would not, if any state that no row leaves were taken to be worth some fixed amount."""
    rows = random_rows(40)
    rows = rows[~rows.terminated | (rows.terminated.cumsum() == 1)].assign(terminated=False)
    plain, moved = (read(rows.assign(reward=rows.reward + more), "rows") for more in (0, offset))
    assert plain.successor_only.any()
    shift = offset / (1 - GAMMA)
    assert jaxq.evaluate(moved, 0, GAMMA).estimate == pytest.approx(jaxq.evaluate(plain, 0, GAMMA).estimate + shift)
    assert jaxq.recommend(moved, GAMMA).changed.equals(jaxq.recommend(plain, GAMMA).changed)
    before, after = (jaxq.estimate(log, GAMMA).estimate.values[:STATES] for log in (plain, moved))
    assert_allclose(after, before + shift, equal_nan=False)
