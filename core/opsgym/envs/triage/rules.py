"""One step: the action's effect, the close of a ticket, the penalties and the ending."""

import math
from dataclasses import replace
from typing import Any

from opsgym.environment import Transition
from opsgym.envs.tickets import Case, label
from opsgym.envs.triage.calls import call_or_refusal
from opsgym.envs.triage.config import TriageConfig
from opsgym.envs.triage.effects import EFFECTS, Accepted
from opsgym.envs.triage.grading import failure_penalty, grade
from opsgym.envs.triage.models import Action, Closed, Draft, Job, Setup, State
from opsgym_services.records import Ticket


def settle(env: Setup, state: State, action: Action | None, result: Any, step: int) -> Transition[State]:
    config, max_steps = env.config, env.max_steps
    state = state.replace(steps=state.steps + 1, last_step=step)
    if action is None:
        played = _refused(config, state, "That was not an action.")
    elif isinstance(result, Ticket):
        played = _accepted(config, state, Accepted(action, state.queue[0].replace(ticket=result), step))
    else:
        played = _refused(config, state, str(result or call_or_refusal(state, action)))
    rewards = dict(played.rewards)
    if "error_penalty" in rewards and step > config.near_limit_from * max_steps:
        rewards["error_penalty"] += config.rewards.near_limit
    if not played.state.queue or step >= max_steps:
        rewards["terminal"] = _terminal(env, played.state)
    total = math.fsum(rewards.values())
    rewards["clamp"] = max(-1, min(1, total)) - total
    return replace(played, rewards=rewards, ending=None if played.state.queue else "completed")


def _refused(config: TriageConfig, state: State, error: str) -> Transition[State]:
    first = state.first_invalid_step or state.last_step
    after = state.replace(dawdled=True, first_invalid_step=first, feedback=None, error=error)
    return Transition(after, {"error_penalty": config.rewards.invalid}, error, valid=False)


def _accepted(config: TriageConfig, state: State, accepted: Accepted) -> Transition[State]:
    name, case = accepted.action.name, accepted.case
    effect = EFFECTS[name](config, state, accepted)
    marks, explanation = state.marks | effect.marks, effect.explanation
    if name == state.job.actions[-1]:
        explanation = f"{explanation} {_answers(state.job, case, state.draft)}"
        after = State(
            task=state.task,
            split=state.split,
            queue=state.queue[1:],
            closed=(*state.closed, Closed(labels=label(case.facts), marks=marks)),
            last_step=state.last_step,
            first_invalid_step=state.first_invalid_step,
            feedback=explanation,
        )
        return Transition(after, effect.rewards, explanation)

    if name == "request_info":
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
    return Transition(after, effect.rewards, explanation, tool_result=effect.tool_result)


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
        lines.append(draft.verdict)
    return " ".join(lines)


def _terminal(env: Setup, state: State) -> float:
    config, final = env.config, grade(env, state)
    return config.rewards.success if final["success"] else failure_penalty(config, final["score"] or 0)
