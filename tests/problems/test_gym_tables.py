"""Gymnasium models as people write their own."""

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.spaces import Discrete

import jaxq
from jaxq.envs import from_gymnasium


def corridor(first, second, last, *, actions=(0, 1)):
    """Going on pays 1 and then 2, so the values are 2.8, 2 and 0 at γ = 0.9. `last` is only a successor."""
    wait, go = actions
    return {
        first: {wait: [(1.0, first, 0, False)], go: [(1.0, second, 1, False)]},
        second: {wait: [(1.0, second, 0, False)], go: [(1.0, last, 2, True)]},
    }


class Own(gymnasium.Env):
    def __init__(self, P, observation_space=None, action_space=None, **attributes):
        self.P, self.observation_space, self.action_space = P, observation_space, action_space
        vars(self).update(attributes)

    def step(self, action):
        raise NotImplementedError


def values(mdp):
    return jaxq.solve(mdp).v.to_series().round(9).to_dict()


@pytest.mark.parametrize(
    ("states", "labels"),
    [
        ((0, 1, 2), (0, 1, 2)),
        ((30, 10, 20), (30, 10, 20)),
        (("hall", "den", "out"), ("hall", "den", "out")),
        (((0, 0), (np.int64(0), 1), np.array([1, 1])), ("(0, 0)", "(0, 1)", "(1, 1)")),
        (("a", "b", {"y": 1, "x": np.array([2])}), ("a", "b", "{'x': (2,), 'y': 1}")),
    ],
)
def test_a_table_keeps_its_labels(states, labels):
    P = corridor(*states, actions=("wait", "go"))
    for given in (P, Own(P, gymnasium.spaces.MultiBinary(2))):
        mdp = from_gymnasium(given, 0.9, start=states[0])
        assert values(mdp) == dict(zip(labels, [2.8, 2, 0], strict=True))
        assert (mdp.actions.tolist(), mdp.states[mdp.start.argmax()]) == (["wait", "go"], labels[0])


def test_a_bare_table_is_its_environments_model():
    env = gymnasium.make("FrozenLake-v1").unwrapped
    as_lists = [list(choices.values()) for choices in env.P.values()]
    assert (
        values(from_gymnasium(env.P, 0.9)) == values(from_gymnasium(as_lists, 0.9)) == values(from_gymnasium(env, 0.9))
    )


def test_spaces_may_start_from_one():
    P = corridor(1, 2, 3, actions=(1, 2)) | {3: {}}
    for table in (P, [list(choices.values()) for choices in P.values()]):
        mdp = from_gymnasium(Own(table, Discrete(3, start=1), Discrete(2, start=1), isd=[0, 1, 0]), 0.9)
        assert (values(mdp), mdp.actions.tolist(), mdp.start.tolist()) == ({1: 2.8, 2: 2, 3: 0}, [1, 2], [0, 1, 0])


def test_the_outermost_table_is_the_model():
    class Doubled(gymnasium.RewardWrapper):
        def __init__(self, env):
            super().__init__(env)
            self.P = {
                state: {action: [(p, to, 2 * r, end) for p, to, r, end in rows] for action, rows in choices.items()}
                for state, choices in env.unwrapped.P.items()
            }

    mdp = from_gymnasium(gymnasium.wrappers.TimeLimit(Doubled(FrozenLakeEnv()), 10), 0.99)
    assert jaxq.solve(mdp).v.values @ mdp.start == pytest.approx(2 * 0.5420259320)


class Windy(FrozenLakeEnv):
    def step(self, action):
        return super().step(action if self.P[self.s] and self.np_random.random() < 0.9 else 0)


def test_a_subclass_that_overrides_step_must_mend_its_table():
    class Child(Windy):
        pass

    class Mended(Windy):
        def __init__(self):
            super().__init__()
            self.P[0][1] = self.P[0][0]

    class Drawn(FrozenLakeEnv):
        def render(self):
            return ""

    for kind in (Windy, Child):
        with pytest.raises(ValueError, match="Windy overrides step and leaves P"):
            from_gymnasium(kind(), 0.9)
    assert from_gymnasium(Mended(), 0.9).shape == from_gymnasium(Drawn(), 0.9).shape == (16, 4)


def test_a_subclass_that_overrides_reset_needs_its_start():
    class Anywhere(FrozenLakeEnv):
        def reset(self, **options):
            return 4, {}

    with pytest.raises(ValueError, match=r"Anywhere overrides reset.*start="):
        from_gymnasium(Anywhere(), 0.9)
    assert from_gymnasium(Anywhere(), 0.9, start=4).start[4] == 1


@pytest.mark.parametrize("P", [{0: {0: [(1.0, 0, 0)]}}, [[[1.0]]], {}])
def test_a_table_in_another_form_is_told_the_form(P):
    with pytest.raises(ValueError, match=r"must list tuples of \(probability"):
        from_gymnasium(P, 0.9)


def test_arrays_take_observations_as_labels():
    moves = np.array([[[0, 1]], [[1, 0]]])
    for states, last in ((np.array([[0, 0], [0, 1]]), (0, 1)), ([{"x": 0}, {"x": 1}], {"x": 1})):
        mdp = jaxq.MDP.from_arrays(moves, [1, 0], 0.9, states=states, terminal=[last])
        assert values(mdp)[str(last)] == 0 and mdp.terminal.tolist() == [False, True]
