"""The findings that the report opens with."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from experiments.claims import FAILS, HOLDS, NOT_MEASURED, Agreement, Claim, Measure, judge
from experiments.report import findings, write_report
from experiments.runner import Outcome

CLAIMS = {key: Claim(f"It is {key}.", "", "Its size", high=1, failure="It grew.") for key in ("small", "tiny")}


def outcome(values, name="ties", figure=None, **attributes):
    """`values` is {claim: {case: value}}, and every standard error is 0.1."""
    measures = [Measure(claim, case, value, 0.1) for claim in values for case, value in values[claim].items()]
    module = SimpleNamespace(TITLE=name, CAPTION="", CLAIMS=CLAIMS, **attributes)
    record = {"parameters": {}, "engines": [], "seconds": 1}
    return Outcome(name, module, record, judge(CLAIMS, pd.DataFrame(measures)), {}, figure, False)


@pytest.mark.parametrize(
    ("cases", "text", "style"),
    [
        ({"a": 0, "b": 0}, "It is small.", ""),
        ({"a": 2}, "“It is small” fails.", "fails"),
        ({"a": 2, "b": 2}, "“It is small” fails in every case.", "fails"),
        (
            {"a": 0, "b": 2, "c": 1},
            "“It is small” fails (b), and is not resolved (c). It holds in the other cases.",
            "fails",
        ),
        ({"a": 1, "b": 1}, "“It is small” is not resolved in any case.", "open"),
        ({"a": 0, "b": np.nan}, "“It is small” could not be measured (b). It holds in the other cases.", "open"),
        (
            dict.fromkeys("abcde", 1) | {"f": 2},
            "“It is small” fails (f), and is not resolved (a; b; c; and 2 more).",
            "fails",
        ),
    ],
)
def test_a_claim_is_stated_as_a_fact_only_if_it_holds_everywhere(cases, text, style):
    assert [finding[:2] for finding in findings(outcome({"small": cases}))] == [(text, style)]


@pytest.mark.parametrize(
    ("cases", "explanation"),
    [
        ({"a": 0, "b": 2}, "Its size must be at most 1, but is 2.00 ± 0.10. It grew."),
        ({"a": 2, "b": 5, "c": 3}, "Its size must be at most 1, but is 5.00 ± 0.10 at worst. It grew."),
        ({"a": 1}, ""),
    ],
)
def test_a_failure_is_explained_with_its_worst_number(cases, explanation):
    assert [finding.explanation for finding in findings(outcome({"small": cases}))] == [explanation]


def test_an_experiments_own_words_hide_no_failure_and_quote_no_nan():
    def texts(value):
        found = outcome({"small": {"a": 0}, "tiny": {"a": value}}, describe=lambda tables: "Own words.")
        return [finding.text for finding in findings(found)]

    assert texts(2) == ["Own words.", "“It is tiny” fails."]
    assert texts(np.nan) == ["It is small.", "“It is tiny” could not be measured."]


def test_the_page_opens_with_the_findings_and_keeps_the_sections_apart(tmp_path):
    (figure := tmp_path / "figure.png").write_bytes(b"")
    outcomes = [outcome({"small": {"a": 0, "<b>": 2}}, name, figure) for name in ("ties", "cliff_walking")]
    page = write_report(outcomes, tmp_path, quick=False).read_text("utf-8")
    marks = "It grew.", "<table", '<h3 id="ties"', "<h2>Other learners", '<h3 id="cliff_walking"'
    assert "fails (&lt;b&gt;)" in page
    finding, table, paper, section, learner = map(page.index, marks)
    assert finding < paper < table < section < learner


@pytest.mark.parametrize(("value", "verdict"), [(1.34, HOLDS), (0.66, HOLDS), (1.36, FAILS), (np.nan, NOT_MEASURED)])
def test_a_known_number_is_met_within_three_standard_errors_and_its_rounding(value, verdict):
    known = Agreement("", "", "It", 0.95, 1.05)
    assert (known.verdict(value, 0.1), known.criterion) == (verdict, "It must be 1, to within 3 standard errors")
