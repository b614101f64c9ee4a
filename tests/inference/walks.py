"""A small problem whose values a dense solve gives, and logs of it from a plain loop."""

import numpy as np
import pandas as pd

import jaxq

GAMMA, STATES, ACTIONS = 0.8, 4, 3
MOVES = np.random.default_rng(1).dirichlet(np.ones(STATES), (STATES, ACTIONS))
REWARDS = np.random.default_rng(2).random((STATES, ACTIONS))
UNIFORM = np.full((STATES, ACTIONS), 1 / ACTIONS)


def exact_q(policy):
    kernel = np.einsum("sa,sat->st", policy, MOVES)
    return REWARDS + GAMMA * MOVES @ np.linalg.solve(np.eye(STATES) - GAMMA * kernel, (policy * REWARDS).sum(1))


def exact_value(policy):
    """From a uniform start."""
    return (policy * exact_q(policy)).sum(1).mean()


def customers(seed, units=50, steps=40, lasting=0.0, moves=MOVES, rewards=REWARDS):
    """Rows under uniform behaviour. Each unit has an effect on all its rewards, of standard deviation `lasting`."""
    rng = np.random.default_rng(seed)
    state, effect, rows = rng.integers(STATES, size=units), lasting * rng.normal(size=units), []
    for step in range(steps):
        action = rng.integers(ACTIONS, size=units)
        following = (rng.random((units, 1)) > moves[state, action].cumsum(1)).sum(1)
        reward = rewards[state, action] + effect + 0.5 * rng.normal(size=units)
        rows.append((np.arange(units), state, action, reward, following, np.full(units, step == steps - 1)))
        state = following
    names = "unit", "state", "action", "reward", "next_state", "truncated"
    return {name: np.transpose(column).ravel() for name, column in zip(names, zip(*rows, strict=True), strict=True)}


def log_of(columns, states=range(STATES), actions=range(ACTIONS), **changes):
    never = np.zeros(len(columns["state"]), bool)
    return jaxq.Log(**{"terminated": never, "truncated": never} | columns | changes, states=states, actions=actions)


def table(*rows, **options):
    """A log of (state, action, reward, next state, terminated, repeats)."""
    frame = pd.DataFrame(rows, columns=["s", "a", "r", "sp", "terminated", "repeats"])
    return jaxq.read_log(frame.loc[frame.index.repeat(frame.pop("repeats"))], autoreset=False, **options)
