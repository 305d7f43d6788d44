"""The grade: the mean over the queue, in which a ticket that was not closed counts 0."""

import math

from opsgym.envs.tickets import URGENCIES, Case, Point, label, points
from opsgym.envs.triage.config import TriageConfig
from opsgym.envs.triage.models import Job, Marks, Setup, State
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
    escalation = points.escalation(labels.escalate, for_manager=labels.department == "manager")
    return [*points_of_fact(case), escalation, points.deadline(labels.urgency)]


def weighted(config: TriageConfig, job: Job, marks: Marks) -> float:
    if len(job.parts) == 1:
        return marks[job.parts[0]]
    return math.fsum(getattr(config.weights, part) * marks[part] for part in job.parts)


def succeeds(config: TriageConfig, score: float) -> bool:
    return round(score, 6) >= config.success_from


def grade(env: Setup, state: State) -> Grade:
    config, job = env.config, state.job
    means: Marks = {part: math.fsum(marks[part] for marks in state.closed) / job.tickets for part in job.parts}
    score = weighted(config, job, means)
    breakdown = {str(part): mean for part, mean in means.items()} | {"closed": len(state.closed) / job.tickets}
    return Grade(score=score, success=succeeds(config, score), breakdown=breakdown)
