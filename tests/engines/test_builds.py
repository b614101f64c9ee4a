"""The cache of compiled plugs."""

import os
import shlex
import time

import pytest

from jaxq.engines import builds
from tests.support import run_python, start_python


@pytest.fixture
def folder(monkeypatch, tmp_path):
    monkeypatch.setenv("JAXQ_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def is_built(key, content=b"code"):
    """Whether asking for this build took the work of making it."""
    made = []
    assert builds.cached_build(lambda: made.append(key) or content, key) == content
    return bool(made)


def leave_room(folder, room):
    """Fill the cache's 64 MB but for `room` bytes, with a file that counts as just used and takes no disk space."""
    folder.mkdir(mode=0o700)
    (filler := folder / "filler.plug").touch()
    os.truncate(filler, 2**26 - room)
    os.utime(filler, (0, time.time() + 3600))


def test_a_build_is_kept_under_its_key(folder):
    assert [is_built(key) for key in "abab"] == [True, True, False, False]
    assert folder.stat().st_mode & 0o077 == 0


def test_a_release_with_other_headers_builds_again(folder):
    code = """
import pathlib
from jaxq.engines import builds
read_text = pathlib.Path.read_text
pathlib.Path.read_text = lambda path, *arguments: read_text(path, *arguments) + "// another release"
print(builds.cached_build(lambda: b"new", "a").decode())
"""
    is_built("a")
    assert run_python(code) == "new\n"


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"!"])
def test_a_damaged_entry_is_rebuilt(damage, folder):
    is_built("a")
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [is_built("a"), is_built("a")] == [True, False]


def test_the_builds_used_longest_ago_make_room(folder):
    leave_room(folder, 2500)
    for key in "abac":
        is_built(key, bytes(1000))
        for path in folder.iterdir():  # a file's clock may tick too seldom to tell these apart
            os.utime(path, (0, path.stat().st_mtime - 10))
    assert len(list(folder.iterdir())) == 3
    assert [is_built(key, bytes(1000)) for key in "acb"] == [False, False, True]


def test_a_folder_that_others_can_write_is_passed_over(folder):
    is_built("a")
    folder.chmod(0o777)
    assert [is_built("a"), is_built("b")] == [True, True]
    assert len(list(folder.iterdir())) == 1


def test_a_folder_that_cannot_be_made_is_passed_over(folder):
    folder.write_text("a file")
    assert [is_built("a"), is_built("a")] == [True, True]


def test_off_keeps_nothing(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name, value in {"JAXQ_CACHE": "off", "HOME": tmp_path, "XDG_CACHE_HOME": tmp_path}.items():
        monkeypatch.setenv(name, str(value))
    assert [is_built("a"), is_built("a")] == [True, True]
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_processes_can_build_read_and_evict_at_once(folder):
    code = """
from jaxq.engines import builds
for i in range(300):
    content = bytes([i % 5]) * 10_000
    assert builds.cached_build(lambda: content, str(i % 5)) == content
"""
    leave_room(folder, 25_000)
    processes = [start_python(code) for _ in range(3)]
    errors = [process.communicate(timeout=600)[1] for process in processes]
    assert [process.returncode for process in processes] == [0] * 3, errors
    assert 1 < len(list(folder.iterdir())) <= 3


@pytest.mark.slow
def test_a_new_process_builds_nothing(folder, tmp_path):
    code = """
import jaxq
result = jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, 100, rule=jaxq.rules.td0(), burn_in=0, engine="fused")
print(float(result.last.sum()))
"""
    calls = tmp_path / "calls"
    compiler = shlex.join(["sh", "-c", f'echo "$@" >> "$0"; exec {os.environ.get("CXX", "c++")} "$@"', str(calls)])
    first, second = (run_python(code, JAX_PLATFORMS="cpu", CXX=compiler) for _ in range(2))
    assert calls.read_text().count("-shared") == 1
    assert float(first) == float(second) != 0
    assert [path.suffix for path in folder.iterdir()] == [".plug"]
