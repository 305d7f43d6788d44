"""What the agent sees. Hints follow only from what its own calls have revealed."""

from opsgym.envs.logistics.models import TOOLS, Observation, Setup, State
from opsgym.envs.shared.data_files import load
from opsgym.types import Progress

_TEXTS = load("logistics", "texts.toml")
_LOG_LINES = 10


def observe(env: Setup, state: State, progress: Progress) -> Observation:
    today, history, done = state.today.isoformat(), state.history, progress.done
    logs = [f"Case opened on {today}.", *[f"Step {each.step}: {each.result_summary}" for each in history[-_LOG_LINES:]]]
    return Observation(
        task_id=env.task,
        rules=None if progress.step_count else env.rules(),
        task_description=f"{_TEXTS['openings'][env.task].format(state.order.order_id)} Today is {today}.",
        difficulty=env.tasks[env.task].difficulty,
        system_logs=logs[-_LOG_LINES:],
        order_status=state.order if state.tracked else None,
        inventory_state=state.inventory if state.stock_checked else None,
        customer_sentiment=state.sentiment,
        available_tools=list(TOOLS),
        action_history=history,
        hints=[] if done else [_TEXTS["hints"][_stage(state)]],
        constraints=_TEXTS["constraints"],
        step_count=progress.step_count,
        max_steps=env.max_steps,
        is_done=done,
        last_reward=progress.last_reward,
    )


def _stage(state: State) -> str:
    if not state.tracked:
        return "untracked"
    return "delayed" if state.order.status == "delayed" else "untold"
