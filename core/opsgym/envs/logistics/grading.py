"""The grade: 0.4 correctness, 0.3 efficiency and 0.3 decision quality, the last two only on success."""

from opsgym.envs.logistics.config import LogisticsConfig
from opsgym.envs.logistics.models import PATHS, Setup, State
from opsgym.types import Grade


def succeeded(state: State) -> bool:
    """A message counts only after tracking and a fix, and a wrong or unchecked fix is a mistake."""
    return state.told and not state.mistakes


def efficiency(state: State, steps: int, max_steps: int) -> float:
    """1 up to the expected path's length, falling to 0 at the budget."""
    needed = len(PATHS[state.fix])
    return 1.0 if steps <= needed else (max_steps - steps) / (max_steps - needed)


def grade(env: Setup, state: State) -> Grade:
    needed = len(PATHS[state.fix])
    success = succeeded(state)
    correctness = (len(state.credited) / needed + state.in_order / needed + success) / 3
    pace = efficiency(state, len(state.history), env.max_steps) if success else 0.0
    quality = 2 / 3 + _sentiment_share(env.config, state) / 3 if success else 0.0
    return Grade(
        score=0.4 * correctness + 0.3 * pace + 0.3 * quality,
        success=success,
        breakdown={"correctness": correctness, "efficiency": pace, "decision_quality": quality},
    )


def _sentiment_share(config: LogisticsConfig, state: State) -> float:
    moods = config.sentiment
    from_fix = {"reroute": moods.reroute, "refund": moods.refund, None: 0}[state.fix]
    reachable = min(from_fix + max(moods.detailed_message, moods.true_message), 1 - state.first_sentiment)
    return min(1.0, (state.sentiment - state.first_sentiment) / reachable) if reachable else 1.0
