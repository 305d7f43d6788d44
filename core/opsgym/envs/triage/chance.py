"""What the best blind play can expect, from the balance of the labels."""

import math
from collections import defaultdict
from functools import cache
from itertools import product

from opsgym.contract import Chance
from opsgym.envs.tickets import DEPARTMENTS, URGENCIES, Remedy, label
from opsgym.envs.tickets.drawing import outlines
from opsgym.envs.triage.config import TriageConfig
from opsgym.envs.triage.grading import succeeds, urgency_mark, weighted
from opsgym.envs.triage.models import Job, Part
from opsgym_services.records import Urgency

_STEPS_GUESSED = 3


def chance(config: TriageConfig, job: Job) -> Chance:
    """Every label is uniform and independent of the rest, so the odds of a blind guess can be written out."""
    guesses = [_blind(config, job, urgency) for urgency in URGENCIES]
    return Chance(max(each.score for each in guesses), max(each.success for each in guesses))


def _blind(config: TriageConfig, job: Job, guess: Urgency) -> Chance:
    equally_likely: dict[Part, list[float]] = {
        "urgency": [urgency_mark(config, guess, right) for right in URGENCIES],
        "routing": [1.0] + [0.0] * (len(DEPARTMENTS) - 1),
        "escalation": [1, 0],
        "reply": [_best_form_letter()],
    }
    outcomes = product(*(equally_likely[part] for part in job.parts))
    scores = [weighted(config, job, dict(zip(job.parts, marks, strict=True))) for marks in outcomes]
    totals = {0.0: 1.0}
    for _ in range(job.tickets):
        before, totals = totals, defaultdict(float)
        for (total, odds), score in product(before.items(), scores):
            totals[round(total + score, 9)] += odds / len(scores)
    success = math.fsum(odds for total, odds in totals.items() if succeeds(config, total / job.tickets))
    return Chance(math.fsum(scores) / len(scores), success)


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
