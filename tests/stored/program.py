"""A user's program, written against the public names of the first release. It changes only as the changelog says."""

import importlib
import inspect
import json
import warnings

import jax
import jax.numpy as jnp
import numpy as np

import jaxq
from jaxq.plots import numbers
from tests.stored.studies import FEATURES, HOUSE, expected_sarsa

MODULES = ("jaxq", *(f"jaxq.{name}" for name in ("envs", "rules", "stepsizes", "theory", "plots", "plots.numbers")))
DELETED = {"jaxq.rules.synchronous", "jaxq.Rule(local)", "jaxq.Rule.local", "jaxq.Transition(extras)"}
DELETED |= {
    "jaxq.Rule.shape",
    "jaxq.Rule.start",
    "jaxq.State.tree_flatten",
    "jaxq.State.tree_unflatten",
    "jaxq.State.bound",
}
DELETED |= {"jaxq.Transition.tree_flatten_with_keys", "jaxq.Transition.tree_unflatten"}
METHODS = ("plug_in", "bootstrap", "batch_means", "batch_means_rr", "random_scaling")


def pure_layer():
    source, found = jaxq.sampler(HOUSE), {}
    cases = {
        "q_learning": (source, None),
        "double_q": (source, jaxq.rules.double_q()),
        "synchronous": (jaxq.sampler(HOUSE, sampling="synchronous"), None),
        "own": (source, jaxq.Rule(lambda q0: q0, expected_sarsa)),
    }
    for name, (drawn, rule) in cases.items():
        start = jaxq.init(drawn, 2**33 + 5, 3, 0.5, rule)
        state, seen = jax.lax.scan(lambda state, _, d=drawn, r=rule: jaxq.step(d, state, 0.25, r), start, length=50)
        found[f"pure {name}"] = state.q
    t = jaxq.step(source, state._replace(step=jnp.asarray(7)), 0.25, jaxq.rules.q_learning())[1]
    by_hand = jaxq.Transition(t.state, t.action, t.reward, t.next_state, t.discount, t.next_available, t.key)
    return found | {
        "pure transitions": jnp.stack([seen.state, seen.action, seen.reward, seen.next_state, seen.discount]),
        "pure keys": jax.random.key_data(seen.key),
        "pure update": jaxq.rules.q_learning().update(state.learner, by_hand, 0.5),
    }


def theory():
    line, found = jaxq.envs.gridworld_1x3(), {}
    for name in ("bias_coefficient", "drift_matrix", "limit_covariance", "noise_covariance", "poisson_solution"):
        found[name] = getattr(jaxq.theory, name)(line)
    return found | {
        "solve": jaxq.solve(jaxq.envs.gridworld_4x4()).q,
        "stationary_covariance": jaxq.theory.stationary_covariance(line, 0.1),
        "linear_fixed_point": jaxq.theory.linear_fixed_point(HOUSE, FEATURES),
    }


def statistics():
    records = {"record": ["tail_average", "partial_sum"], "at": [500, 4000], "test_function": "sup_error"}
    result = jaxq.simulate(jaxq.envs.gridworld_1x3(), [0.1, 0.2], 4000, 3, **records)
    found = {"extrapolate": jaxq.extrapolate(result), "visits": result.visits}
    for method in METHODS:
        intervals = jaxq.confidence_interval(result, method=method)
        found[method] = [intervals.lower, intervals.upper]
    for name in ("average_histogram", "error_curves", "partial_sum_paths", "sum_density"):
        found[name] = getattr(numbers, name)(result).select_dtypes("number")
    own = jaxq.simulate(HOUSE, 0.1, 4000, rule=jaxq.Rule(lambda q0: q0, expected_sarsa), **records)
    return found | {
        "own errors": numbers.error_curves(own)["mean"],
        "own test sum": own.test_sum,
        "own intervals": jaxq.confidence_interval(own).upper,
        "estimate": jaxq.estimate(jaxq.trajectory(result), 0.9).upper,
        "rerun": jaxq.rerun(result, steps=1000, rule=jaxq.rules.double_q()).tail_average,
    }


def outputs():
    with jax.enable_x64(True):
        found = pure_layer()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found |= theory() | statistics()
    return {name: np.asarray(values, float) for name, values in found.items()}


def signatures():
    """For each public function, class and method: the name, kind and default of each parameter."""
    found = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            item = getattr(module, name)
            found[f"{module.__name__}.{name}"] = parameters(item)
            for member in [*dir(item), *getattr(item, "__dataclass_fields__", ())] if inspect.isclass(item) else ():
                if not member.startswith("_") and not hasattr(BaseException, member) and not hasattr(tuple, member):
                    found[f"{module.__name__}.{name}.{member}"] = parameters(getattr(item, member, None))
    return found


def assert_signatures_kept(folder):
    """But for what the changelog lists as deleted, and methods that the manual never showed."""

    def positional(parameters):
        return [parameter for parameter in parameters if parameter[1] == "POSITIONAL_OR_KEYWORD"]

    current = signatures()
    for name, listed in json.loads((folder / "signatures.json").read_text()).items():
        if name not in DELETED:
            released = [parameter for parameter in listed if f"{name}({parameter[0]})" not in DELETED]
            assert name in current
            assert positional(current[name])[: len(positional(released))] == positional(released), name
            assert all(parameter in current[name] for parameter in released), name


def parameters(item):
    if not (inspect.isfunction(item) or item in (jaxq.Rule, jaxq.MDP, jaxq.Log, jaxq.Transition)):
        return []
    return [[p.name, p.kind.name, repr(p.default)] for p in inspect.signature(item).parameters.values()]
