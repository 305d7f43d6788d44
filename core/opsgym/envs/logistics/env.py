"""The logistics environment: find out what happened to an order, fix it, and tell the customer."""

import hashlib
import json
import math
from pathlib import Path
from typing import Any, Literal

from opsgym import Chance, Environment, Grade, Json, Policy, Progress, ToolCall, ToolError, Transition
from opsgym.envs.logistics import audit, grading, prompts, scenarios
from opsgym.envs.logistics.effects import EFFECTS, Effect, message_sent
from opsgym.envs.logistics.messages.update import Update
from opsgym.envs.logistics.models import PATHS, TOOLS, Action, Entry, LogisticsConfig, Observation, State
from opsgym.envs.logistics.policies import POLICIES
from opsgym.envs.logistics.views import entry_json, inventory_json, iso, order_json
from opsgym.envs.shared.data_files import load
from opsgym_services import crm, tracking
from opsgym_services.inventory.stock import check_inventory, find_warehouse

_LONGEST_IN_HISTORY = 2000
_PENALTIES = {
    "refunded_shippable_order": "wrong_decision",
    "refunded_before_stock_check": "wrong_decision",
    "rerouted_without_stock": "destructive",
}
_TEXTS = load("logistics", "texts.toml")
_OPENINGS = {task: text.split("{}") for task, text in _TEXTS["openings"].items()}
_TOOL_NAMES = tuple(TOOLS)
_LOG_LINES = 10


class Logistics(Environment[LogisticsConfig, State, Action]):
    name = "logistics"
    version = 2
    description = "An e-commerce operations desk: track an order, put it right and tell the customer."
    tasks = scenarios.TASKS
    policies = POLICIES
    growing_fields = ("action_history",)
    checkpoint_steps = 16
    config_type = LogisticsConfig
    state_type = State
    action_type = Action
    observation_type = Observation
    web_view = Path(__file__).with_name("web")

    generate = staticmethod(scenarios.generate)
    describe = staticmethod(prompts.describe)
    reply_schema = staticmethod(prompts.reply_schema)
    tools = staticmethod(prompts.tools)
    with_other_answers = staticmethod(audit.with_other_answers)

    def observe(self, state: State, progress: Progress) -> Json:
        today, order, steps, done = iso(state.today), state.order, progress.step_count, progress.done
        logs, history = [f"Case opened on {today}."], []
        for entry in state.history:
            logs.append(f"Step {entry['step']}: {entry['result_summary']}")
            history.append(entry_json(entry))
        before_id, after_id = _OPENINGS[self.task]
        view = {
            "task_id": self.task,
            "task_description": f"{before_id}{order.order_id}{after_id} Today is {today}.",
            "difficulty": self.tasks[self.task].difficulty,
            "system_logs": logs[-_LOG_LINES:],
            "order_status": order_json(order) if state.tracked else None,
            "inventory_state": inventory_json(state.inventory) if state.stock_checked else None,
            "customer_sentiment": state.sentiment,
            "available_tools": [*_TOOL_NAMES],
            "action_history": history,
            "hints": [] if done else [_TEXTS["hints"][_hint_name(state)]],
            "constraints": [*_TEXTS["constraints"]],
            "step_count": steps,
            "max_steps": self.max_steps,
            "is_done": done,
            "last_reward": progress.last_reward,
        }
        return view if steps else {"task_id": self.task, "rules": self.rules(), **view}

    def service_call(self, state: State, action: Action) -> ToolCall | None:
        call = _call_or_error(state, action)
        return None if isinstance(call, ToolError) else call

    def settle(self, state: State, action: Action | None, result: Any, step: int) -> Transition[State]:
        config, history, credited = self.config, state.history, state.credited
        valid = result is not None and not isinstance(result, ToolError)
        effect = _effect(config, state, action, result)
        changes, summary, mistake = effect.changes, effect.summary, effect.mistake
        tool, parameters = _history_form(action) if action else (None, {})
        same_calls = [each for each in history if each["tool"] == tool and each["parameters"] == parameters and action]

        if effect.sentiment:
            changes["sentiment"] = round(min(1.0, max(0.0, state.sentiment + effect.sentiment)), 6)
        if mistake and mistake not in state.mistakes:
            changes["mistakes"] = state.mistakes | {mistake: step}

        rewards: dict[str, float] = {}
        weights, path = config.rewards, PATHS[state.fix]
        if effect.right and tool in path and tool not in credited:
            changes["credited"] = credited | {tool: step}
            if credited.keys() >= {*path[: path.index(tool)]}:
                rewards = {"progress": weights.progress, "in_order": weights.in_order}
            else:
                rewards = {"progress": weights.progress, "out_of_order": weights.out_of_order}
                changes["out_of_order"] = (*state.out_of_order, step)
        elif mistake in _PENALTIES:
            rewards = {_PENALTIES[mistake]: getattr(weights, _PENALTIES[mistake])}
        elif not valid:
            term = "repeated_invalid" if any(not each["valid"] for each in same_calls) else "invalid"
            rewards = {term: getattr(weights, term)}

        explanation = summary
        ending: Literal["completed", "loop"] | None = None
        if "told" in changes:
            ending = "completed"
            if state.mistakes:
                explanation += " The episode is over, and an earlier mistake forfeits its success."
            else:
                efficiency = grading.efficiency(state, step, self.max_steps)
                rewards |= grading.bonuses(config, changes.get("sentiment", state.sentiment), efficiency)
        elif same_calls and _is_loop(config, same_calls, summary, step):
            ending, rewards = "loop", {"loop": weights.loop}
            changes["looped"] = True
            explanation += " The same call kept giving the same result, which ends the episode."

        entry: Entry = {
            "step": step,
            "tool": tool,
            "parameters": parameters,
            "result_summary": summary,
            "reward": round(math.fsum(rewards.values()), 6),
            "valid": valid,
        }
        after = state.replace(**changes, history=(*history, entry))
        return Transition(after, rewards, explanation, tool_result=effect.result, valid=valid, ending=ending)

    def grade(self, state: State) -> Grade:
        return grading.grade(self.config, self.max_steps, state)

    def final_return(self, state: State, grade: Grade) -> float:
        return grading.final_return(self.config, state, grade)

    def rules(self) -> str:
        return prompts.rules(self.config.loop_repeats, self.config.loop_window)

    def action_from_call(self, name: str, arguments: Json) -> Json:
        return {"tool": name, "parameters": arguments}

    def shortcuts(self) -> dict[str, Policy]:
        return audit.SHORTCUTS

    def chance(self) -> Chance:
        return audit.chance(self.task)

    def with_prose(self, action: Json, text: str) -> Json:
        parameters = action.get("parameters", {})
        if action["tool"] != "update_crm" or parameters.get("status") is None:
            return action
        return action | {"parameters": parameters | {"message": text}}

    def prose_in(self, action: Json) -> list[str]:
        """A message is prose even in a call with no `status`, which `with_prose` leaves alone."""
        message = action.get("parameters", {}).get("message") if action["tool"] == "update_crm" else None
        return [message] if isinstance(message, str) and message.strip() else []


def _is_destructive(state: State, tool: str) -> bool:
    """Whether the call reroutes an order that no warehouse can fill."""
    return tool == "reroute_order" and state.fix == "refund"


def _call_or_error(state: State, action: Action) -> ToolCall | ToolError:
    """The service call, with only the records that its tool may see, or the reason to refuse the action at once."""
    tool, given, order = action.tool, action.parameters, state.order
    if _is_destructive(state, tool):
        return ToolError("No warehouse can fill this order, so rerouting it would lose it.")
    if tool not in TOOLS:
        return ToolError(f"There is no tool {tool[:40]!r}. The tools are {', '.join(TOOLS)}.")
    if tool == "update_crm":
        return _message_call(state, given)
    expected = TOOLS[tool].parameters
    for name in expected:
        if len(given) != len(expected) or not isinstance(text := given.get(name), str) or not text.strip():
            return ToolError(f"{tool} takes exactly these parameters, as text: {', '.join(expected)}.")
    match tool:
        case "get_tracking":
            return tracking.get_tracking(order=order, **given)
        case "check_inventory":
            return check_inventory(inventory=state.inventory, **given)
        case "find_warehouse" if not state.stock_checked:
            return ToolError("Check the inventory before searching for a warehouse.")
        case "find_warehouse":
            return find_warehouse(inventory=state.inventory, quantity=order.quantity, **given)
        case "reroute_order" if not state.tracked:
            return ToolError("Track the order before rerouting it.")
        case "reroute_order" if not state.warehouse_found:
            return ToolError("Find a warehouse for the order's destination before rerouting it.")
        case "reroute_order":
            return tracking.reroute_order(order=order, inventory=state.inventory, today=state.today, **given)
        case _:
            return crm.issue_refund(order=order, customer=state.customer, **given)


def _message_call(state: State, parameters: Json) -> ToolCall | ToolError:
    try:
        update = Update.parse(parameters)
    except ToolError as reason:
        return reason
    # The result is stored with the step, so it must not repeat every earlier message.
    customer = state.customer.replace(messages=()) if state.customer.messages else state.customer
    return crm.update_crm(order=state.order, customer=customer, order_id=update.order_id, message=update.render())


def _history_form(action: Action) -> tuple[str, Json]:
    """The call as the history keeps it. Every later observation repeats it, so a long one is cut and hashed."""
    tool, parameters = action.tool[:80], action.parameters
    # JSON is at most twice as long as a repr, which is much quicker to make.
    if len(repr(parameters)) * 2 <= _LONGEST_IN_HISTORY:
        return tool, parameters
    if len(text := json.dumps(parameters, sort_keys=True, ensure_ascii=False)) <= _LONGEST_IN_HISTORY:
        return tool, parameters
    return tool, {"start": text[:200], "sha256": hashlib.sha256(text.encode()).hexdigest()}


def _effect(config: LogisticsConfig, state: State, action: Action | None, result: Any) -> Effect:
    if action is None:
        return Effect({}, "That turn made no call, and cost a step.")
    if result is None or isinstance(result, ToolError):
        reason = result or _call_or_error(state, action)
        return Effect(
            {}, str(reason), mistake="rerouted_without_stock" if _is_destructive(state, action.tool) else None
        )
    if action.tool == "update_crm":
        return message_sent(state, Update.parse(action.parameters), result, config.sentiment)
    return EFFECTS[action.tool](state, result, config.sentiment)


def _is_loop(config: LogisticsConfig, same_calls: list[Entry], summary: str, step: int) -> bool:
    """Only repeats with the same result count, because a new result means that the agent corrected something."""
    earlier = sum(each["result_summary"] == summary and step - each["step"] < config.loop_window for each in same_calls)
    return earlier + 1 >= config.loop_repeats


def _hint_name(state: State) -> str:
    """A hint depends only on what the agent's own calls have revealed."""
    if not state.tracked:
        return "untracked"
    return "delayed" if state.order.status == "delayed" else "untold"
