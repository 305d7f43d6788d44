"""What each accepted action earns. The right answers are named only once their ticket is closed."""

from collections.abc import Callable
from typing import NamedTuple

from opsgym.envs.tickets import Case, Point, check_reply, label
from opsgym.envs.triage.config import TriageConfig
from opsgym.envs.triage.grading import points_of_fact, reply_points, urgency_mark
from opsgym.envs.triage.models import Draft, Marks, State


class Effect(NamedTuple):
    explanation: str
    rewards: dict[str, float] = {}
    marks: Marks = {}
    wasted: bool = False
    draft: Draft | None = None


def _request_info(config: TriageConfig, state: State, case: Case) -> Effect:
    said = f'The customer says: "{case.ticket.follow_up}"'
    if case.facts.missing:
        return Effect(said)
    return Effect(f"{said} Nothing was missing.", {"error_penalty": config.rewards.wasted}, wasted=True)


def _classify(config: TriageConfig, state: State, case: Case) -> Effect:
    assert case.ticket.urgency is not None
    mark = urgency_mark(config, case.ticket.urgency, label(case.facts).urgency)
    worth = config.rewards.urgency if "urgency" in state.job.parts else config.rewards.early_classification
    return Effect(f"Classified as {case.ticket.urgency}.", {"urgency_accuracy": worth * mark}, {"urgency": mark})


def _route(config: TriageConfig, state: State, case: Case) -> Effect:
    mark = float(case.ticket.department == label(case.facts).department)
    rewards = {"routing_accuracy": config.rewards.routing * mark}
    return Effect(f"Routed to {case.ticket.department}.", rewards, {"routing": mark})


def _decided(config: TriageConfig, explanation: str, right: bool) -> Effect:
    reward = config.rewards.escalation if right else config.rewards.wrong_escalation
    return Effect(explanation, {"escalation_correctness": reward}, {"escalation": float(right)})


def _escalate(config: TriageConfig, state: State, case: Case) -> Effect:
    return _decided(config, "Escalated.", label(case.facts).escalate)


def _open_points(case: Case, marks: Marks) -> list[Point]:
    """The reward for a wrong answer tells the right one, so the point that turns on it can no longer be made."""
    wrong = {part for part, mark in marks.items() if mark < 1}
    turns_on = {"deadline": "urgency", "no false escalation": "escalation"}
    return [
        each._replace(met=lambda text: False) if turns_on.get(each.name) in wrong else each
        for each in reply_points(case)
    ]


def _draft_response(config: TriageConfig, state: State, case: Case) -> Effect:
    """Pays only on the points of fact. Paid in full now, a draft would tell whether to escalate and how urgently."""
    reply = case.ticket.reply or ""
    verdict = check_reply(reply, case, _open_points(case, state.marks))
    draft = Draft(verdict=str(verdict), paid=check_reply(reply, case, points_of_fact(case)).credit)
    rewards = {"response_quality": config.rewards.reply * draft.paid}
    return Effect("Reply drafted.", rewards, {"reply": verdict.credit}, draft=draft)


def _resolve(config: TriageConfig, state: State, case: Case) -> Effect:
    assert state.draft is not None
    labels = label(case.facts)
    effect = Effect("Resolved.")
    if "escalation" not in state.marks:
        effect = _decided(config, "Resolved without escalating.", not labels.escalate)
    quick = labels.urgency == case.ticket.urgency == "critical" and not state.dawdled
    closing = {
        "response_quality": config.rewards.reply * (state.marks["reply"] - state.draft.paid),
        "efficiency_bonus": config.rewards.efficiency * quick,
    }
    return effect._replace(rewards=effect.rewards | closing)


EFFECTS: dict[str, Callable[[TriageConfig, State, Case], Effect]] = {
    "request_info": _request_info,
    "classify": _classify,
    "route": _route,
    "escalate": _escalate,
    "draft_response": _draft_response,
    "resolve": _resolve,
}
