"""One step: the action's effect, the close of a ticket, the penalties and the ending."""

import math
from dataclasses import replace
from typing import Any

from opsgym.contract import Transition
from opsgym.envs.tickets import Case, label
from opsgym.envs.triage.config import TriageConfig
from opsgym.envs.triage.effects import EFFECTS
from opsgym.envs.triage.grading import grade
from opsgym.envs.triage.models import Action, Draft, Job, Setup, State
from opsgym_services.records import Ticket
from opsgym_services.tool import Refusal


def settle(env: Setup, state: State, action: Action | None, result: Any, step: int) -> Transition[State]:
    config, max_steps = env.config, env.max_steps
    state = state.replace(steps=state.steps + 1)
    if action and isinstance(result, Ticket):
        played = _accepted(config, state, action.name, result)
    else:
        played = _refused(config, state, _cause(state.job, action, result))
    rewards = dict(played.rewards)
    if "error_penalty" in rewards and step > config.near_limit_from * max_steps:
        rewards["error_penalty"] += config.rewards.near_limit
    if not played.state.queue or step >= max_steps:
        rewards["terminal"] = _terminal(env, played.state)
    total = math.fsum(rewards.values())
    rewards["clamp"] = max(-1, min(1, total)) - total
    return replace(played, rewards=rewards, ending=None if played.state.queue else "completed")


def _cause(job: Job, action: Action | None, result: Refusal | None) -> str:
    if action is None:
        return "That was not an action."
    if result is None:
        return f"This task has no action {action.action_type[:40]!r}. Choose one of {', '.join(job.actions)}."
    return str(result)


def _refused(config: TriageConfig, state: State, cause: str) -> Transition[State]:
    after = state.replace(dawdled=True, feedback=None, error=cause)
    return Transition(after, {"error_penalty": config.rewards.invalid}, cause, valid=False)


def _accepted(config: TriageConfig, state: State, name: str, ticket: Ticket) -> Transition[State]:
    case = state.queue[0].replace(ticket=ticket)
    effect = EFFECTS[name](config, state, case)
    marks, explanation = state.marks | effect.marks, effect.explanation
    if name == state.job.actions[-1]:
        explanation = f"{explanation} {_answers(state.job, case, state.draft)}"
        closed = (*state.closed, marks)
        after = State(task=state.task, split=state.split, queue=state.queue[1:], closed=closed, feedback=explanation)
        return Transition(after, effect.rewards, explanation)

    asked = name == "request_info"
    if asked:
        case = case.replace(facts=case.facts.replace(withheld=False))
    after = state.replace(
        queue=(case, *state.queue[1:]),
        marks=marks,
        draft=effect.draft or state.draft,
        taken=(*state.taken, name),
        dawdled=state.dawdled or effect.wasted,
        feedback=explanation,
        error=None,
    )
    told = {"follow_up": ticket.follow_up} if asked else None
    return Transition(after, effect.rewards, explanation, tool_result=told)


def _answers(job: Job, case: Case, draft: Draft | None) -> str:
    labels = label(case.facts)
    answers = {
        "urgency": f"{labels.urgency} urgency",
        "routing": f"the {labels.department} department",
        "escalation": f"escalation ({', '.join(labels.grounds)})" if labels.escalate else "no escalation",
    }
    lines = [f"{case.ticket.ticket_id} called for {', '.join(answers[part] for part in job.parts if part in answers)}."]
    if case.facts.missing:
        lines.append(f'Asked, the customer would have said: "{case.follow_up}"')
    if draft:
        lines.append(f"The reply {draft.verdict}.")
    return " ".join(lines)


def _terminal(env: Setup, state: State) -> float:
    config, final = env.config, grade(env, state)
    if final["success"]:
        return config.rewards.success
    return config.rewards.failure if round(final["score"] or 0, 6) < config.failure_under else 0
