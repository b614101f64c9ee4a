"""The trials of report.py. With --name this runs one, and without it lists them. Each prints its finding last."""

import argparse
import logging
import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import jaxq
from tests.gpu.cases import GRID, SOURCES, check_on_the_gpu, on_the_cpu

STEPSIZES = np.array([0.1, 0.2, 0.4])
ON_SCAN = "Q-learning", "exploring", "process", "environment"  # each takes long to compile
FIRST_STEPS, GROWTH, ENOUGH_SECONDS = 16, 4, 0.5


def check(source, engine):
    check_on_the_gpu(SOURCES[source], engine)
    print("agrees with scan on the CPU")


def textbook(runs, steps):
    """Q-learning as JAX users first write it, compiled: `vmap` around `scan`, a key split each step, a running sum."""
    moves, rewards = np.zeros((2, GRID.available.size, GRID.n_states))
    np.add.at(moves, (GRID.pair, GRID.successor), GRID.probability)
    rewards[GRID.pair, GRID.successor] = GRID.reward

    def one_run(key, alpha):
        logits, paid = jnp.log(moves).reshape(*GRID.shape, -1), jnp.asarray(rewards).reshape(*GRID.shape, -1)

        def step(held, k):
            q, total, s, key = held
            key, for_action, for_successor = jax.random.split(key, 3)
            a = jax.random.randint(for_action, (), 0, GRID.n_actions)
            t = jax.random.categorical(for_successor, logits[s, a])
            total += jnp.where(k >= steps // 2, q, 0)
            return (q.at[s, a].add(alpha * (paid[s, a, t] + GRID.gamma * q[t].max() - q[s, a])), total, t, key), None

        key, for_start = jax.random.split(key)
        start = jnp.zeros(GRID.shape), jnp.zeros(GRID.shape), jax.random.randint(for_start, (), 0, GRID.n_states), key
        return jax.lax.scan(step, start, jnp.arange(steps))[0][1] / (steps - steps // 2)

    def all_runs():
        keys = jax.random.split(jax.random.key(0), runs)
        return jax.vmap(jax.vmap(one_run, (None, 0)), (0, None))(keys, STEPSIZES)

    with jax.enable_x64(True):
        program = jax.jit(all_runs).lower().compile()
    return lambda: np.asarray(program())


def in_jaxq(engine, runs, steps):
    return jaxq.simulate(GRID, STEPSIZES, steps, runs, record="tail_average", engine=engine, progress=False)


def timed(call):
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def speed(prepare, runs):
    """`prepare(steps)` gives a call. The steps grow until they take most of its time."""
    steps = FIRST_STEPS
    call = prepare(steps)
    call()
    seconds = fixed = timed(call)
    while seconds < 2 * fixed + ENOUGH_SECONDS:
        steps *= GROWTH
        seconds = timed(prepare(steps))
        print(f"{steps:,} steps took {seconds:.3f} s")
    whole, beyond = steps / seconds, (steps - FIRST_STEPS) / (seconds - fixed)
    whole, beyond = (runs * len(STEPSIZES) * rate / 1e6 for rate in (whole, beyond))
    return f"{whole:,.2f} million updates a second, or {beyond:,.2f} beyond the {fixed:.3f} s of {FIRST_STEPS} steps"


def time_jaxq(engine, runs, platform):
    """Many runs get a kernel of their own, so its first runs are checked too."""
    kind, started = jax.devices(platform)[0].device_kind, time.perf_counter()
    result = in_jaxq(engine, runs, FIRST_STEPS)
    print(f"The first call took {time.perf_counter() - started:.1f} s.")
    expected = on_the_cpu(partial(in_jaxq, runs=min(runs, 64), steps=FIRST_STEPS)).tail_average.values
    np.testing.assert_allclose(result.tail_average.values[:64], expected, rtol=1e-9, atol=1e-9, equal_nan=False)
    assert kind in result.device, f"It ran on {result.device}."
    print(f"{result.device}:", speed(lambda steps: partial(in_jaxq, engine, runs, steps), runs))


def time_textbook(runs):
    print(f"{jax.devices('cuda')[0].device_kind}:", speed(partial(textbook, runs), runs))


def trials(sizes):
    """What matters most comes first, in case time runs short."""
    found = {f"check fused, {source}": partial(check, source, "fused") for source in SOURCES}
    for runs in sizes:
        found[f"time fused, {runs:,} runs"] = partial(time_jaxq, "fused", runs, "cuda")
        found[f"time textbook JAX, {runs:,} runs"] = partial(time_textbook, runs)
        found[f"time scan, {runs:,} runs"] = partial(time_jaxq, "scan", runs, "cuda")
        found[f"time fused on the CPU, {runs:,} runs"] = partial(time_jaxq, "fused", runs, "cpu")
    return found | {f"check scan, {source}": partial(check, source, "scan") for source in ON_SCAN}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs="+", required=True)
    parser.add_argument("--name")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("jaxq").setLevel(logging.INFO)  # for each kernel's registers
    if options.name:
        trials(options.runs)[options.name]()
    else:
        print("\n".join(trials(options.runs)))
