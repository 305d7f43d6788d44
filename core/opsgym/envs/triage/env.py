"""The triage environment: work through a queue of support tickets by the written support policy."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from opsgym import Chance, Environment, Grade, Json, Policy, Progress, Scenario, ToolCall, ToolError, Transition
from opsgym.envs.tickets.models import Case
from opsgym.envs.tickets.replies import read_fields, render
from opsgym.envs.tickets.support_policy import label
from opsgym.envs.triage import audit, grading, models, prompts, scenarios
from opsgym.envs.triage.dataset import DatasetTriage
from opsgym.envs.triage.grading import failure_penalty
from opsgym.envs.triage.models import Action, Draft, Job, Observation, State, TriageConfig, TriageOptions
from opsgym.envs.triage.policies import POLICIES
from opsgym.envs.triage.rewards import EFFECTS, Accepted
from opsgym_services import ticketing
from opsgym_services.records import Ticket


class Triage(Environment[TriageConfig, State, Action, TriageOptions]):
    name = "triage"
    version = models.VERSION
    description = "A support desk: classify, route, escalate and answer tickets by a written policy."
    tasks = scenarios.TASKS
    policies = POLICIES
    dataset_task = DatasetTriage
    checkpoint_steps = 16
    config_type = TriageConfig
    options_type = TriageOptions
    state_type = State
    action_type = Action
    observation_type = Observation
    web_view = Path(__file__).with_name("web")

    describe = staticmethod(prompts.describe)
    with_other_answers = staticmethod(audit.with_other_answers)

    def generate(self, scenario: Scenario) -> State:
        return scenarios.with_full_queue(scenario.rng(), State(task=self.task, split=scenario.split, queue=()), [])

    def observe(self, state: State, progress: Progress) -> Observation:
        job = state.job
        case = None if progress.done else state.queue[0]
        return Observation(
            task_name=state.task,
            # The policy is several times the size of the rest, and every observation is stored, so it is sent once.
            policy=self.rules() if self.options.repeat_policy or not progress.step_count else None,
            current_ticket=case and models.TicketView.model_validate(case.ticket, from_attributes=True),
            customer=case and models.CustomerView.model_validate(case.customer, from_attributes=True),
            queue_position=min(len(state.closed) + 1, job.tickets),
            total_in_queue=job.tickets,
            available_actions=_available(job, state) if case else [],
            steps_on_ticket=state.steps,
            step_count=progress.step_count,
            max_steps=self.max_steps,
            episode_reward=progress.total_reward,
            done=progress.done,
            last_action_feedback=state.feedback,
            last_action_error=state.error,
        )

    def service_call(self, state: State, action: Action) -> ToolCall | None:
        call = _call_or_error(state, action)
        return call if isinstance(call, ToolCall) else None

    def settle(self, state: State, action: Action | None, result: Any, step: int) -> Transition[State]:
        config, max_steps = self.config, self.max_steps
        state = state.replace(steps=state.steps + 1, last_step=step)
        if action is None:
            transition = _refused(config, state, "That was not an action.")
        elif isinstance(result, Ticket):
            transition = _accepted(config, state, Accepted(action, state.queue[0].replace(ticket=result), step))
        else:
            transition = _refused(config, state, str(result or _call_or_error(state, action)))
        rewards = dict(transition.rewards)
        if "error_penalty" in rewards and step > config.near_limit_from * max_steps:
            rewards["error_penalty"] += config.rewards.near_limit
        if not transition.state.queue or step >= max_steps:
            final = self.grade(transition.state)
            penalty = failure_penalty(config, final["score"] or 0)
            rewards["terminal"] = config.rewards.success if final["success"] else penalty
        total = math.fsum(rewards.values())
        rewards["clamp"] = max(-1, min(1, total)) - total
        return replace(transition, rewards=rewards, ending=None if transition.state.queue else "completed")

    def grade(self, state: State) -> Grade:
        return grading.grade(self.config, self.max_steps, state)

    def final_return(self, state: State, grade: Grade) -> float:
        return grading.final_return(self.config, state)

    def rules(self) -> str:
        return prompts.rules(self.task, self.config, self.max_steps)

    def reply_schema(self) -> Json:
        return prompts.reply_schema(self.task)

    def tools(self) -> list[Json]:
        return prompts.tools(self.task)

    def action_from_call(self, name: str, arguments: Json) -> Json:
        return {**arguments, "action_type": name}

    def tool_of(self, action: Json) -> str:
        return Action.model_validate(action).name

    def shortcuts(self) -> dict[str, Policy]:
        return audit.shortcuts(self.task)

    def chance(self) -> Chance:
        return audit.chance(self.task, self.config)

    def with_prose(self, action: Json, text: str) -> Json | None:
        if "reply" not in models.JOBS[self.task].parts:
            return None
        spec = models.ACTIONS.get(Action.model_validate(action).name)
        return action | {spec.note: text} if spec and spec.note else action


def _call_or_error(state: State, action: Action) -> ToolCall | ToolError:
    """The ticketing call that the action needs, or the reason to refuse the action."""
    actions, case = state.job.actions, state.queue[0]
    if action.name not in actions:
        return ToolError(f"This task has no action {action.action_type[:40]!r}. Choose one of {', '.join(actions)}.")
    ticket = case.ticket
    match action.name:
        case "request_info":
            return ticketing.request_information(ticket=ticket, customer_says=case.follow_up)
        case "classify":
            return ticketing.classify_ticket(ticket=ticket, urgency=action.urgency or "")
        case "route":
            return ticketing.route_ticket(ticket=ticket, department=action.department or "")
        case "escalate":
            return ticketing.escalate_ticket(ticket=ticket, escalate_reason=action.escalate_reason or "")
        case "draft_response":
            try:
                fields = read_fields(action, models.REPLY_FIELDS)
            except ToolError as refusal:
                return refusal
            return ticketing.draft_response(ticket=ticket, message=render(fields, action.response_draft))
        case _:
            return ticketing.resolve_ticket(ticket=ticket)


def _refused(config: TriageConfig, state: State, error: str) -> Transition[State]:
    first = state.first_invalid_step or state.last_step
    after = state.replace(dawdled=True, first_invalid_step=first, feedback=None, error=error)
    return Transition(after, {"error_penalty": config.rewards.invalid}, error, valid=False)


def _accepted(config: TriageConfig, state: State, accepted: Accepted) -> Transition[State]:
    name, case = accepted.action.name, accepted.case
    effect = EFFECTS[name](config, state, accepted)
    marks, explanation = state.marks | effect.marks, effect.explanation
    if name == state.job.actions[-1]:
        explanation = f"{explanation} {_right_answers_text(state.job, case, state.draft)}"
        after = State(
            task=state.task,
            split=state.split,
            queue=state.queue[1:],
            closed=(*state.closed, models.Closed(labels=label(case.facts), marks=marks)),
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


def _right_answers_text(job: Job, case: Case, draft: Draft | None) -> str:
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


def _available(job: Job, state: State) -> list[str]:
    can_resolve = {"classify", "route", "draft_response"} <= {*state.taken}
    return [name for name in job.actions if name not in state.taken and (name != "resolve" or can_resolve)]
