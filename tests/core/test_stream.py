import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxq
from jaxq.core.alias import alias_tables, whole_masses
from jaxq.core.philox import Clock, Stream, philox, seed_words, step_bits
from tests.support import awkward_mdp

ONES = 0xFFFFFFFF


@pytest.mark.parametrize(
    ("counter", "key", "words"),
    [  # the known answers of Salmon and others' Random123
        ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([ONES] * 4, [ONES] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            [0xA4093822, 0x299F31D0],
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_philox_known_answers(counter, key, words):
    assert philox(np.array(key, np.uint32), *np.array(counter, np.uint32)).tolist() == words


def test_counter_layout():
    key, step = seed_words(2**32 + 5), 2**35 + 6
    with jax.enable_x64(True):
        bits = step_bits(Clock.at(key, 7, step), Stream.RESTART, 1)
    assert key.tolist() == [5, 1]
    assert bits[0] == philox(key, np.uint32(1), np.uint32(2), np.uint32(7), np.uint32(1))[2]


def test_the_stream_that_stored_results_rely_on():
    log = jaxq.trajectory(jaxq.simulate(jaxq.envs.frozen_lake(["SFS", "FHG"]), 0.1, 16, runs=[3], seed=2**40 + 1))
    assert log.pair.tolist() == [0, 12, 2, 1, 1, 13, 9, 0, 0, 13, 15, 15, 2, 1, 13, 15]


@given(st.lists(st.lists(st.floats(1e-6, 1), min_size=1, max_size=40), min_size=1, max_size=5))
def test_alias_tables_hold_each_mass_exactly(weights):
    group = np.repeat(np.arange(len(weights)), [len(row) for row in weights])
    mass = whole_masses(group, np.concatenate(weights))
    tables, held = alias_tables(group, mass), np.zeros(len(mass), np.int64)
    for cursor in tables.cursor.tolist():
        capacity = 1 << (cursor & 31)
        for position in range(2**32 // capacity):
            slot = (cursor >> 5) + position
            kept = int(tables.threshold[slot]) - position * capacity
            held[tables.item[slot]] += kept
            held[tables.item[tables.alias[slot]]] += capacity - kept
    assert held.tolist() == mass.tolist()


@pytest.mark.slow
def test_sampled_frequencies_match_the_model():
    mdp = awkward_mdp(1)
    behaviour = np.random.default_rng(0).uniform(0.2, 1, mdp.shape) * mdp.available
    behaviour /= behaviour.sum(1, keepdims=True)
    log = jaxq.trajectory(jaxq.simulate(mdp, 0.1, 200_000, behaviour=behaviour))
    for pair, reward, chance in zip(mdp.pair, mdp.reward, mdp.probability * behaviour.ravel()[mdp.pair], strict=True):
        drawn = log.reward[log.state == pair // mdp.n_actions] == reward
        assert abs(drawn.mean() - chance) <= 4 * np.sqrt(chance * (1 - chance) / len(drawn))
    restarts = log.state[1:][log.terminated[:-1]]
    assert np.abs(np.bincount(restarts) / len(restarts) - mdp.restart).max() < 4 * np.sqrt(0.16 / len(restarts))
    assert not log.breaks.any()
