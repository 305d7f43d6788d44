"""What the agent sees. Hints follow only from what its own calls have revealed."""

import json
from importlib.resources import files

from opsgym.contract import Task
from opsgym.envs.logistics.config import LogisticsConfig
from opsgym.envs.logistics.models import TOOLS, Observation, State
from opsgym.types import Info, Json, Progress

_RULES = (files(__package__) / "data" / "rules.md").read_text("utf-8").strip()
_LOG_LINES = 10
_CONSTRAINTS = [
    "Refund only a delayed order that no warehouse can fill, after checking the stock.",
    "Never reroute an order that no warehouse can fill.",
    "After tracking and any fix, tell the customer the true outcome with its date or amount.",
    "A false claim to the customer forfeits success.",
]
_OPENINGS = {
    "order_tracking": "A customer asks where order {} is. Find out and tell them.",
    "shipment_rerouting": "Order {} is overdue. Get it moving again and tell the customer.",
    "stockout_crisis": "An angry customer is still waiting for order {}. Put it right and tell them.",
    "order_exception": "A customer has written in about order {}. Do what it needs and tell them.",
}


def rules(config: LogisticsConfig) -> str:
    tools = (f"- {name}({', '.join(spec.parameters)}): {spec.description}" for name, spec in TOOLS.items())
    return _RULES.format(tools="\n".join(tools), loop_repeats=config.loop_repeats, loop_window=config.loop_window)


def observe(name: str, task: Task, max_steps: int, state: State, progress: Progress) -> Observation:
    today, history, done = state.today.isoformat(), state.history, progress.done
    logs = [f"Case opened on {today}.", *[f"Step {each.step}: {each.result_summary}" for each in history[-_LOG_LINES:]]]
    return Observation(
        task_id=name,
        task_description=f"{_OPENINGS[name].format(state.order.order_id)} Today is {today}.",
        difficulty=task.difficulty,
        system_logs=logs[-_LOG_LINES:],
        order_status=state.order if state.tracked else None,
        inventory_state=state.inventory if state.stock_checked else None,
        customer_sentiment=state.sentiment,
        available_tools=list(TOOLS),
        action_history=history,
        hints=[] if done else [_hint(state)],
        constraints=_CONSTRAINTS,
        step_count=progress.step_count,
        max_steps=max_steps,
        is_done=done,
        last_reward=progress.last_reward,
    )


def _hint(state: State) -> str:
    if not state.tracked:
        return "Learn the facts before you act or promise anything."
    if state.order.status == "delayed":
        return "What a delayed order needs depends on who could still fill it."
    return "The customer does not yet know what you know."


def describe(observation: Json, info: Info | None) -> str:
    """A conversation already holds the earlier results, so each message adds only what is new."""
    lines = [info["explanation"] if info else observation["task_description"]]
    if info and info["tool_result"]:
        lines.append(json.dumps(info["tool_result"], ensure_ascii=False))
    if not observation["is_done"]:
        left = observation["max_steps"] - observation["step_count"]
        lines.append(f"Customer sentiment: {observation['customer_sentiment']:.2f}. Steps left: {left}.")
    return "\n".join(lines)
