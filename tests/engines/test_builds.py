"""The cache of compiled plugs."""

import os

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


def test_a_build_is_kept_under_its_key_and_the_headers(folder, monkeypatch):
    assert [is_built(key) for key in "abab"] == [True, True, False, False]
    assert folder.stat().st_mode & 0o077 == 0
    monkeypatch.setattr(builds, "headers_digest", lambda: "another release")
    assert is_built("a")


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"!"])
def test_a_damaged_entry_is_rebuilt(damage, folder):
    is_built("a")
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [is_built("a"), is_built("a")] == [True, False]


def test_the_builds_used_longest_ago_make_room(folder, monkeypatch):
    monkeypatch.setattr(builds, "MOST_BYTES", 2500)
    for key in "abac":
        is_built(key, bytes(1000))
        for path in folder.iterdir():  # a file's clock may tick too seldom to tell these apart
            os.utime(path, (0, path.stat().st_mtime - 10))
    assert len(list(folder.iterdir())) == 2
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
builds.MOST_BYTES = 25_000
for i in range(300):
    content = bytes([i % 5]) * 10_000
    assert builds.cached_build(lambda: content, str(i % 5)) == content
"""
    processes = [start_python(code) for _ in range(3)]
    errors = [process.communicate(timeout=600)[1] for process in processes]
    assert [process.returncode for process in processes] == [0] * 3, errors
    assert 0 < len(list(folder.iterdir())) <= 2


@pytest.mark.slow
def test_a_new_process_builds_nothing(folder):
    code = """
import jaxq
from jaxq.engines import cpu_build
run, calls = cpu_build.run_compiler, []
cpu_build.run_compiler = lambda *arguments, **options: calls.append(arguments) or run(*arguments, **options)
result = jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, 100, rule=jaxq.rules.td0(), burn_in=0, engine="fused")
print(sum("-shared" in call for call in calls), float(result.last.sum()))
"""
    (built, first), (rebuilt, second) = (run_python(code, JAX_PLATFORMS="cpu").split() for _ in range(2))
    assert (built, rebuilt) == ("1", "0")
    assert float(first) == float(second) != 0
    assert [path.suffix for path in folder.iterdir()] == [".plug"]
