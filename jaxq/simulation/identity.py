"""What a checkpoint holds of a study's arguments, to tell whether a later call has the same ones."""

from ..common.digests import digest
from ..problems.log import Log
from ..problems.mdp import MDP
from .fingerprints import Fingerprint, Fingerprints, own_fingerprints, sampled_stepsizes
from .run_numbers import listed_runs
from .study import Study, available_pairs

LOG_EPISODES = "the episodes of the log"
SHOWN = ("gamma", "steps", "seed", "burn_in", "record", "reduce", "dtype")


def plain_arguments(study: Study) -> dict[str, str]:
    """The value or a digest of the arguments that hold no code, and that every format version stores alike."""
    problem = study.problem
    if isinstance(problem, MDP):
        parts = problem.pair, problem.probability, problem.successor, problem.reward, problem.terminated, problem.start
        content = digest(*parts, *([problem.reward_sd] if problem.reward_sd.any() else []))
    else:
        content = digest(problem.pair, problem.next_state, problem.reward, problem.terminated, available_pairs(problem))
    stepsizes = study.stepsizes
    return {
        "problem": digest(content, problem.states, problem.actions),
        "stepsizes": digest(
            stepsizes.labels, stepsizes.constants, stepsizes.visit_law, sampled_stepsizes(stepsizes, study.steps)
        ),
        **{name: digest(getattr(study, name)) for name in ("q0", "behaviour", "at")},
        **{name: str(getattr(study, name)) for name in SHOWN},
    }


def later_arguments(study: Study) -> dict[str, str]:
    """The same for those that version 1 did not have. One that a file lacks counts as None."""
    explorer = study.explorer
    return {
        "sampling": study.sampling,
        "state_functions": str([record.name for record in study.state_functions]),
        "params": str(study.params),
        "q0 of each run": digest(study.q0_by_run.tables) if study.q0_by_run else "the same",
        "exploration": str(explorer and (explorer.name, explorer.params, explorer.argument, list(study.given_params))),
        **{name: str(getattr(study, name)) for name in ("time_limit", "episodes", "diverged_above")},
    }


def identity(study: Study) -> tuple[dict[str, str], Fingerprints]:
    """What must be equal in another call, and what must match."""
    rule, prints = study.rule, own_fingerprints(study)
    worked_out = study.target is not None and "target" in study.defaulted
    if worked_out:  # its last bits depend on the solver and the machine
        prints["target"] = Fingerprint(study.target)  # type: ignore[arg-type]
    arguments = (
        plain_arguments(study)
        | later_arguments(study)
        | {
            "runs": digest(listed_runs(study.runs)),
            **({LOG_EPISODES: digest(log.truncated, log.unit)} if isinstance(log := study.problem, Log) else {}),
            "rule": digest(rule.name, rule.features, rule.traits.constructor, sorted(rule.traits.arguments.items())),
            "test_function": "own" if callable(study.test_function) else str(study.test_function),
            "target": digest(None if worked_out else study.target),
        }
    )
    return arguments, prints
