import inspect
import re
from dataclasses import replace

import numpy as np
import pytest

import jaxq
from jaxq.cli import inputs
from jaxq.recorders import NAMED
from jaxq.sources import SAMPLINGS
from tests.support import ENGINES, ROOT, assert_close, assert_same_bits, awkward_mdp

PAGES = {page.name: page for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}
EXAMPLES = {
    name: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL) for name, page in PAGES.items()
}


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, blocks in EXAMPLES.items() if blocks])
def test_a_pages_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    exec(compile("\n".join(EXAMPLES[name]), name, "exec"), names)
    assert "jaxq" in names


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    targets = re.findall(r"\]\(([\w./-]+\.(?:md|png|ipynb))", PAGES[name].read_text("utf-8"))
    assert [target for target in targets if not (PAGES[name].parent / target).exists()] == []


def undocumented(module, listed):
    """The public names that the reference lists neither singly nor with their module."""
    for name in module.__all__:
        if inspect.ismodule(item := getattr(module, name)):
            yield from undocumented(item, listed)
        elif not (inspect.getdoc(item) and {module.__name__, f"{module.__name__}.{name}"} & listed):
            yield f"{module.__name__}.{name}"


def test_every_public_name_is_in_the_reference():
    listed = set(re.findall(r"^\.\. auto\w+:: ([\w.]+)", PAGES["reference.md"].read_text("utf-8"), re.MULTILINE))
    assert list(undocumented(jaxq, listed)) == []


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_the_recorder_on_the_architecture_page_needs_only_its_export(engine, monkeypatch, tmp_path):
    names = {"__name__": "__main__"}
    exec(next(block for block in EXAMPLES["architecture.md"] if "class Peak" in block), names)
    monkeypatch.setitem(NAMED, "peak", names["Peak"])
    options = {"record": ["last", "peak"], "at": range(61), "engine": engine, "checkpoint": tmp_path / "c"}
    jaxq.simulate(awkward_mdp(0), [0.5, 1], 60, 2, **options).save(tmp_path / "r.nc")
    result = jaxq.load(tmp_path / "r.nc")
    assert (result.peak > result.last).any()
    np.testing.assert_array_equal(result.peak_at, np.maximum.accumulate(result.last_at.values, axis=2))
    assert_same_bits(jaxq.extend(result, 90), jaxq.rerun(result, steps=90, engine=engine))


def test_the_source_on_the_architecture_page_needs_only_its_export(monkeypatch, tmp_path):
    names, mdp = {}, awkward_mdp(0)
    exec(next(block for block in EXAMPLES["architecture.md"] if "class FromFirst" in block), names)
    monkeypatch.setitem(SAMPLINGS, "from_first", names["FromFirst"])
    jaxq.simulate(mdp, 0.1, 100, sampling="from_first", test_function="sup_error").save(tmp_path / "r.nc")
    expected = jaxq.simulate(replace(mdp, start=np.eye(5)[0]), 0.1, 200, test_function="sup_error")
    assert_close(jaxq.extend(jaxq.load(tmp_path / "r.nc"), 200), expected)
    assert not expected.last.equals(jaxq.simulate(mdp, 0.1, 200).last)


def test_the_files_that_the_architecture_page_names_exist():
    paths = re.findall(r"`([\w/]+/[\w.]*)`", PAGES["architecture.md"].read_text("utf-8").partition("## Extend jaxq")[0])
    assert len(paths) > 30
    assert [path for path in paths if not ((ROOT / "jaxq" / path).exists() or (ROOT / path).exists())] == []


def test_the_problem_on_the_architecture_page_needs_only_its_export(monkeypatch):
    names = {}
    exec("import jaxq\n" + next(block for block in EXAMPLES["architecture.md"] if "def coin" in block), names)
    monkeypatch.setattr(jaxq.envs, "coin", names["coin"], raising=False)
    monkeypatch.setattr(jaxq.envs, "__all__", [*jaxq.envs.__all__, "coin"])
    assert jaxq.solve(inputs.ready_made("coin", gamma=0.5)).v.item() == pytest.approx(1)


def test_the_rule_on_the_architecture_page_needs_only_its_export(monkeypatch, tmp_path):
    names = {}
    exec(next(block for block in EXAMPLES["architecture.md"] if "def halved" in block), names)
    monkeypatch.setattr(jaxq.rules, "halved", names["halved"], raising=False)
    monkeypatch.setattr(jaxq.rules, "__all__", [*jaxq.rules.__all__, "halved"])
    jaxq.simulate(awkward_mdp(0), {"α": 0.2}, 100, rule=names["halved"]()).save(tmp_path / "r.nc")
    plain = jaxq.simulate(awkward_mdp(0), {"α": 0.1}, 200)
    assert_close(jaxq.extend(jaxq.load(tmp_path / "r.nc"), 200), plain)
