"""Grades an episode by the mean score of its tickets, and computes what its rewards must sum to."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping

from opsgym import Cause, Grade
from opsgym.envs.tickets.models import Labels
from opsgym.envs.tickets.replies import DESK_CAUSES
from opsgym.envs.tickets.support_policy import URGENCIES, label
from opsgym.envs.triage.models import Job, Part, Rewards, State, TriageConfig
from opsgym_services.records import Urgency

HOURS_SHARE = 1 / 3  # the part of a reply's credit that is for `update_within_hours`

CAUSES = DESK_CAUSES | {
    "urgency_too_low": "Gave a ticket a lower urgency than the policy does.",
    "urgency_too_high": "Gave a ticket a higher urgency than the policy does.",
    "wrong_department": "Routed a ticket to the wrong department.",
    "wrong_update_within_hours": "Told the customer the wrong time to the next update.",
    "ticket_left_open": "Worked on a ticket but never closed it.",
    "ticket_unanswered": "Ended with tickets that had no answer.",
}


def urgency_credit(config: TriageConfig, given: Urgency, right: Urgency) -> float:
    distance = abs(URGENCIES.index(given) - URGENCIES.index(right))
    return (1.0, config.one_level_off, config.two_levels_off, 0.0)[distance]


def weight(config: TriageConfig, job: Job, part: Part) -> float:
    return float(getattr(config.weights, part)) if len(job.parts) > 1 else 1


def weighted(config: TriageConfig, job: Job, credits: Mapping[Part, float]) -> float:
    return math.fsum(weight(config, job, part) * credits[part] for part in job.parts)


def succeeds(config: TriageConfig, score: float) -> bool:
    return round(score, 6) >= config.success_from


def failure_penalty(config: TriageConfig, score: float) -> float:
    return config.rewards.failure if round(score, 6) < config.failure_under else 0


def _means(state: State) -> dict[Part, float]:
    job = state.job
    return {part: math.fsum(each.marks[part].credit for each in state.closed) / job.tickets for part in job.parts}


def grade(config: TriageConfig, max_steps: int, state: State) -> Grade:
    job, means = state.job, _means(state)
    score = weighted(config, job, means)
    breakdown = {str(part): mean for part, mean in means.items()} | {"closed": len(state.closed) / job.tickets}
    causes = list(_causes(config, max_steps, state))
    return Grade(score=score, success=succeeds(config, score), breakdown=breakdown, causes=causes)


def _causes(config: TriageConfig, max_steps: int, state: State) -> Iterator[Cause]:
    job = state.job

    def cause(code: str, step: int | None, tickets: float) -> Cause:
        return Cause(code=code, step=step, message=CAUSES[code], lost=tickets / job.tickets)

    for closed in state.closed:
        # A wrong urgency loses credit in two parts, its own and the reply, so losses are summed by cause.
        losses: dict[tuple[str, int | None], float] = defaultdict(float)
        for part in job.parts:
            if (mark := closed.marks[part]).cause:
                losses[mark.cause, mark.step] += weight(config, job, part) * (1 - mark.credit)
        yield from (cause(code, step, lost) for (code, step), lost in losses.items())
    if not (unclosed := len(state.queue)):
        return
    if state.last_step >= max_steps and state.first_invalid_step:
        yield cause("invalid_actions", state.first_invalid_step, unclosed)
        return
    if state.marks:
        yield cause("ticket_left_open", None, 1)
    yield cause("ticket_unanswered", None, unclosed - bool(state.marks))


def final_return(config: TriageConfig, state: State) -> float:
    """The score times what flawless play earns on this queue, plus the penalty for failure."""
    score = weighted(config, state.job, _means(state))  # not the grade's score, whose rounding error would grow
    tickets = [*(each.labels for each in state.closed), *(label(case.facts) for case in state.queue)]
    steps = [reward for each in tickets for reward in _flawless_steps(config.rewards, state.job, each)]
    steps[-1] += config.rewards.success
    flawless = math.fsum(min(1, each) for each in steps)
    # The factor is at least 1, so that the return still rises with the score if a config sets the rewards to 0.
    return score * max(1, flawless) + failure_penalty(config, score)


def _flawless_steps(rewards: Rewards, job: Job, labels: Labels) -> list[float]:
    """The reward of each rewarded step on one ticket, before clamping. The last step closes the ticket."""
    if job.parts == ("urgency",):
        return [rewards.urgency]
    if job.parts == ("routing",):
        return [rewards.early_classification, rewards.routing]
    efficiency = rewards.efficiency * (labels.urgency == "critical")
    closing = [rewards.escalation, efficiency] if labels.escalate else [rewards.escalation + efficiency]
    return [rewards.urgency, rewards.routing, rewards.reply, *closing]
