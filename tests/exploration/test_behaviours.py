"""Behaviours against the textbook's loop, and against their own stated probabilities."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxq
from jaxq.behaviours import epsilon_greedy, softmax
from jaxq.core.behaviour import Situation
from jaxq.stepsizes import by_visits
from tests.exploration import plain
from tests.exploration.plain import NOISY, QUIET
from tests.support import ENGINES, assert_close

SARSA = jaxq.rules.sarsa()
FORGETTING = jaxq.Rule(lambda q0: q0, lambda q, t, alpha: (0.99 * q).at[t.state, t.action].add(alpha * t.reward))
CASES = {
    "ε-greedy": (epsilon_greedy(0.2), plain.epsilon_greedy(0.2), False),
    "SARSA by visits": (
        epsilon_greedy(by_visits(0.5)),
        plain.epsilon_greedy(lambda k, n: (n.sum(1) + 1) ** -0.5),
        True,
    ),
    "schedule": (epsilon_greedy(optax.linear_schedule(1, 0, 60)), plain.epsilon_greedy(lambda k, n: 1 - k / 60), False),
    "SARSA softmax": (softmax(0.3), plain.softmax(0.3), True),
    "fixed": (None, plain.epsilon_greedy(1), True),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_a_study_has_the_law_of_the_textbook_loop(case):
    behaviour, weights, sarsa = CASES[case]
    budget = {"steps": 60, "runs": 4000, "episodes": 12, "time_limit": 4}
    rule = SARSA if sarsa else None
    result = jaxq.simulate(NOISY, 0.5, **budget, behaviour=behaviour, rule=rule, record="last", engine="fused")
    for name, expected in plain.textbook_loop(NOISY, weights, alpha=0.5, sarsa=sarsa, **budget).items():
        found = getattr(result, name).values[:, 0]
        found = found[:, NOISY.available] if found.ndim == 3 else found
        plain.assert_same_mean(found, expected, name)
        plain.assert_same_mean(found**2, expected**2, name)


@pytest.mark.slow
@pytest.mark.parametrize(("behaviour", "rule"), [(epsilon_greedy(0.2), SARSA), (softmax(), jaxq.rules.double_q())])
def test_the_engines_agree(behaviour, rule):
    options = {"behaviour": behaviour, "rule": rule, "episodes": 9, "time_limit": 7, "burn_in": 0, "at": [50]}
    scan, fused = (jaxq.simulate(NOISY, [0.1, by_visits()], 300, 5, **options, engine=e) for e in ("scan", "fused"))
    assert_close(scan, fused)
    np.testing.assert_array_equal(scan.visits, fused.visits)


@pytest.mark.slow
@pytest.mark.parametrize("rule", [SARSA, FORGETTING], ids=["SARSA", "with a loop"])
def test_a_run_is_the_same_when_many_take_turns(rule):
    options = {"behaviour": epsilon_greedy(0.2), "rule": rule, "record": "last", "engine": "fused"}
    few, many = (jaxq.simulate(NOISY, [0.01, 0.02], 300, runs, **options) for runs in (11, 32 * os.cpu_count()))
    np.testing.assert_array_equal(many.last[:11], few.last)
    assert not few.diverged.any()


def test_the_engines_choose_the_same_actions_among_ties_and_nan():
    class Choices(jaxq.Recorder):
        name, is_history = "choices", True  # so it stands, though such a table counts as diverged

        def init(self, learner):
            return jnp.zeros_like(learner)

        def update(self, memory, change):
            return memory.at[change.transition.state, change.transition.action].add(1)

        def read(self, memory, learner, steps):
            return memory.ravel()

    grid, rng = jaxq.envs.gridworld_4x4(), np.random.default_rng(0)
    values = np.array([np.nan, -np.inf, 0, 1])
    frozen = jaxq.Rule(lambda q0: jnp.asarray(values)[q0.astype(int)], lambda q, t, alpha: q)
    options = {"rule": frozen, "behaviour": epsilon_greedy(), "q0": rng.integers(4, size=(20, *grid.shape))}
    with pytest.warns(UserWarning, match="diverged"):
        scan, fused = (jaxq.simulate(grid, [0.1, 0.2], 50, 20, record=Choices(), engine=e, **options) for e in ENGINES)
    assert (scan.choices.values.sum(-1) == 50).all()
    np.testing.assert_array_equal(fused.choices, scan.choices)


@pytest.mark.parametrize("actions", [5, 8, 12], ids=["by one look-up", "by two", "by probabilities"])
def test_epsilon_greedy_draws_each_action_with_its_probability(actions):
    """The bits are spread over their whole range by a stride, so the error is far below that of random ones."""
    values = np.array([1, -np.inf, 1, 0, 1, *[0.5] * (actions - 5)])
    bits = np.arange(0, 2**32, 2053).astype(np.uint32)
    with jax.enable_x64(True):
        here = Situation(jnp.int32(0), jnp.array(values), jnp.isfinite(values), jnp.zeros(actions), 0.0, None)
        drawn = jax.jit(jax.vmap(lambda word: epsilon_greedy().draw(here, word, 0.03)))(bits)
    expected = 0.03 * np.isfinite(values) / (actions - 1) + 0.97 * (values == 1) / 3
    np.testing.assert_allclose(np.bincount(drawn, minlength=actions) / len(bits), expected, atol=3e-5)


def test_a_swept_parameter_gives_what_each_value_gives_alone():
    def run(epsilon, **params):
        return jaxq.simulate(QUIET, [0.1, 0.3], 200, 3, behaviour=epsilon_greedy(epsilon), burn_in=0, params=params)

    alone, swept = run(0.5), jaxq.rerun(run(0.1), params={"epsilon": [0.1, 0.5]})
    np.testing.assert_array_equal(swept.last.sel(epsilon=0.5), alone.last)
    assert swept.visits.dims == ("run", "stepsize", "epsilon", "state", "action")
    assert (swept.visits.sel(epsilon=0.1) != alone.visits).any()


def test_a_name_that_the_rule_and_the_behaviour_share_sets_both_but_defaults_stay_their_own():
    rule = jaxq.Rule(lambda q0: q0, lambda q, t, alpha, chance: jnp.zeros_like(q) + chance, params={"chance": 0.25})
    behaviour = jaxq.Behaviour(lambda here, chance: jnp.stack([1 - chance, chance]), params={"chance": 1})
    for params, seen, action in ((None, 0.25, 1), ({"chance": 0}, 0, 0)):
        result = jaxq.simulate(
            jaxq.envs.gridworld_1x3(), 0.1, 20, rule=rule, behaviour=behaviour, params=params, record="last"
        )
        assert (result.last.values == seen).all()
        assert result.visits.values[..., action].sum() == 20


def test_one_feature_for_each_pair_explores_as_the_table_does():
    rule = jaxq.rules.linear(np.eye(QUIET.available.size).reshape(*QUIET.shape, -1))
    table, linear = (
        jaxq.simulate(QUIET, 0.3, 200, 3, behaviour=epsilon_greedy(), rule=r, record="last") for r in (None, rule)
    )
    np.testing.assert_array_equal(linear.visits, table.visits)


@pytest.mark.slow
def test_the_pure_layer_takes_the_same_steps_and_sarsa_takes_the_action_that_it_announced():
    behaviour, source = epsilon_greedy(0.2), jaxq.sampler(NOISY, epsilon_greedy(0.5), time_limit=7)
    with jax.enable_x64(True):
        start = jaxq.init(source, seed=3, run=1, rule=SARSA, record="visits", episodes=9)
        end, t = jax.lax.scan(lambda s, _: jaxq.step(source, s, 0.1, SARSA, params={"epsilon": 0.2}), start, length=200)
        returns = np.asarray(end.read("episode_return"))
    result = jaxq.simulate(
        NOISY, 0.1, 200, [1], 3, rule=SARSA, behaviour=behaviour, time_limit=7, episodes=9, record="last"
    )
    np.testing.assert_allclose(np.asarray(end.q)[NOISY.available], result.last.values[0, 0][NOISY.available])
    np.testing.assert_array_equal(end.read("visits"), result.visits[0, 0])
    reward, ended, action, announced = map(np.asarray, (t.reward, t.ended, t.action, t.next_action))
    sums = [episode.sum() for episode in np.split(reward, np.flatnonzero(ended) + 1)[:9]]
    np.testing.assert_allclose([returns, result.episode_return[0, 0]], [sums, sums])
    np.testing.assert_array_equal(action[1:][~ended[:-1]], announced[:-1][~ended[:-1]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"behaviour": lambda here: here.available * 0.2}, "must sum to 1"),
        ({"behaviour": lambda here: jnp.full(4, 0.25)}, "unavailable action must have probability 0"),
        ({"behaviour": lambda here: jnp.ones(3) / 3}, "each of the 4 actions"),
        ({"behaviour": lambda here: here.values / here.values.sum()}, "between 0 and 1"),
        ({"behaviour": lambda here: 1.0 * (here.values == here.values.max())}, "must sum to 1"),
        ({"behaviour": epsilon_greedy(), "params": {"epsilon": [0.1, 1.5]}}, "epsilon is 1.5"),
        ({"behaviour": epsilon_greedy(), "params": {"eps": 0.1}}, "You can set epsilon"),
        ({"behaviour": epsilon_greedy(lambda k: 1 - k / 50)}, "step 99.*schedule of epsilon"),
        ({"behaviour": softmax(lambda k: 0.999 - k / 100), "rule": SARSA}, "step 100.*schedule of temperature"),
        ({"behaviour": softmax(), "rule": jaxq.rules.td0()}, "only the values of states"),
        ({"behaviour": softmax(), "sampling": "synchronous"}, "follows no trajectory"),
        ({"episodes": 10**12}, "fewer episodes"),
        ({"episodes": 0}, "episodes is 0"),
        ({"time_limit": 2.5}, "time_limit is 2.5"),
        ({"diverged_above": -1}, "positive number"),
    ],
)
def test_bad_input_is_refused_before_the_run(arguments, message):
    with pytest.raises(ValueError, match=message):
        jaxq.simulate(QUIET, 0.1, 100, **arguments)


def test_bad_settings_are_refused_at_once():
    for build, value, message in (
        (epsilon_greedy, -0.1, "0 to 1"),
        (softmax, 0, "above 0"),
        (softmax, [1, 2], "sweep"),
    ):
        with pytest.raises((ValueError, TypeError), match=message):
            build(value)
    with pytest.raises(TypeError, match=r"function\(here, bonus\)"):
        jaxq.Behaviour(lambda here: here.available, params={"bonus": 1})
    with pytest.raises(ValueError, match="ever ends"):
        jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, 10, episodes=3)


def fails_midway(here):
    return jnp.where(here.step == 40, 2, 1) * here.available / here.available.sum()


def test_a_next_action_that_is_not_valid_marks_the_run_too():
    endless = jaxq.envs.gridworld_1x3()
    with pytest.warns(UserWarning, match="probabilities that are not valid"):
        result = jaxq.simulate(endless, 0.1, 100, 3, behaviour=fails_midway, rule=SARSA, record="last")
    assert result.diverged.all()


def test_probabilities_that_fail_only_during_the_run_mark_it_and_keep_its_earlier_episodes():
    with pytest.warns(UserWarning, match="probabilities that are not valid"):
        result = jaxq.simulate(QUIET, 0.1, 100, 3, behaviour=fails_midway, time_limit=1, episodes=50, record="last")
    assert result.diverged.all()
    assert np.isfinite(result.episode_return.values[..., :40]).all()
    assert np.isnan(result.episode_return.values[..., 40]).all()


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_a_softmax_whose_temperature_reaches_zero_is_greedy(engine):
    bandit = jaxq.MDP.from_arrays(np.ones((1, 3, 1)), [[1, 2, 2]], 0.0, action_axis=1)
    options = {"behaviour": softmax(lambda k: jnp.maximum(5 - k / 10, 0)), "engine": engine, "record": "visits"}
    cooled = jaxq.simulate(bandit, 1.0, 50, **options)
    later = (jaxq.extend(cooled, 2050).visits - cooled.visits).values.ravel()
    assert (later[0], later.sum()) == (0, 2000)
    assert later[1] == pytest.approx(1000, abs=4 * np.sqrt(2000 / 4))


def test_a_behaviour_may_be_rounded_as_a_row_of_p_may():
    bandit = jaxq.MDP.from_arrays(np.ones((1, 3, 1)), [[1, 2, 3]], 0.5, action_axis=1)
    rounded, exact = (jaxq.simulate(bandit, 0.1, 100, behaviour=[third] * 3).last for third in (0.333333, 1 / 3))
    np.testing.assert_allclose(rounded, exact, equal_nan=False)
    np.testing.assert_allclose(jaxq.solve(bandit, [0.333333] * 3).v, 4)


@pytest.mark.parametrize("explorer", [jaxq.behaviours.softmax, jaxq.behaviours.epsilon_greedy])
def test_a_schedule_that_rounds_to_below_zero_is_greedy(explorer):
    mdp, behaviour = jaxq.MDP.from_arrays([[[1], [1]]], [[1, 0]], 0.5), explorer(optax.linear_schedule(1.0, 0.0, 100))
    visits = jaxq.simulate(mdp, 0.1, 200, behaviour=behaviour, record="visits", at=[100, 200]).visits_at
    assert visits.diff("step").values.ravel().tolist() == [100, 0]
