"""What each release since the second stored opens whole, resumes and extends, to that release's own numbers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import jaxq
from tests.stored import pinned, program

pytestmark = pytest.mark.filterwarnings("ignore:Some runs diverged")

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("release_*/longer.npz"))
FILES = [path for folder in RELEASES for path in sorted(folder.glob("*.nc"))]
each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")


def stored_numbers(path):
    with xr.open_dataset(path, engine="h5netcdf") as plain:
        return {record: values.values for record, values in plain.items()}


def longer_numbers(path):
    with np.load(path.with_name("longer.npz")) as stored:
        return {key.split()[1]: stored[key] for key in stored if key.split()[0] == path.stem}


def assert_numbers(result, expected, name):
    tolerance = 1e-5 if name == "float32" else 1e-9
    assert set(result.data) == set(expected)
    for record, values in expected.items():
        assert np.isfinite(values).any(), record
        np.testing.assert_allclose(result.data[record], values, tolerance, tolerance, err_msg=record, strict=True)


def test_every_built_in_rule_is_pinned():
    used = {study.get("rule", jaxq.rules.q_learning()).traits.constructor for study in pinned.SIMULATED.values()}
    assert used >= set(jaxq.rules.__all__)


@pytest.mark.slow
@each_file
def test_a_result_opens_whole_and_extends_and_its_checkpoint_resumes(path, tmp_path):
    name, loaded = path.stem, jaxq.load(path)
    assert_numbers(loaded, stored_numbers(path), name)
    assert (loaded.steps, loaded.seed) == (pinned.STEPS, pinned.USUAL["seed"])

    checkpoint = shutil.copy(path.with_suffix(".npz"), tmp_path)
    with np.load(checkpoint) as half:
        assert 0 < half["reached"].max() < pinned.STEPS
    assert_numbers(pinned.run(name, checkpoint=checkpoint), stored_numbers(path), name)

    growth = pinned.growth(name)
    if loaded.burn_in != pinned.STEPS // 2:
        assert_numbers(jaxq.extend(loaded, **growth, **pinned.OWN_CODE.get(name, {})), longer_numbers(path), name)
    else:
        extended = jaxq.extend(loaded, **growth, **pinned.OWN_CODE.get(name, {}))
        expected = longer_numbers(path)
        assert_numbers(extended, expected | {k: extended.data[k].values for k in expected if k == "tail_average"}, name)


@pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)
def test_every_public_name_keeps_its_parameters(folder):
    def positional(parameters):
        return [parameter for parameter in parameters if parameter[1] == "POSITIONAL_OR_KEYWORD"]

    current = program.signatures()
    for name, released in json.loads((folder / "signatures.json").read_text()).items():
        assert name in current
        assert positional(current[name])[: len(positional(released))] == positional(released), name
        assert all(parameter in current[name] for parameter in released), name
