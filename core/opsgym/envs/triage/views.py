"""What the agent sees: the current ticket with its customer."""

from opsgym.envs.triage.models import CustomerView, Job, Observation, Setup, State, TicketView
from opsgym.types import Progress


def observe(env: Setup, state: State, progress: Progress) -> Observation:
    job = state.job
    case = None if progress.done else state.queue[0]
    return Observation(
        task_name=state.task,
        # Every observation is stored, and the policy is several times the size of the rest.
        policy=env.rules() if env.options.repeat_policy or not progress.step_count else None,
        current_ticket=case and TicketView.model_validate(case.ticket, from_attributes=True),
        customer=case and CustomerView.model_validate(case.customer, from_attributes=True),
        queue_position=min(len(state.closed) + 1, job.tickets),
        total_in_queue=job.tickets,
        available_actions=_available(job, state) if case else [],
        steps_on_ticket=state.steps,
        step_count=progress.step_count,
        max_steps=env.max_steps,
        episode_reward=progress.total_reward,
        done=progress.done,
        last_action_feedback=state.feedback,
        last_action_error=state.error,
    )


def _available(job: Job, state: State) -> list[str]:
    worked = {"classify", "route", "draft_response"} <= {*state.taken}
    return [name for name in job.actions if name not in state.taken and (name != "resolve" or worked)]
