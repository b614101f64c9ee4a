"""Logs whose intervals are known in closed form."""

import numpy as np
import pandas as pd

import jaxq

METHODS = ["plug_in", "bootstrap", "batch_means", "batch_means_rr", "random_scaling"]


def bandit(*rewards):
    """A log of one state, with the given rewards for each action. Every row ends an episode."""
    action = np.repeat(np.arange(len(rewards)), [len(each) for each in rewards])
    return jaxq.read_log(pd.DataFrame({"s": 0, "a": action, "r": np.concatenate(rewards), "sp": 0, "terminated": True}))


def random_rows(seed, n_states=3, visits=200, first=0, scale=1.0):
    """Rows with two actions that pay alike on average, among well-connected states numbered from `first`."""
    rng, count = np.random.default_rng(seed), 2 * n_states * visits
    state, following = first + rng.integers(n_states, size=(2, count))
    reward = scale * rng.normal(1, 1, count)
    return pd.DataFrame({"s": state, "a": rng.integers(2, size=count), "r": reward, "sp": following})
