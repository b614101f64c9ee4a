import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import jaxq
from jaxq.cli.program import for_command_line
from jaxq.common.messages import Message, Option, as_column, in_python

FILES = {
    "comma.csv": b's,a,r,sp\n0,0,"1,234",0\n',
    "latin.csv": b"s,a,r,sp\n\xe9,0,1,0\n",
    "zero.csv": b"s,a,sp,p,r\n0,0,0,0,1\n",
    "loop.csv": b"s,a,sp,p,r\n0,0,0,1,1\n",
    "huge.csv": b"s,a,sp,p,r\n0,0,0,1,1e308\n",
    "stuck.csv": b"s,a,sp,p,r\n0,0,1,1,1\n",
    "idle.csv": b"s,a,sp,p,r,done\n0,0,0,1,0,0\n0,1,0,1,-1,1\n",
    "haven.csv": b"s,a,r,sp\n0,0,-1,1\n",
    "costs.csv": b"s,a,Costs,sp,note\n0,0,1,0,x\n",
    "noise.csv": b"s,a,sp,p,r,reward_std\n0,0,0,1,1,high\n",
    "shares.csv": b"s,a,r,sp,w\n0,0,1,0,0.5\n0,0,2,0,1.2\n",
    "kilos.csv": b"s,a,r,sp,Weight\n0,0,1,0,70\n",
    "twice.csv": b"s,a,r,t\n0,0,1,1\n0,0,1,1\n",
    "last.csv": b"s,a,r,t\n0,0,1,1\n1,,5,2\n",
    "sheet.xlsx": b"",
    "sheet.xls": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
}
WALK = "simulate gridworld_1x3 --steps 100"
PYTHON = re.compile(r"\w=|\b(jaxq|result|theory)\.\w|[{}]|DataFrame|\bexception\b")


@pytest.fixture(autouse=True)
def files(command):
    for name, content in FILES.items():
        Path(name).write_bytes(content)
    np.savez("square.npz", P=np.full((2, 2, 2), 0.5), R=[0, 1])
    np.savez("tall.npz", P=np.full((2, 1, 2), 0.5), R=[0, 1])
    np.savez("more.npz", P=np.full((2, 1, 2), 0.5), R=[0, 1], extra=[1])
    np.savez("features.npz", features=np.eye(6).reshape(3, 2, 6))


def python_in(errors):
    """Python's spellings, apart from the values of flags and the sentences that say that they are for Python."""
    return PYTHON.findall(re.sub(r"In Python, .*?\.(?=\s)|--(column|rule) \S+", "", errors))


@pytest.mark.parametrize(
    ("line", "wording"),
    [
        ("solve loop.csv", "--gamma, such as"),
        ("solve tall.npz", "--gamma, such as"),
        ("solve loop.csv --gamma 2", "--gamma is 2"),
        ("solve loop.csv --gamma 1", "--gamma below 1"),
        ("solve huge.csv --gamma 0.9", "lower --gamma"),
        ("solve model.csv --gamma 0.9", "--column reward=NAME. If it is to be minimised, use --column cost=NAME."),
        ("solve loop.csv --gamma 0.9 --column prize=r", "--column names 'prize'"),
        ("solve loop.csv --gamma 0.9 --column reward=r --column reward=p", "--column names 2"),
        ("solve loop.csv --gamma 0.9 --column reward=r --column cost=p", "--column names both"),
        ("solve loop.csv --gamma 0.9 --column reward=", "--column gives no column"),
        ("solve loop.csv --gamma 0.9 --decimal x", "--decimal is 'x'"),
        ("solve loop.csv --gamma 0.9 --lookalikes x", "--lookalikes is 'x'"),
        ("solve zero.csv --gamma 0.9", "--terminal"),
        ("solve stuck.csv --gamma 0.9", "--terminal"),
        ("solve square.npz --gamma 0.9", "--action-axis 1"),
        ("solve tall.npz --gamma 0.9 --action-axis 0", "--action-axis 1"),
        ("solve tall.npz --gamma 0.9 --action-axis 7", "--action-axis is 7"),
        ("solve tall.npz --gamma 0.9 --column P=kernel", "--column P=NAME"),
        ("solve tall.npz --gamma 0.9 --decimal ,", "--decimal is not used"),
        ("solve more.npz --gamma 0.9", "--column ROLE=NAME"),
        ("solve sheet.xlsx --gamma 0.9", "CSV"),
        ("solve sheet.xls --gamma 0.9", "Parquet or xlsx."),
        ("solve Blackjack-v1 --gamma 0.9", "jaxq estimate"),
        ("describe costs.csv --log --column reward=Costs", "--column cost=NAME"),
        ("solve noise.csv --gamma 0.9", "something else, pass --column reward_sd=."),
        ("describe shares.csv --log --column count=w", "--column weight=NAME"),
        ("describe kilos.csv --log", "pass --column weight=."),
        ("describe twice.csv --log --panel", "--column unit=NAME"),
        ("describe twice.csv --log --panel --gaps x", "--gaps is 'x'"),
        ("describe last.csv --log --panel", "name it in --terminal."),
        ("describe log.csv --log --gaps cut", "--gaps is not used"),
        ("estimate comma.csv --gamma 0.9", '--decimal ","'),
        ("evaluate log.csv --gamma 1", "Use --gamma below 1, or name the states that end an episode with --terminal."),
        ("estimate log.csv --gamma 0.9 --level 95", "--level is 95"),
        ("estimate log.csv --gamma 0.9 --available 9", "--available names"),
        ("estimate log.csv --gamma 0.9 --reward-range 1 0", "--reward-range is"),
        ("estimate log.csv --gamma 0.9 --reward-range 7 8", "--reward-range is"),
        ("replay latin.csv --gamma 0.9", '--encoding "cp1252"'),
        ("replay haven.csv --gamma 0.9", "what it is worth in --q0."),
        ("replay shares.csv --gamma 0.9 --column weight=w", "--column weight= or --column count="),
        (f"{WALK} --burn-in 101", "--burn-in is 101"),
        (f"{WALK} --runs 0", "--runs is 0"),
        (f"{WALK} --seed -1", "--seed is -1"),
        (f"{WALK} --time-limit 0", "--time-limit is 0"),
        (f"{WALK} --diverged-above -1", "--diverged-above is -1"),
        (f"{WALK} --q0 nan", "--q0 is nan"),
        (f"{WALK} --engine x", "--engine is 'x'"),
        (f"{WALK} -a 0.1,0.1", "twice. Drop one."),
        (f"{WALK} -a 2", "Pass --large-stepsizes to"),
        (f"{WALK} --episodes 5", "Give --time-limit, or leave --episodes out."),
        (f"{WALK} --episodes 1000000000000 --time-limit 5", "Give fewer --episodes."),
        (f"{WALK} --episodes 5 --sampling iid", 'Use --sampling "trajectory".'),
        (f"{WALK} --episodes 5 --sampling synchronous", 'Use --sampling "trajectory".'),
        (f"{WALK} --time-limit 5 --sampling iid", '--sampling "iid" follows no trajectory.'),
        (f"{WALK} --rule zap_q --sampling synchronous", 'Use --sampling "trajectory".'),
        (f"{WALK} --rule linear=features.npz --sampling synchronous", 'Use --sampling "trajectory".'),
        (f"{WALK} --rule linear=tall.npz", "In Python, write it with numpy.savez"),
        (f"{WALK} --rule tdc=features.npz", "use --rule linear=FILE.npz."),
        (f"{WALK} --param tau=1", "In Python, declare it"),
        (f"{WALK} --diverged-above 0.001", "In Python, result.diverged marks them"),
        ("simulate Taxi-v4 --gamma 0.9 --runs 10000000", "Give fewer runs or stepsizes."),
    ],
)
def test_a_message_names_the_flag_and_no_python(command, line, wording):
    errors = command(line)[2]
    assert wording in errors
    assert not python_in(errors), errors


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "plot", "wording"),
    [
        ("replay log.csv --gamma 0.9", "--kind errors", "In Python, pass target="),
        ("replay log.csv --gamma 0.9", "--kind value-map", "Use --kind values."),
        ("simulate idle.csv --gamma 1 --q0 5 --steps 100", "--kind errors", "The reason: With gamma = 1"),
        (WALK, "--kind learning", "jaxq simulate --episodes 500"),
        (WALK, "--against tau", "--against is 'tau'"),
        (f"{WALK} --diverged-above 0.001", "--kind values", "In Python, to see the others alone"),
        ("simulate gridworld_4x4 --steps 2 --episodes 2 --time-limit 9", "", "jaxq simulate --time-limit"),
        ("simulate gridworld_1x3 --steps 4 --rule sarsa", "--kind intervals", "Run longer."),
        ("simulate frozen_lake --steps 100", "--kind bias", "In Python, for the recursion with its greedy policy"),
    ],
)
def test_a_plot_names_no_python_that_it_does_not_mark(command, line, plot, wording):
    command(f"{line} -o r.nc")
    errors = command(f"plot r.nc {plot}")[2]
    assert wording in errors
    assert not python_in(errors), errors


def test_a_reduced_result_can_only_be_run_again_in_python(refusal):
    jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, 100, runs=2, reduce=True).save("r.nc")
    assert "In Python, run again with reduce=False." in refusal("plot r.nc --kind intervals")


def test_a_users_own_text_is_not_reworded(refusal):
    Path("a. Use gamma=1.csv").write_text("s,a,sp,p,r\nx,0,decimal=2{},1,1\n")
    assert "state decimal=2{}. Give each" in refusal("solve 'a. Use gamma=1.csv' --gamma 0.9")
    assert "a. Use gamma=1.csv has no column 'b. Use gamma=2'" in refusal(
        "solve 'a. Use gamma=1.csv' --gamma 0.9 --column 'reward=b. Use gamma=2'"
    )
    Path("header.csv").write_text("s,a,sp,x. Use gamma=0.9,burn_in\n")
    assert "s, a, sp, x. Use gamma=0.9, burn_in." in refusal("replay header.csv --gamma 0.9")


def test_a_message_keeps_its_parts_inside_another_and_through_a_pickle():
    inner = ValueError("{} failed. Use " + Option("burn_in", 5) + " or " + as_column("cost", "Net cost") + ".")
    outer = Message("{} Or pass {}. {}", inner, Option("reduce", True), in_python("Scan."))
    copy = pickle.loads(pickle.dumps(ValueError(outer)))
    assert str(copy) == '{} failed. Use burn_in=5 or columns={"cost": "Net cost"}. Or pass reduce=True. Scan.'
    assert for_command_line(copy.args[0], {"burn_in": "--burn-in"}) == (
        "{} failed. Use --burn-in 5 or --column 'cost=Net cost'. Or pass reduce=True (in Python). In Python, scan."
    )
