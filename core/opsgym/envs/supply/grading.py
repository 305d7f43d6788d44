"""Grades an episode by where its reward lies between that of naive play and that of the planner."""

from functools import lru_cache

from opsgym import Grade
from opsgym.envs.supply import causes, heuristics, planner, rounds, views
from opsgym.envs.supply.models import Role, State, SupplyConfig, World
from opsgym.envs.supply.rewards import total
from opsgym.envs.supply.scenarios import initial_state

NAIVE_SCORE = 0.05
LEAST_SPAN = 20


def grade(state: State) -> Grade:
    played = state
    while not state.over:
        state = rounds.play(state, rounds.IDLE)
    roles: tuple[Role, ...] = ("center", "warehouse") if state.role == "joint" else (state.role,)
    progress = {role: _progress(state, role, total(role, state.totals)) for role in ("joint", *roles)}
    own, plan = score(progress[state.role]), planner.plan(state.world, state.config, state.role)
    behind = max(score(_progress(state, state.role, plan.reward)) - own, 0)
    return Grade(
        score=own,
        success=progress[state.role] >= state.config.success_from,
        breakdown={
            "global_score": score(progress["joint"]),
            **{f"{role}_score": score(progress[role]) for role in roles},
            "welfare": total("joint", state.totals),
            **{f"{role}_reward": total(role, state.totals) for role in roles},
            "unparsed_turns": state.unparsed_turns,
            "invalid_entries": state.invalid_entries,
        },
        causes=causes.causes(played, state, plan.losses, behind, 1 - own),
    )


def score(progress: float) -> float:
    if progress > 1:
        return 0.95 + 0.0499 * min(progress - 1, 1)
    return max(NAIVE_SCORE + 0.9 * progress, 0.0001)


@lru_cache(maxsize=1024)
def anchors(world: World, config: SupplyConfig, role: Role) -> tuple[float, float]:
    """The role's reward under naive play and under the planner's."""
    start = initial_state(world, config, role)
    naive, *_ = planner.rollout(start, lambda state: heuristics.decide_all(views.visible(state), "accept"))
    return naive, planner.plan(world, config, role).reward


def _progress(state: State, role: Role, reward: float) -> float:
    naive, planned = anchors(state.world, state.config, role)
    # Generated scenarios have a span above LEAST_SPAN, but a config can shrink it to 0.
    return (reward - naive) / max(planned - naive, LEAST_SPAN)
