"""From `simulate` to the GPU and back, each engine gives what scan gives on the CPU."""

import jax.numpy as jnp
import numpy as np
import pytest

from tests.engines import test_everyday_functions as everyday
from tests.engines import test_loops, test_sanitizers
from tests.engines.emulation import keep_scan_on_the_cpu, pretend_the_card_has, trust_kernels
from tests.engines.harness import assert_engines_agree
from tests.engines.random_rules import random_rule
from tests.gpu.cases import CASES, LAKE, SMALL, SOURCES, check_on_the_gpu, simulation
from tests.support import EVERYTHING, all_but

pytestmark = [pytest.mark.gpu, pytest.mark.slow]


@pytest.mark.parametrize("case", all_but(CASES, *SOURCES, "by visits", "swept", "network"))
def test_the_kernel(case):
    check_on_the_gpu(CASES[case], "fused", 1e-4 if case == "network" else 1e-9)


@pytest.mark.thorough
@pytest.mark.parametrize("case", SOURCES)
def test_scan(case):
    check_on_the_gpu(SOURCES[case], "scan")


@pytest.mark.parametrize("mdp", [SMALL, pytest.param(LAKE, marks=pytest.mark.thorough)], ids=["many starts", "one"])
def test_tables_in_global_memory(mdp, monkeypatch):
    """The averages and the visits are then added to without being read."""
    pretend_the_card_has(monkeypatch, block_shared_bytes=0)
    check_on_the_gpu(simulation(mdp, [0.1, 0.3], q0=1, burn_in=0, record=(*EVERYTHING, "visits")), "fused")


@pytest.fixture
def unaided(monkeypatch):
    """The test makes the only check, with a reference from the CPU."""
    trust_kernels(monkeypatch)
    keep_scan_on_the_cpu(monkeypatch)


def test_only_a_table_that_is_never_read_is_added_to_unseen(unaided, monkeypatch):
    def update(state, t, alpha):
        unread, also_read, total_read, twice, moved, whole, seen = state
        pair, amount = (t.state, t.action), alpha * t.reward
        total = total_read[pair] + amount
        return (
            unread.at[pair].add(amount),
            also_read.at[pair].add(amount),
            total_read.at[pair].set(total),
            twice.at[pair].add(amount).at[t.next_state, t.action].add(1),
            moved.at[t.next_state, t.action].set(moved[pair] + amount),
            whole + jnp.int32(1),
            seen + also_read[pair] * total,
        )

    pretend_the_card_has(monkeypatch, block_shared_bytes=0)
    assert_engines_agree(update, (*np.ones((5, 6, 4)), np.arange(40, dtype=np.int32), np.float64(0)), steps=21)


def test_a_random_rule(unaided):
    assert_engines_agree(*random_rule(100, columns=2, length=12), steps=3)


@pytest.mark.thorough
@pytest.mark.parametrize("room", [0, 2**16])
def test_wild_indices(room, unaided, monkeypatch):
    pretend_the_card_has(monkeypatch, block_shared_bytes=room)
    assert_engines_agree(*test_sanitizers.wild_rule(), steps=20)


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["Dyna-Q", "any", "tiled"])  # the other takes more scratch than a GPU allows
def test_a_users_loop(name, unaided):
    assert_engines_agree(*test_loops.RULES[name](), steps=9)


@pytest.mark.usefixtures("unaided")
class TestEverydayFunctions:
    test_values = staticmethod(everyday.test_everyday_functions_give_the_values_of_jax)
    test_names = staticmethod(everyday.test_the_64th_name_may_be_a_loop_counter)
    test_many_actions = staticmethod(everyday.test_exploring_among_many_actions)
    test_keys = staticmethod(everyday.test_a_learner_that_keeps_the_words_of_a_key)
    pytestmark = pytest.mark.thorough
