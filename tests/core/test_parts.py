"""Each part of the step alone, with and without jit."""

import chex
import jax.numpy as jnp
import numpy as np
import pytest
from absl.testing import parameterized

import jaxq
from jaxq.core.philox import Clock, seed_words
from jaxq.core.recorder import Request, keepers
from jaxq.core.replay import Replay
from jaxq.core.step import learn
from jaxq.core.sweep import Sweep
from jaxq.core.walk import Walk
from jaxq.recorders import NAMED
from tests.support import awkward_mdp

MDP = awkward_mdp(0)
CLOCK = Clock.at(seed_words(3), 1, 6)
SOURCES = {
    "walk": (lambda: Walk.of(MDP), ()),
    "replay": (lambda: Replay.of(jaxq.trajectory(jaxq.simulate(MDP, 0.1, 50)), 0.9, MDP.available), ()),
    "sweep of pairs": (lambda: Sweep.of_pairs(MDP), (MDP.available.sum(),)),
    "sweep of states": (lambda: Sweep.of_states(MDP, None), (MDP.n_states,)),
}


@pytest.mark.slow
class PartsTest(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    @parameterized.parameters(*SOURCES)
    def test_a_source_draws_the_same_ahead_as_one_step_at_a_time(self, name):
        make, batch = SOURCES[name]

        @self.variant
        def drawn(source):
            position = source.first_position(CLOCK)
            rows, positions = source.draw(position, CLOCK, 3)
            third = source.draw(positions[1], CLOCK.later(2), 1)
            return (rows[2:], positions[2:]), third, source.transition(rows[0], CLOCK)

        ahead, singly, seen = drawn(make())
        chex.assert_trees_all_equal(ahead, singly)
        chex.assert_shape([seen.state, seen.action, seen.reward, seen.next_state, seen.discount, seen.key], batch)
        chex.assert_shape(seen.next_available, (*batch, MDP.n_actions))
        assert MDP.available[seen.state, seen.action].all()

    @chex.variants(with_jit=True, without_jit=True)
    @parameterized.parameters(*NAMED)
    def test_a_recorder_keeps_its_shapes_and_leaves_the_learner_alone(self, name):
        recorder, update = NAMED[name].of(Request((name,), 0.0, table=MDP.shape)), jaxq.rules.q_learning().update
        seen, q, alpha = Walk.of(MDP).transition(0, CLOCK), jnp.ones(MDP.shape), jnp.array(0.5)
        recorders = keepers((recorder,))
        memories = {memory: keeper.init(q) for memory, keeper in recorders.items()}
        step = self.variant(lambda *parts: learn(update, *parts, transition=seen, alpha=alpha, step=jnp.array(0.0)))
        after, kept = step(recorders, q, memories)
        chex.assert_trees_all_close(after, update(q, seen, alpha))
        chex.assert_trees_all_equal_shapes_and_dtypes(kept, memories)
        shown = recorder.read(kept.get(recorder.memory), after, 1.0)
        chex.assert_rank(shown, len(recorder.dims(("state", "action"))))
        chex.assert_tree_all_finite(shown)


def test_a_rule_that_changes_its_shape_is_caught():
    seen = Walk.of(MDP).transition(0, CLOCK)
    with pytest.raises(AssertionError):
        learn(lambda q, t, alpha: q[0], {}, np.ones(MDP.shape), {}, transition=seen, alpha=0.1, step=0.0)
