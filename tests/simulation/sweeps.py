"""A rule with parameters whose limit is known exactly, for the tests of sweeps."""

import jaxq

LINE = jaxq.envs.gridworld_1x3()


def update(q, t, alpha, bonus, gain):
    error = t.reward + bonus + t.discount * q[t.next_state].max() - q[t.state, t.action]
    return q.at[t.state, t.action].add(gain * alpha * error)


def limit(mdp, behaviour, bonus):
    """For a problem that never ends."""
    return jaxq.solve(mdp).q + bonus / (1 - mdp.gamma)


def rule_with(update=update, converges_to=limit, **defaults):
    params = {"bonus": 0.0, "gain": 1.0} | defaults
    return jaxq.Rule(lambda q0: q0, update, name="bonus", params=params, converges_to=converges_to)


RULE = rule_with()
