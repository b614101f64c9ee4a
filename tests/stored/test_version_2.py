"""Files of version 2 that hold fingerprints, written with JAX 0.10.2. Other versions of JAX must take them too.

A change to jaxq that alters what these rules trace to fails here. Raise jaxq's version with it, so that files from
before are compared by their constants and samples.
"""

import shutil
from pathlib import Path

import optax
import pytest

import jaxq
from tests.stored import studies
from tests.support import assert_close

FOLDER = Path(__file__).with_name("version_2")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["optimiser", "own_state"])
def test_the_same_code_extends_and_resumes(name, tmp_path):
    fresh = studies.run(name)
    assert_close(studies.extended(name, jaxq.load(FOLDER / f"{name}.nc")), studies.extended(name, fresh))
    assert_close(studies.run(name, checkpoint=shutil.copy(FOLDER / f"{name}.npz", tmp_path)), fresh)


def test_a_constant_too_small_to_show_in_the_samples_is_refused():
    changed = jaxq.rules.linear(studies.FEATURES, optax.adam(1.0, eps=1.0001e-8))
    with pytest.raises(ValueError, match="rule is not what this result was made with"):
        jaxq.extend(jaxq.load(FOLDER / "optimiser.nc"), 400, rule=changed)
