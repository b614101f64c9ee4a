"""What each release since the second stored opens whole, resumes and extends, to that release's own numbers."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import jaxq
from tests.stored import pinned, program
from tests.support import assert_same_bits

pytestmark = pytest.mark.filterwarnings("ignore:Some runs diverged")

WERE_WRONG = ("replay_untried", "replay_units")  # these open as they are, and start over to go on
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


def with_every_run(numbers, unreduced):
    """The second release averaged an episode over the runs that had ended it."""
    ended = unreduced.episode_return.notnull().all("run").values
    return numbers | {name: np.where(ended, numbers[name], np.nan) for name in ("episode_return", "episode_length")}


def test_every_built_in_rule_is_pinned():
    used = {study.get("rule", jaxq.rules.q_learning()).constructor for study in pinned.SIMULATED.values()}
    assert used >= set(jaxq.rules.__all__)


@pytest.mark.slow
@each_file
def test_a_result_opens_whole_and_extends_and_its_checkpoint_resumes(path, tmp_path):
    name, loaded = path.stem, jaxq.load(path)
    assert_numbers(loaded, stored_numbers(path), name)
    assert (loaded.steps, loaded.seed) == (pinned.STEPS, pinned.USUAL["seed"])

    if name in WERE_WRONG and path.parent.name == "release_2":
        checkpoint = shutil.copy(path.with_suffix(".npz"), tmp_path)
        assert_same_bits(pinned.run(name, checkpoint=checkpoint), pinned.run(name))
        kept = {"steps": pinned.LONGER, "burn_in": loaded.burn_in}
        assert_same_bits(jaxq.extend(loaded, **kept), pinned.run(name, **kept))
        return

    # A mark in the first snapshot shows that the stored work is used, and not done again.
    arrays, expected = dict(np.load(path.with_suffix(".npz"))), stored_numbers(path)
    assert 0 < arrays["reached"].max() < pinned.STEPS
    if name == "unended_episodes":
        expected = with_every_run(expected, pinned.run(name, reduce=False))
    if "run" in loaded.data.dims:
        arrays["last_at"][:, :, 0] += 7
        expected["last_at"].swapaxes(0, loaded.last_at.get_axis_num("step"))[0] += 7
    np.savez(checkpoint := tmp_path / "c.npz", **arrays)
    given = {}
    if name == "own_no_limit" and path.parent.name == "release_2":
        with pytest.raises(ValueError, match=r"target=jaxq.solve\(mdp\).q"):
            pinned.run(name, checkpoint=checkpoint)
        with pytest.raises(ValueError, match="other arguments: target"):
            pinned.run(name, checkpoint=checkpoint, target=1.0)
        given = {"target": jaxq.solve(pinned.HOUSE).q}
    assert_numbers(pinned.run(name, checkpoint=checkpoint, **given), expected, name)

    extended = jaxq.extend(loaded, **pinned.growth(name), **pinned.OWN_CODE.get(name, {}))
    expected = longer_numbers(path)
    if given:  # that release measured from q*
        one_call = pinned.longer(name)
        expected |= {record: one_call.data[record].values for record in ("test_sum", "test_sum_at")}
    if name == "unended_episodes":
        expected = with_every_run(expected, pinned.run(name, reduce=False, **pinned.growth(name)))
    assert_numbers(extended, expected, name)


@pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)
def test_every_public_name_keeps_its_parameters(folder):
    program.assert_signatures_kept(folder)
