import re
from pathlib import Path

import numpy as np
import pytest

from jaxq.cli.wording import for_command_line

FILES = {
    "comma.csv": b's,a,r,sp\n0,0,"1,234",0\n',
    "latin.csv": b"s,a,r,sp\n\xe9,0,1,0\n",
    "zero.csv": b"s,a,sp,p,r\n0,0,0,0,1\n",
    "loop.csv": b"s,a,sp,p,r\n0,0,0,1,1\n",
    "sheet.xlsx": b"",
}


@pytest.mark.parametrize(
    ("line", "wording"),
    [
        ("solve loop.csv", "--gamma, such as"),
        ("solve loop.csv --gamma 2", "--gamma is 2"),
        ("solve loop.csv --gamma 1", "--gamma below 1"),
        ("solve model.csv --gamma 0.9", "--column reward=NAME"),
        ("solve zero.csv --gamma 0.9", "--terminal"),
        ("solve square.npz --gamma 0.9", "--action-axis 1"),
        ("solve tall.npz --gamma 0.9 --action-axis 0", "--action-axis 1"),
        ("solve tall.npz --gamma 0.9 --column P=kernel", "--column P=NAME"),
        ("solve sheet.xlsx --gamma 0.9", "CSV"),
        ("solve Blackjack-v1 --gamma 0.9", "jaxq estimate"),
        ("estimate comma.csv --gamma 0.9", '--decimal ","'),
        ("replay latin.csv --gamma 0.9", '--encoding "cp1252"'),
        ("simulate gridworld_1x3 --steps 10 --burn-in 11", "--burn-in is 11"),
        ("simulate gridworld_1x3 -a 0.1,0.1", "twice"),
        ("simulate Taxi-v4 --gamma 0.9 --runs 10000000", "fewer"),
    ],
)
def test_a_remedy_names_the_flag(refusal, line, wording):
    for name, content in FILES.items():
        Path(name).write_bytes(content)
    np.savez("square.npz", P=np.full((2, 2, 2), 0.5), R=[0, 1])
    np.savez("tall.npz", P=np.full((2, 1, 2), 0.5), R=[0, 1])
    message = refusal(line)
    assert wording in message
    assert not re.search(r"\w=(?!NAME)|jaxq\.|[{}_]|DataFrame|Python", message)


def test_a_users_own_text_is_not_reworded(refusal):
    Path("a. Use gamma=1.csv").write_text("s,a,sp,p,r\nx,0,decimal=2,1,1\n")
    assert "state decimal=2. Give each" in refusal("solve 'a. Use gamma=1.csv' --gamma 0.9")
    assert "a. Use gamma=1.csv has no column 'b. Use gamma=2'" in refusal(
        "solve 'a. Use gamma=1.csv' --gamma 0.9 --column 'reward=b. Use gamma=2'"
    )
    Path("header.csv").write_text("s,a,sp,gamma=0.9,burn_in\n")
    assert "s, a, sp, gamma=0.9, burn_in." in refusal("replay header.csv --gamma 0.9")


@pytest.mark.parametrize(
    ("remedy", "expected"),
    [
        ('Or use engine="auto".', 'Or use --engine "auto".'),
        ("Run with stepsizes=[0.1, 0.2].", "Run with --stepsize 0.1,0.2."),
        ("Run again with reduce=False.", "In Python, run again with reduce=False."),
        ("Use jaxq.rerun with engine=.", "In Python, use jaxq.rerun with engine=."),
    ],
)
def test_a_remedy_without_a_flag_is_marked_as_pythons(remedy, expected):
    flags = {"engine": "--engine", "stepsizes": "--stepsize"}
    assert for_command_line(f"It failed. {remedy}", flags, []) == f"It failed. {expected}"
