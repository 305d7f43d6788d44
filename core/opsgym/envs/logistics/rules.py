"""One step: its effect, its reward, and whether the episode is over."""

import hashlib
import json
import math
from typing import Any, Literal

from pydantic_core import to_json

from opsgym.environment import Transition
from opsgym.envs.logistics import calls, grading
from opsgym.envs.logistics.config import LogisticsConfig
from opsgym.envs.logistics.effects import EFFECTS, Effect, messaged
from opsgym.envs.logistics.messages import Update
from opsgym.envs.logistics.models import PATHS, Action, Entry, Setup, State
from opsgym.types import Json
from opsgym_services.tool import ToolError

_LONGEST_REMEMBERED = 2000
_PENALTIES = {
    "refunded_shippable_order": "wrong_decision",
    "refunded_before_stock_check": "wrong_decision",
    "rerouted_without_stock": "destructive",
}


def settle(env: Setup, state: State, action: Action | None, result: Any, step: int) -> Transition[State]:
    config = env.config
    valid = result is not None and not isinstance(result, ToolError)
    effect = _effect(config, state, action, result)
    tool, parameters = _remembered(action) if action else (None, {})
    twins = [each for each in state.history if each.tool == tool and each.parameters == parameters and action]

    changes = dict(effect.changes)
    if effect.mood:
        changes["sentiment"] = round(min(1.0, max(0.0, state.sentiment + effect.mood)), 6)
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
        terms = ["repeated_invalid" if any(not each.valid for each in twins) else "invalid"]
    rewards: dict[str, float] = {term: getattr(config.rewards, term) for term in terms}

    explanation = effect.summary
    ending: Literal["completed", "loop"] | None = None
    if "told" in changes:
        ending, after = "completed", state.replace(**changes)
        if grading.succeeded(after):
            rewards |= grading.bonuses(config, after.sentiment, grading.efficiency(after, step, env.max_steps))
        else:
            explanation += " The episode is over, and an earlier mistake forfeits its success."
    elif twins and _is_loop(config, twins, effect.summary, step):
        ending, rewards = "loop", {"loop": config.rewards.loop}
        changes["looped"] = True
        explanation += " The same call kept giving the same result, which ends the episode."

    reward = round(math.fsum(rewards.values()), 6)
    entry = Entry(
        step=step, tool=tool, parameters=parameters, result_summary=effect.summary, reward=reward, valid=valid
    )
    after = state.replace(**changes, history=(*state.history, entry))
    return Transition(after, rewards, explanation, tool_result=effect.result, valid=valid, ending=ending)


def _remembered(action: Action) -> tuple[str, Json]:
    """Every later observation repeats the history, so an outsize call is kept as its start and its hash."""
    surely_short = len(to_json(action.parameters)) <= _LONGEST_REMEMBERED / 2  # and much quicker to tell
    text = "" if surely_short else json.dumps(action.parameters, sort_keys=True, ensure_ascii=False)
    if len(text) <= _LONGEST_REMEMBERED:
        return action.tool[:80], action.parameters
    return action.tool[:80], {"start": text[:200], "sha256": hashlib.sha256(text.encode()).hexdigest()}


def _effect(config: LogisticsConfig, state: State, action: Action | None, result: Any) -> Effect:
    if action is None:
        return Effect({}, "That turn made no call, and cost a step.")
    if result is None or isinstance(result, ToolError):
        reason = result or calls.refusal(state, action)
        return Effect(
            {}, str(reason), mistake="rerouted_without_stock" if calls.is_destructive(state, action) else None
        )
    if action.tool == "update_crm":
        return messaged(state, Update.parse(action.parameters), result, config.sentiment)
    return EFFECTS[action.tool](state, result, config.sentiment)


def _is_loop(config: LogisticsConfig, twins: list[Entry], summary: str, step: int) -> bool:
    """A call that gets a new answer follows a correction, so only unchanged answers count."""
    earlier = sum(each.result_summary == summary and step - each.step < config.loop_window for each in twins)
    return earlier + 1 >= config.loop_repeats
