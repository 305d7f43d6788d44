"""For the audit: what a blind guess can expect, and what else the hidden answers could have been."""

import math
from collections import defaultdict
from functools import cache, partial
from itertools import product
from random import Random

from opsgym.contract import Chance
from opsgym.envs.shared import odds
from opsgym.envs.tickets import DEPARTMENTS, URGENCIES, Remedy, label, with_other_figure
from opsgym.envs.tickets.drawing import outlines
from opsgym.envs.triage.config import TriageConfig
from opsgym.envs.triage.grading import succeeds, urgency_mark, weighted
from opsgym.envs.triage.models import JOBS, Job, Part, Setup, State
from opsgym.envs.triage.scenarios import filled
from opsgym_services.records import Urgency

_STEPS_GUESSED = 3


def chance(env: Setup) -> Chance:
    """Every label is uniform and independent of the rest, so the odds of a blind guess can be written out."""
    return odds.best(_blind(env.config, JOBS[env.task], urgency) for urgency in URGENCIES)


def with_other_answers(env: Setup, state: State, rng: Random) -> State | None:
    """Other tickets behind this one, and another figure behind it unless a reward has already told of that."""
    if not state.queue:
        return None
    current = state.queue[0] if state.marks else with_other_figure(rng, state.split, state.queue[0])
    return filled(rng, state, [current])


def _blind(config: TriageConfig, job: Job, guess: Urgency) -> Chance:
    equally_likely: dict[Part, list[float]] = {
        "urgency": [urgency_mark(config, guess, right) for right in URGENCIES],
        "routing": [1.0] + [0.0] * (len(DEPARTMENTS) - 1),
        "escalation": [1, 0],
        "reply": [_best_form_letter()],
    }
    outcomes = product(*(equally_likely[part] for part in job.parts))
    scores = [weighted(config, job, dict(zip(job.parts, marks, strict=True))) for marks in outcomes]
    ticket = [(score, 1 / len(scores)) for score in scores]
    return odds.guessing([ticket] * job.tickets, partial(succeeds, config))


@cache
def _best_form_letter() -> float:
    """A letter that names the problem by quoting a few words, gives one deadline and hints at the commonest steps.

    It never has the figure, and is let off its hedges and its false claims of escalation. A real letter is not let off,
    but may copy the figure. The audit plays such letters against this level.
    """
    guessed, by_remedy = 0.0, defaultdict[Remedy, float](float)
    for filed in outlines().values():
        total = math.fsum(each.weight for each in filed) * len(outlines())
        for facts, _, weight in filed:
            labels = label(facts)
            share = weight / total / (2 + labels.escalate + bool(facts.problem.measure))
            guessed += share * (1 / len(URGENCIES) + labels.escalate)
            by_remedy[labels.remedy] += share
    return guessed + math.fsum(sorted(by_remedy.values())[-_STEPS_GUESSED:])
