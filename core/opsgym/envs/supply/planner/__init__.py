"""The reference. It plays a few strategies that know the future through the real rules, and keeps the best."""

import json
from functools import lru_cache
from typing import NamedTuple

from opsgym.envs.supply import rules
from opsgym.envs.supply.accounts import total
from opsgym.envs.supply.config import Role, SupplyConfig
from opsgym.envs.supply.models import JointMove, Losses, State, World
from opsgym.envs.supply.planner.strategies import Strategy, candidates
from opsgym.envs.supply.scenarios import opening
from opsgym.types import Json


class Plan(NamedTuple):
    reward: float
    moves: tuple[str, ...]  # as JSON, which is small to cache and which no caller can change
    losses: tuple[Losses, ...]  # at the start, and after each round


def rollout(state: State, strategy: Strategy) -> tuple[float, list[Json], list[Losses]]:
    """The role's reward when the strategy has played to the end, its actions, and its losses as they grew."""
    actions, losses = [], [state.losses]
    while not state.over:
        actions.append(strategy(state))
        state = rules.play(state, JointMove.model_validate(actions[-1]))
        losses.append(state.losses)
    return total(state.role, state.totals), actions, losses


@lru_cache(maxsize=768)
def plan(world: World, config: SupplyConfig, role: Role) -> Plan:
    start = opening(world, config, role)
    reward, actions, losses = max((rollout(start, each) for each in candidates(start)), key=lambda played: played[0])
    return Plan(reward, tuple(map(json.dumps, actions)), tuple(losses))
