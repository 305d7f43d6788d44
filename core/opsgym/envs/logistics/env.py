"""The logistics environment: find out what happened to an order, fix it, and tell the customer."""

import hashlib
import json
import math
from typing import Any, Literal

from pydantic_core import to_json

from opsgym import Chance, Environment, Grade, Json, Policy, Progress, ToolCall, ToolError, Transition
from opsgym.envs.logistics import audit, grading, prompts, scenarios
from opsgym.envs.logistics.effects import EFFECTS, Effect, message_sent
from opsgym.envs.logistics.messages.update import Update
from opsgym.envs.logistics.models import PATHS, TOOLS, Action, Entry, LogisticsConfig, Observation, State
from opsgym.envs.logistics.policies import POLICIES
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
_LOG_LINES = 10


class Logistics(Environment[LogisticsConfig, State, Action]):
    name = "logistics"
    version = 2
    description = "An e-commerce operations desk: track an order, put it right and tell the customer."
    tasks = scenarios.TASKS
    policies = POLICIES
    growing_fields = ("action_history",)
    config_type = LogisticsConfig
    state_type = State
    action_type = Action
    observation_type = Observation

    generate = staticmethod(scenarios.generate)
    describe = staticmethod(prompts.describe)
    reply_schema = staticmethod(prompts.reply_schema)
    tools = staticmethod(prompts.tools)
    with_other_answers = staticmethod(audit.with_other_answers)

    def observe(self, state: State, progress: Progress) -> Observation:
        today, history, done = state.today.isoformat(), state.history, progress.done
        logs = [f"Case opened on {today}."]
        logs += [f"Step {each.step}: {each.result_summary}" for each in history[-_LOG_LINES:]]
        return Observation(
            task_id=self.task,
            rules=None if progress.step_count else self.rules(),
            task_description=f"{_TEXTS['openings'][self.task].format(state.order.order_id)} Today is {today}.",
            difficulty=self.tasks[self.task].difficulty,
            system_logs=logs[-_LOG_LINES:],
            order_status=state.order if state.tracked else None,
            inventory_state=state.inventory if state.stock_checked else None,
            customer_sentiment=state.sentiment,
            available_tools=list(TOOLS),
            action_history=history,
            hints=[] if done else [_TEXTS["hints"][_hint_name(state)]],
            constraints=_TEXTS["constraints"],
            step_count=progress.step_count,
            max_steps=self.max_steps,
            is_done=done,
            last_reward=progress.last_reward,
        )

    def service_call(self, state: State, action: Action) -> ToolCall | None:
        """Each call carries only the records that its tool may see."""
        if _error_before_call(state, action):
            return None
        given, order, stock = action.parameters, state.order, state.inventory
        match action.tool:
            case "get_tracking":
                return tracking.get_tracking(order=order, **given)
            case "check_inventory":
                return check_inventory(inventory=stock, **given)
            case "find_warehouse":
                return find_warehouse(inventory=stock, quantity=order.quantity, **given)
            case "reroute_order":
                return tracking.reroute_order(order=order, inventory=stock, today=state.today, **given)
            case "issue_refund":
                return crm.issue_refund(order=order, customer=state.customer, **given)
            case _:
                update = Update.parse(given)
                # The result is stored with the step, so it must not repeat every earlier message.
                customer = state.customer.replace(messages=())
                return crm.update_crm(order=order, customer=customer, order_id=update.order_id, message=update.render())

    def settle(self, state: State, action: Action | None, result: Any, step: int) -> Transition[State]:
        config = self.config
        valid = result is not None and not isinstance(result, ToolError)
        effect = _effect(config, state, action, result)
        tool, parameters = _history_form(action) if action else (None, {})
        same_calls = [each for each in state.history if each.tool == tool and each.parameters == parameters and action]

        changes = dict(effect.changes)
        if effect.sentiment:
            changes["sentiment"] = round(min(1.0, max(0.0, state.sentiment + effect.sentiment)), 6)
        if effect.mistake and effect.mistake not in state.mistakes:
            changes["mistakes"] = state.mistakes | {effect.mistake: step}

        terms: list[str] = []
        pending = [tool for tool in PATHS[state.fix] if tool not in state.credited]
        if action and effect.right and action.tool in pending:
            is_next = action.tool == pending[0]
            terms = ["progress", "in_order" if is_next else "out_of_order"]
            changes["credited"] = state.credited | {action.tool: step}
            if not is_next:
                changes["out_of_order"] = (*state.out_of_order, step)
        elif effect.mistake in _PENALTIES:
            terms = [_PENALTIES[effect.mistake]]
        elif not valid:
            terms = ["repeated_invalid" if any(not each.valid for each in same_calls) else "invalid"]
        rewards: dict[str, float] = {term: getattr(config.rewards, term) for term in terms}

        explanation = effect.summary
        ending: Literal["completed", "loop"] | None = None
        if "told" in changes:
            ending, after = "completed", state.replace(**changes)
            if grading.succeeded(after):
                rewards |= grading.bonuses(config, after.sentiment, grading.efficiency(after, step, self.max_steps))
            else:
                explanation += " The episode is over, and an earlier mistake forfeits its success."
        elif same_calls and _is_loop(config, same_calls, effect.summary, step):
            ending, rewards = "loop", {"loop": config.rewards.loop}
            changes["looped"] = True
            explanation += " The same call kept giving the same result, which ends the episode."

        reward = round(math.fsum(rewards.values()), 6)
        entry = Entry(
            step=step, tool=tool, parameters=parameters, result_summary=effect.summary, reward=reward, valid=valid
        )
        after = state.replace(**changes, history=(*state.history, entry))
        return Transition(after, rewards, explanation, tool_result=effect.result, valid=valid, ending=ending)

    def grade(self, state: State) -> Grade:
        return grading.grade(self.config, self.max_steps, state)

    def final_return(self, state: State, grade: Grade) -> float:
        return grading.final_return(self.config, state, grade)

    def rules(self) -> str:
        return prompts.rules(self.config)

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


def _is_destructive(state: State, action: Action) -> bool:
    """Whether the action reroutes an order that no warehouse can fill."""
    return action.tool == "reroute_order" and state.fix == "refund"


def _error_before_call(state: State, action: Action) -> ToolError | None:
    """The reason to refuse the action without calling a service, or None if there is none."""
    if _is_destructive(state, action):
        return ToolError("No warehouse can fill this order, so rerouting it would lose it.")
    tool, given = action.tool, action.parameters
    if tool not in TOOLS:
        return ToolError(f"There is no tool {tool[:40]!r}. The tools are {', '.join(TOOLS)}.")
    if tool == "update_crm":
        try:
            Update.parse(given)
        except ToolError as reason:
            return reason
        return None
    expected = TOOLS[tool].parameters
    if given.keys() != set(expected) or not all(isinstance(each, str) and each.strip() for each in given.values()):
        return ToolError(f"{tool} takes exactly these parameters, as text: {', '.join(expected)}.")
    if tool == "find_warehouse" and not state.stock_checked:
        return ToolError("Check the inventory before searching for a warehouse.")
    if tool == "reroute_order" and not state.tracked:
        return ToolError("Track the order before rerouting it.")
    if tool == "reroute_order" and not state.warehouse_found:
        return ToolError("Find a warehouse for the order's destination before rerouting it.")
    return None


def _history_form(action: Action) -> tuple[str, Json]:
    """The call as the history keeps it. Every later observation repeats it, so a long one is cut and hashed."""
    # to_json is much faster than json.dumps, so it rules out most calls first.
    surely_short = len(to_json(action.parameters)) <= _LONGEST_IN_HISTORY / 2
    text = "" if surely_short else json.dumps(action.parameters, sort_keys=True, ensure_ascii=False)
    if len(text) <= _LONGEST_IN_HISTORY:
        return action.tool[:80], action.parameters
    return action.tool[:80], {"start": text[:200], "sha256": hashlib.sha256(text.encode()).hexdigest()}


def _effect(config: LogisticsConfig, state: State, action: Action | None, result: Any) -> Effect:
    if action is None:
        return Effect({}, "That turn made no call, and cost a step.")
    if result is None or isinstance(result, ToolError):
        reason = result or _error_before_call(state, action)
        return Effect({}, str(reason), mistake="rerouted_without_stock" if _is_destructive(state, action) else None)
    if action.tool == "update_crm":
        return message_sent(state, Update.parse(action.parameters), result, config.sentiment)
    return EFFECTS[action.tool](state, result, config.sentiment)


def _is_loop(config: LogisticsConfig, same_calls: list[Entry], summary: str, step: int) -> bool:
    """Only repeats with the same result count, because a new result means that the agent corrected something."""
    earlier = sum(each.result_summary == summary and step - each.step < config.loop_window for each in same_calls)
    return earlier + 1 >= config.loop_repeats


def _hint_name(state: State) -> str:
    """A hint depends only on what the agent's own calls have revealed."""
    if not state.tracked:
        return "untracked"
    return "delayed" if state.order.status == "delayed" else "untold"
