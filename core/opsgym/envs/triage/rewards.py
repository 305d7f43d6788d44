"""What each accepted action earns. No explanation here names a right answer: that waits until the ticket closes."""

from collections.abc import Callable
from typing import NamedTuple

from opsgym import Json
from opsgym.envs.tickets.fact_sampling import depends_on_figure
from opsgym.envs.tickets.models import Case
from opsgym.envs.tickets.replies import field_faults, note_faults, read_fields, right_fields
from opsgym.envs.tickets.support_policy import URGENCIES, label
from opsgym.envs.triage.grading import HOURS_SHARE, urgency_credit
from opsgym.envs.triage.models import REPLY_FIELDS, Action, Draft, Mark, Marks, State, TriageConfig


class Accepted(NamedTuple):
    """An action that the ticketing service accepted. `case` holds the ticket after the action."""

    action: Action
    case: Case
    step: int


class Effect(NamedTuple):
    explanation: str
    rewards: dict[str, float] = {}
    marks: Marks = {}
    wasted: bool = False
    draft: Draft | None = None
    tool_result: Json | None = None


def _request_info(config: TriageConfig, state: State, accepted: Accepted) -> Effect:
    follow_up = accepted.case.ticket.follow_up
    effect = Effect(f'The customer says: "{follow_up}"', tool_result={"follow_up": follow_up})
    if accepted.case.facts.missing:
        return effect
    explanation = f"{effect.explanation} Nothing was missing."
    return effect._replace(explanation=explanation, rewards={"error_penalty": config.rewards.wasted}, wasted=True)


def _classify(config: TriageConfig, state: State, accepted: Accepted) -> Effect:
    facts, given = accepted.case.facts, accepted.case.ticket.urgency
    assert given is not None
    right = label(facts).urgency
    mark = Mark(credit=1)
    if given != right:
        cause = "urgency_too_low" if URGENCIES.index(given) < URGENCIES.index(right) else "urgency_too_high"
        cause = "figure_not_requested" if facts.missing else cause
        mark = Mark(credit=urgency_credit(config, given, right), cause=cause, step=accepted.step)
    full_reward = config.rewards.urgency if "urgency" in state.job.parts else config.rewards.early_classification
    return Effect(f"Classified as {given}.", {"urgency_accuracy": full_reward * mark.credit}, {"urgency": mark})


def _route(config: TriageConfig, state: State, accepted: Accepted) -> Effect:
    facts, given = accepted.case.facts, accepted.case.ticket.department
    mark = Mark(credit=1)
    if given != label(facts).department:
        # A missing figure can only change the department between the manager and the ticket's topic.
        guessed = facts.missing and {given, label(facts).department} == {"manager", facts.problem.topic}
        cause = "figure_not_requested" if guessed and depends_on_figure(facts, "department") else "wrong_department"
        mark = Mark(credit=0, cause=cause, step=accepted.step)
    return Effect(f"Routed to {given}.", {"routing_accuracy": config.rewards.routing * mark.credit}, {"routing": mark})


def _decided(config: TriageConfig, accepted: Accepted, explanation: str, *, escalated: bool) -> Effect:
    if escalated == label(accepted.case.facts).escalate:
        reward, mark = config.rewards.escalation, Mark(credit=1)
    else:
        cause = "needless_escalation" if escalated else "missed_escalation"
        reward, mark = config.rewards.wrong_escalation, Mark(credit=0, cause=cause, step=accepted.step)
    return Effect(explanation, {"escalation_correctness": reward}, {"escalation": mark})


def _draft_response(config: TriageConfig, state: State, accepted: Accepted) -> Effect:
    """Rewards the reply as if its hours were right, because otherwise the reward would reveal the urgency.

    `_resolve` takes back the difference.
    """
    action, case, step = accepted
    fields, right = read_fields(action, REPLY_FIELDS), right_fields(case.facts).model_dump()
    faults_in_note = note_faults(case, [action.response_draft], fields)
    fatal_faults = field_faults(fields, {name: [right[name]] for name in ("next_step", "figure")}) + faults_in_note
    hours_faults = field_faults(fields, {"update_within_hours": [right["update_within_hours"]]})
    urgency = state.marks.get("urgency")

    mark, verdict = Mark(credit=1), "The reply is right."
    if fatal_faults:
        cause = fatal_faults[0].code
        if case.facts.missing and cause in ("wrong_next_step", "wrong_figure"):
            cause = "figure_not_requested"
        mark = Mark(credit=0, cause=cause, step=step)
        verdict = " ".join(("The reply earns nothing.", *(each.feedback for each in fatal_faults)))
    elif urgency and urgency.cause:  # the reward for a wrong urgency has revealed the right one, and so the hours
        mark = urgency.replace(credit=1 - HOURS_SHARE)
        verdict = "The reply loses a third, because it came after a wrong urgency."
    elif hours_faults:
        mark = Mark(credit=1 - HOURS_SHARE, cause=hours_faults[0].code, step=step)
        verdict = f"The reply loses a third. {hours_faults[0].feedback}"

    sentences = ["Reply drafted.", *(each.feedback for each in faults_in_note)]
    if absent := fields.absent(REPLY_FIELDS):
        sentences.append(f"It leaves out {', '.join(absent)}. Only these typed fields earn a reply's credit.")
    draft = Draft(verdict=verdict, paid=0 if fatal_faults else 1)
    rewards = {"response_quality": config.rewards.reply * draft.paid}
    return Effect(
        " ".join(sentences), rewards, {"reply": mark}, draft=draft, tool_result={"message": case.ticket.reply}
    )


def _resolve(config: TriageConfig, state: State, accepted: Accepted) -> Effect:
    assert state.draft is not None
    effect = Effect("Resolved.")
    if "escalation" not in state.marks:
        effect = _decided(config, accepted, "Resolved without escalating.", escalated=False)
    case = accepted.case
    quick = label(case.facts).urgency == case.ticket.urgency == "critical" and not state.dawdled
    closing = {
        "response_quality": config.rewards.reply * (state.marks["reply"].credit - state.draft.paid),
        "efficiency_bonus": config.rewards.efficiency * quick,
    }
    return effect._replace(rewards=effect.rewards | closing)


EFFECTS: dict[str, Callable[[TriageConfig, State, Accepted], Effect]] = {
    "request_info": _request_info,
    "classify": _classify,
    "route": _route,
    "escalate": lambda config, state, accepted: _decided(config, accepted, "Escalated.", escalated=True),
    "draft_response": _draft_response,
    "resolve": _resolve,
}
