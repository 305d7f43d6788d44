"""The grade: the mean over the queue, in which a ticket that was not closed counts 0."""

import math
from collections import defaultdict
from itertools import product

from opsgym.contract import Chance
from opsgym.envs.tickets import DEPARTMENTS, URGENCIES, Case, Point, label, points
from opsgym.envs.tickets.writing import VAGUE_SUBJECT_SHARE
from opsgym.envs.triage.config import TriageConfig
from opsgym.envs.triage.models import Job, Marks, Part, State
from opsgym.types import Grade
from opsgym_services.records import Urgency


def urgency_mark(config: TriageConfig, given: Urgency, right: Urgency) -> float:
    distance = abs(URGENCIES.index(given) - URGENCIES.index(right))
    return (1.0, config.one_level_off, config.two_levels_off, 0.0)[distance]


def points_of_fact(case: Case) -> list[Point]:
    """The points of a reply that do not turn on the urgency or the escalation."""
    figure = [points.figure(case)] if case.facts.problem.measure else []
    return [points.problem(case), *figure, points.next_step(label(case.facts).remedy)]


def reply_points(case: Case) -> list[Point]:
    labels = label(case.facts)
    return [*points_of_fact(case), points.escalation(labels.escalate), points.deadline(labels.urgency)]


def _weighted(config: TriageConfig, job: Job, marks: Marks) -> float:
    if len(job.parts) == 1:
        return marks[job.parts[0]]
    return math.fsum(getattr(config.weights, part) * marks[part] for part in job.parts)


def _succeeds(config: TriageConfig, score: float) -> bool:
    return round(score, 6) >= config.success_from


def grade(config: TriageConfig, state: State) -> Grade:
    job = state.job
    means: Marks = {part: math.fsum(marks[part] for marks in state.closed) / job.tickets for part in job.parts}
    score = _weighted(config, job, means)
    breakdown = {str(part): mean for part, mean in means.items()} | {"closed": len(state.closed) / job.tickets}
    return Grade(score=score, success=_succeeds(config, score), breakdown=breakdown)


def chance(config: TriageConfig, job: Job) -> Chance:
    """Every label is uniform and independent of the rest, so the odds of a blind guess can be written out."""
    guesses = [_blind(config, job, urgency) for urgency in URGENCIES]
    return Chance(max(each.score for each in guesses), max(each.success for each in guesses))


def _blind(config: TriageConfig, job: Job, guess: Urgency) -> Chance:
    equally_likely: dict[Part, list[float]] = {
        "urgency": [urgency_mark(config, guess, right) for right in URGENCIES],
        "routing": [1.0] + [0.0] * (len(DEPARTMENTS) - 1),
        "escalation": [1, 0],
        # A blind reply names the problem only by echoing a subject that does, and then guesses among four deadlines.
        "reply": [(1 - VAGUE_SUBJECT_SHARE) / len(URGENCIES)],
    }
    outcomes = product(*(equally_likely[part] for part in job.parts))
    scores = [_weighted(config, job, dict(zip(job.parts, marks, strict=True))) for marks in outcomes]
    totals = {0.0: 1.0}
    for _ in range(job.tickets):
        before, totals = totals, defaultdict(float)
        for (total, odds), score in product(before.items(), scores):
            totals[round(total + score, 9)] += odds / len(scores)
    success = math.fsum(odds for total, odds in totals.items() if _succeeds(config, total / job.tickets))
    return Chance(math.fsum(scores) / len(scores), success)
