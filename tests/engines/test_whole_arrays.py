"""Steps that work on rows and whole tables, whose loops the compiler joins, splits and puts in vector lanes."""

from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxq
from jaxq.engines.compiler import interleaving
from tests.engines.harness import apart_at_first, assert_engines_agree
from tests.support import assert_close, assert_same_bits, awkward_mdp

rng = np.random.default_rng(0)
WIDE, PLACES = rng.normal(size=(6, 20)), rng.integers(0, 20, 20)
ODD = np.array([np.nan, np.inf, -np.inf, 1e300, -1e300, 0.999, -0.999, 1, -1, 0, 0.3, 7.5, -3.2, 2.0**31, 19, 20])
ROW_UPDATES = {
    "itself": lambda x, t: x.at[t.state].multiply(0.9),
    "itself backwards": lambda x, t: x.at[t.state].set(x[t.state, ::-1] + 1),
    "a row that may be itself": lambda x, t: x.at[t.state].add(0.5 * jnp.roll(x[t.next_state], 1)),
    "a window that overlaps": lambda x, t: lax.dynamic_update_slice(x, x[t.state, None, 1:], (t.state, 0 * t.state)),
    "two rows": lambda x, t: x.at[t.state].add(1).at[t.next_state].multiply(x[t.state] / 9),
    "two scatters": lambda x, t: x.at[t.state, PLACES].add(x[0] / 9).at[t.state, PLACES + 1].add(x[1] / 9),
    "a scatter that reads the last": lambda x, t: (y := x.at[0, PLACES].add(0.1)).at[0, PLACES[::-1]].add(y[0] / 9),
    "every entry in order": lambda x, t: x.at[jnp.indices(x.shape, sparse=True)].add(x[::-1] / 9),
    "every entry across": lambda x, t: x.at[jnp.indices((20, 6), sparse=True)[::-1]].set(x.reshape(20, 6)),
    "a trace": lambda x, t: (0.9 * x).at[t.state, t.action].set(1),
}


@pytest.mark.slow
@pytest.mark.parametrize("columns", [1, 3])
def test_writes_to_rows_read_the_old_table(columns):
    def update(tables, t, alpha):
        new = {name: how(tables[name], t) for name, how in ROW_UPDATES.items()}
        return new | {"a reader": tables["a reader"] + new["itself"][t.next_state].sum()}

    assert_engines_agree(update, dict.fromkeys([*ROW_UPDATES, "a reader"], WIDE), columns, steps=12)


@pytest.mark.slow
@pytest.mark.parametrize("how", list(ROW_UPDATES)[:3])
def test_a_row_and_its_average_may_share_a_loop(how):
    rule = jaxq.Rule(
        lambda q0: q0, lambda x, t, alpha: ROW_UPDATES[how](x, t), dims=("state", "atom"), sizes={"atom": 20}
    )
    mdp, options = awkward_mdp(0, n_states=6), {"rule": rule, "q0": WIDE, "burn_in": 0}
    fused = jaxq.simulate(mdp, 0.1, 20, 5, engine="fused", **options)
    log, x = jaxq.trajectory(fused), [WIDE]
    for state, next_state in zip(log.state, log.next_state, strict=True):
        t = SimpleNamespace(state=state, next_state=next_state)
        x.append(np.asarray(ROW_UPDATES[how](jnp.asarray(x[-1]), t)))
    np.testing.assert_allclose(fused.tail_average[0, 0], np.mean(x[:-1], axis=0), rtol=1e-5, equal_nan=False)


@pytest.mark.slow
@pytest.mark.parametrize("columns", [1, 3])
def test_indices_that_are_made_from_floats_stay_inside(columns):
    def update(state, t, alpha):
        table, x, read = state
        x = apart_at_first(t, alpha, [ODD, -ODD, ODD[::-1]], x)
        clipped, loose = ((x.clip(-1, 1) + 1) * 9.5).astype(int), x[:8].astype(jnp.int32)
        too_far = (x[8:].clip(-1, 1) * 25).astype(int)
        for tiles in (clipped, loose, too_far):
            read += table[tiles].sum() + table.at[tiles].get(mode="fill", fill_value=7).sum()
            table = table.at[tiles].add(1)
        return table, jnp.roll(x, 3), read + jnp.cos(3 * jnp.nan_to_num(x[0]).clip(-1, 1))

    assert_engines_agree(update, (WIDE[0], ODD, np.zeros(())), columns, steps=16)


@pytest.mark.slow
def test_arithmetic_is_split_from_a_loop_that_holds_another():
    centres = np.random.default_rng(1).normal(size=(30, 20))

    def update(x, t, alpha):
        weights = ((WIDE[1] * t.reward + 1) * WIDE[1] - 2) * (WIDE[1] + t.reward) * t.reward + WIDE[1]
        return 0.9 * x + alpha * weights + alpha * jnp.argmin((centres - t.reward) ** 2, axis=0)

    assert_engines_agree(update, WIDE[0], steps=5)


@pytest.mark.slow
def test_eight_stepsizes_in_a_vector_and_one_more():
    options = {"rule": jaxq.rules.soft_q(), "burn_in": 0, "stepsizes": np.arange(1, 10) / 10, "steps": 200, "runs": 5}
    assert_close(*(jaxq.simulate(awkward_mdp(0), engine=engine, **options) for engine in ("fused", "scan")))


@pytest.mark.slow
def test_a_long_study_interleaves_more_runs_and_gives_the_same_bits(monkeypatch):
    def study():
        return jaxq.simulate(awkward_mdp(0), [0.1, 0.2, 0.4], 200, 71, rule=jaxq.rules.soft_q(), burn_in=0)

    monkeypatch.setattr("jaxq.engines.cpu.usable_cores", lambda: 1)
    short = study()
    monkeypatch.setattr(interleaving, "LONG_STUDY", 0)
    assert_same_bits(study(), short)
