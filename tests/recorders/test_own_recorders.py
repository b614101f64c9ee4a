"""A user's own `jaxq.Recorder`, against plain loops over the same run."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxq
from tests.support import ENGINES, all_but, assert_close, assert_same_bits, awkward_mdp, plain_loop

MDP = awkward_mdp(0)


class Peak(jaxq.Recorder):
    name = "peak"

    def init(self, learner):
        return self.estimate(learner)

    def update(self, memory, change):
        return jnp.maximum(memory, self.estimate(change.after))

    def read(self, memory, learner, steps):
        return memory


class Paid(jaxq.Recorder):
    """It keeps a dict with a whole number in it, and reads an extra that the rule does not."""

    name, dims = "paid", "kind"

    def __init__(self, scale=1.0):
        self.scale = scale

    def init(self, learner):
        return {"ends": 0, "moment": 0.0}

    def update(self, memory, change):
        t = change.transition
        return {"ends": memory["ends"] + t.ended.sum(), "moment": memory["moment"] + self.scale * t.reward.sum()}

    def read(self, memory, learner, steps):
        return jnp.array([memory["ends"], memory["moment"]])


class Travelled(jaxq.Recorder):
    """How far each entry has moved from step 10 on, from the writes alone."""

    name, first_step = "travelled", 10

    def init(self, learner):
        return jnp.zeros_like(learner)

    def update(self, memory, change):
        for place, amount in change.writes:
            memory = memory.at[place].add(abs(amount))
        return memory

    def read(self, memory, learner, steps):
        return memory


def iterates_of(result):
    return np.where(MDP.available, plain_loop(jaxq.trajectory(result), MDP.gamma, lambda *_: 0.5), np.nan)


@pytest.mark.parametrize("engine", ENGINES)
def test_it_records_what_a_plain_loop_does(engine):
    record = ["tail_average", Peak(), Paid(), Travelled()]
    result = jaxq.simulate(MDP, 0.5, 60, record=record, at=[0, 30], engine=engine)
    iterates, log = iterates_of(result), jaxq.trajectory(result)
    assert (result.engine, result.peak.dims[2:], result.paid.dims[2:]) == (engine, ("state", "action"), ("kind",))
    np.testing.assert_allclose(result.peak[0, 0], iterates.max(0), atol=1e-12)
    np.testing.assert_allclose(result.peak_at[0, 0, 1], iterates[:31].max(0), atol=1e-12)
    np.testing.assert_allclose(result.travelled[0, 0], abs(np.diff(iterates[10:], axis=0)).sum(0), atol=1e-12)
    np.testing.assert_allclose(result.paid[0, 0], [log.terminated.sum(), log.reward.sum()], atol=1e-12)
    assert log.terminated.any()


@pytest.mark.slow
def test_it_works_in_the_pure_layer_and_on_a_log():
    result = jaxq.simulate(MDP, 0.5, 60, record=[Peak(), Paid()])
    assert_close(jaxq.replay(jaxq.trajectory(result), 0.5, MDP.gamma, record=Paid()), jaxq.rerun(result, record=Paid()))
    with jax.enable_x64(True):
        source = jaxq.sampler(MDP)
        start = jaxq.init(source, record=[Peak(), Paid()])
        end = jax.lax.scan(lambda state, _: jaxq.step(source, state, 0.5), start, length=60)[0]
        np.testing.assert_allclose(np.where(MDP.available, end.read("peak"), np.nan), result.peak[0, 0], atol=1e-12)
        np.testing.assert_allclose(end.read("paid"), result.paid[0, 0], atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"sampling": "synchronous"},
        {"behaviour": jaxq.behaviours.epsilon_greedy(0.5), "time_limit": 4, "rule": jaxq.rules.double_q()},
        {"rule": jaxq.rules.soft_q(), "params": {"tau": [0.5, 1]}, "reduce": True, "q0": np.ones((3, *MDP.shape))},
    ],
    ids=["sweep", "exploring", "swept"],
)
def test_the_engines_agree_and_it_changes_no_other_number(options):
    def run(record, engine):
        return jaxq.simulate(MDP, [0.1, 0.5], 80, 3, record=["last", *record], engine=engine, **options)

    fused = run([Peak(), Paid()], "fused")
    assert_close(fused, run([Peak(), Paid()], "scan"))
    np.testing.assert_allclose(fused.last, run([], "fused").last, atol=1e-12)


@pytest.mark.slow
def test_it_is_stored_and_goes_on_only_with_the_same_code(tmp_path):
    def run(steps, recorder, **options):
        return jaxq.simulate(MDP, 0.5, steps, 2, record=["tail_average", recorder], at=[20], burn_in=5, **options)

    paid = Paid()
    short = run(50, paid, checkpoint=tmp_path / "c")
    short.save(tmp_path / "r.nc")
    loaded, paid.scale = jaxq.load(tmp_path / "r.nc"), 2.0
    assert_same_bits(loaded, short)
    assert_same_bits(jaxq.extend(short, 90), run(90, Paid()))
    assert_same_bits(jaxq.extend(loaded, 90, record=Paid()), run(90, Paid()))
    assert_same_bits(run(50, Paid(), checkpoint=tmp_path / "c"), short)
    with pytest.raises(ValueError, match="does not hold the code of its record"):
        jaxq.extend(loaded, 90)
    with pytest.raises(ValueError, match="record is not what this result was made with"):
        jaxq.extend(loaded, 90, record=paid)
    with pytest.raises(ValueError, match="other arguments: record"):
        run(50, paid, checkpoint=tmp_path / "c")


@pytest.mark.slow
def test_it_can_be_read_at_steps_of_its_own_and_restart():
    class Moves(jaxq.Recorder):
        name, dims, own_steps = "moves", ("leg", ...), (0, 10, 40)

        def read(self, memory, learner, steps):
            return learner

        def combine(self, readings):
            return jnp.diff(readings, axis=0)

    class LatePeak(Peak):
        restart_step = 25

        def restart(self, memory, learner):
            return learner

    result = jaxq.simulate(MDP, 0.5, 60, record=[Moves(), LatePeak()])
    iterates = iterates_of(result)
    np.testing.assert_allclose(result.moves[0, 0], np.diff(iterates[[0, 10, 40]], axis=0), atol=1e-12)
    np.testing.assert_allclose(result.peak[0, 0], iterates[25:].max(0), atol=1e-12)


class Count(jaxq.Recorder):
    name = "count"

    def __init__(self, **steps):
        vars(self).update(steps)

    def init(self, learner):
        return 0.0

    def update(self, memory, change):
        return memory + 1

    def restart(self, memory, learner):
        return memory.at[()].set(self.estimate(learner).max())

    def read(self, memory, learner, steps):
        return memory


@pytest.mark.slow
def test_each_method_sees_one_run_at_one_stepsize():
    class Mean(jaxq.Recorder):
        name, own_steps = "average", (10, 50)

        def read(self, memory, learner, steps):
            return learner

        def combine(self, readings):
            return readings.mean(0)

    result = jaxq.simulate(MDP, [0.1, 0.5], 60, 3, record=["last", Count(restart_step=50), Mean()], at=[10, 50])
    np.testing.assert_allclose(result.count, result.last_at.sel(step=50).max(["state", "action"]) + 10, atol=1e-12)
    np.testing.assert_allclose(result.average, result.last_at.values.mean(2), atol=1e-12)
    assert len(np.unique(result.count)) == 6


@pytest.mark.slow
@pytest.mark.parametrize("attribute", all_but(["first_step", "restart_step", "own_steps"], "restart_step"))
def test_its_steps_are_fixed_when_the_call_starts_and_are_compared(attribute, tmp_path):
    early, late = ([10, 20], [50, 90]) if attribute == "own_steps" else (30, 80)
    recorder = Count(**{attribute: early})
    result = jaxq.simulate(MDP, 0.5, 100, record=recorder, checkpoint=tmp_path / "c")
    result.save(tmp_path / "r.nc")
    setattr(recorder, attribute, late)
    expected = jaxq.simulate(MDP, 0.5, 200, 2, record=Count(**{attribute: early}))
    assert_same_bits(jaxq.extend(result, 200, 2), expected)
    assert_same_bits(jaxq.extend(jaxq.load(tmp_path / "r.nc"), 200, 2, record=Count(**{attribute: early})), expected)
    with pytest.raises(ValueError, match="other arguments"):
        jaxq.simulate(MDP, 0.5, 100, record=recorder, checkpoint=tmp_path / "c")
    with pytest.raises(ValueError, match="not what this result was made with"):
        jaxq.extend(jaxq.load(tmp_path / "r.nc"), 200, record=recorder)


def test_it_starts_late_in_the_pure_layer_too_and_equal_states_have_one_structure():
    source = jaxq.sampler(MDP)
    start = jaxq.init(source, record=Count(first_step=30))
    assert jax.lax.scan(lambda state, _: jaxq.step(source, state, 0.5), start, length=100)[0].read("count") == 70
    one, other = (jax.tree.structure(jaxq.init(source, record={"top": jnp.max})) for _ in range(2))
    assert one == other


def test_it_sees_the_episodes_of_units_that_alternate():
    unit = pd.DataFrame({"s": range(5), "a": 0, "r": 1.0, "sp": range(1, 6), "terminated": [False] * 4 + [True]})
    log = jaxq.read_log(pd.concat([unit.assign(unit=0), unit.assign(unit=1)]).sort_index(kind="stable"))
    assert jaxq.replay(log, 0.5, 0.9, record=Paid()).paid.values.ravel().tolist() == [2, 10]


def test_labels_that_were_worked_out_follow_the_rule_of_a_rerun():
    result = jaxq.rerun(jaxq.simulate(MDP, 0.5, 10, record={"same": lambda q: q}), rule=jaxq.rules.td0())
    assert result.same.dims == ("run", "stepsize", "state")


def faulty(**parts):
    return type("Faulty", (Peak,), parts)()


@pytest.mark.parametrize(
    ("recorder", "message"),
    [
        (Peak, "an instance of your own"),
        (faulty(name=None), "cannot be called None"),
        (faulty(name="steps"), "already uses"),
        (faulty(dims=("state",)), "does not fit the dims"),
        (faulty(update=lambda self, memory, change: memory.sum()), "same structure"),
        (faulty(update=lambda self, memory, change: memory if change.step else -memory), "jnp.where"),
        (faulty(update=lambda self, memory, change: memory + change.transition.next_action), "would change the run"),
        (faulty(read=lambda self, memory, learner, steps: (memory, steps)), "one array"),
        (faulty(init=lambda self, learner: jax.random.key(0), update=lambda self, key, change: key), "key_data"),
        (faulty(first_step=-1), "A step of the recorder peak"),
        ([faulty(dims=("k", "action")), faulty(name="top", dims=("state", "k"))], "does not fit the dims"),
        (faulty(read=jaxq.Recorder.read), "needs a method read"),
    ],
)
def test_a_faulty_recorder_is_named(recorder, message):
    with pytest.raises((ValueError, NotImplementedError), match=message):
        jaxq.simulate(MDP, 0.5, 10, record=recorder)
