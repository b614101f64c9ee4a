import jax
import numpy as np
import pytest

from jaxq.core.alias import alias_tables, draw_slot, slot_rows, whole_masses
from jaxq.core.outcome_tables import OutcomeTables


@pytest.mark.parametrize(("sizes", "width"), [([1, 3, 2, 7], 8), ([1, 900, 2, 3], None), ([2, 1, 1, 600], None)])
def test_a_draw_gives_the_outcome_that_the_walk_would(sizes, width):
    rng, group = np.random.default_rng(0), np.repeat(np.arange(4), sizes)
    alias = alias_tables(group, whole_masses(group, np.concatenate([rng.dirichlet(np.ones(n)) for n in sizes])))
    present = np.array([True, False, True, True, True, False])
    tables, outcomes = OutcomeTables.of(alias, present)
    which = rng.integers(4, size=4000)
    bits = np.append(rng.integers(2**32, size=3900), np.repeat([0, 2**32 - 1], 50)).astype(np.uint32)
    with jax.enable_x64(True):
        rows = tables.draw_row(np.flatnonzero(present)[which], bits)
        slots = slot_rows(alias, np.zeros_like(alias.alias))
        expected = jax.vmap(draw_slot, (None, 0, 0))(slots, alias.cursor[which], bits)[0]
    assert tables.width == width
    np.testing.assert_array_equal(outcomes[rows], alias.item[expected])
    np.testing.assert_array_equal(group[outcomes[rows]], which)
