"""Grades an episode: 0.4 for correctness and, only on success, 0.3 for efficiency and 0.3 for decision quality."""

from itertools import pairwise

from opsgym import Cause, Grade
from opsgym.envs.logistics.messages.update import INVALID_DATE
from opsgym.envs.logistics.models import PATHS, LogisticsConfig, State
from opsgym.envs.shared.data_files import load
from opsgym.types import DIGITS

CAUSES: dict[str, str] = load("logistics", "texts.toml")["causes"]

_CORRECTNESS, _EFFICIENCY, _QUALITY = 0.4, 0.3, 0.3


def succeeded(state: State) -> bool:
    """`told` is set only after tracking and any fix, and a wrong or unchecked fix is recorded as a mistake."""
    return state.told and not state.mistakes


def efficiency(state: State, steps: int, max_steps: int) -> float:
    """1 if the episode is no longer than the expected path, falling to 0 at the step budget."""
    needed = len(PATHS[state.fix])
    return 1.0 if steps <= needed else (max_steps - steps) / (max_steps - needed)


def bonuses(config: LogisticsConfig, sentiment: float, step_efficiency: float) -> dict[str, float]:
    """The rewards for ending in success."""
    rewards, sentiments = config.rewards, config.sentiment
    earned = {"completion": rewards.completion, "efficiency": rewards.efficiency * step_efficiency}
    if sentiment >= sentiments.happy_from:
        earned["sentiment"] = rewards.happy_customer
    elif sentiment >= sentiments.content_from:
        earned["sentiment"] = rewards.content_customer
    return earned


def grade(config: LogisticsConfig, max_steps: int, state: State) -> Grade:
    needed = len(PATHS[state.fix])
    success = succeeded(state)
    in_order = len(state.credited) - len(state.out_of_order)
    correctness = (len(state.credited) / needed + in_order / needed + success) / 3
    step_efficiency = efficiency(state, len(state.history), max_steps) if success else 0.0
    quality = 2 / 3 + _sentiment_share(config, state, state.sentiment) / 3 if success else 0.0
    score = _CORRECTNESS * correctness + _EFFICIENCY * step_efficiency + _QUALITY * quality
    breakdown = {"correctness": correctness, "efficiency": step_efficiency, "decision_quality": quality}
    causes = _causes(state, score, step_efficiency, quality) if score < 1 else []
    return Grade(score=score, success=success, breakdown=breakdown, causes=causes)


def _causes(state: State, score: float, step_efficiency: float, quality: float) -> list[Cause]:
    misordered = state.out_of_order
    order_loss = _cause("out_of_order", min(misordered, default=None), len(misordered) * _score_per_call(state))
    if succeeded(state):
        causes = _causes_of_success(state, step_efficiency, quality)
    else:
        causes = _causes_of_failure(state, 1 - score - order_loss["lost"])
    return [each for each in (*causes, order_loss) if each["lost"]]


def _score_per_call(state: State) -> float:
    """The score for making one call of the expected path. Making it in the right order earns the same again."""
    return _CORRECTNESS / 3 / len(PATHS[state.fix])


def _best_sentiment(config: LogisticsConfig, state: State, from_message: float) -> float:
    from_fix = {"reroute": config.sentiment.reroute, "refund": config.sentiment.refund, None: 0}[state.fix]
    return round(min(1.0, round(state.first_sentiment + from_fix, 6) + from_message), 6)


def _sentiment_share(config: LogisticsConfig, state: State, sentiment: float) -> float:
    best = _best_sentiment(config, state, max(config.sentiment.detailed_message, config.sentiment.true_message))
    reachable = best - state.first_sentiment
    return (sentiment - state.first_sentiment) / reachable if reachable else 1.0


def _cause(code: str, step: int | None, lost: float) -> Cause:
    return Cause(code=code, step=step, message=CAUSES[code], lost=lost)


def _causes_of_success(state: State, step_efficiency: float, quality: float) -> list[Cause]:
    """Why a success scored under 1. The search before a refund is the only call that a success can skip."""
    wasted = (each["step"] for each in state.history if each["step"] not in state.credited.values())
    return [
        _cause("skipped_search", None, 2 * _score_per_call(state) * (len(PATHS[state.fix]) - len(state.credited))),
        _cause("wasted_steps", next(wasted, None), _EFFICIENCY * (1 - step_efficiency)),
        _cause("low_sentiment" if state.detailed else "missing_detail", len(state.history), _QUALITY * (1 - quality)),
    ]


def _causes_of_failure(state: State, lost: float) -> list[Cause]:
    """Any one mistake fails the episode, so the kinds of mistake that were made share the loss equally."""
    if state.mistakes:
        return [_cause(code, step, lost / len(state.mistakes)) for code, step in state.mistakes.items()]
    if state.history and not any(each["valid"] for each in state.history):
        return [_cause("no_valid_call", 1, lost)]
    if state.unclear_at:
        return [_cause("unclear_message", state.unclear_at, lost)]
    refused = [each for each in state.history if each["tool"] == "update_crm" and not each["valid"]]
    if refused and state.tracked and state.order.status != "delayed":
        code = "invalid_delivery_date" if refused[-1]["result_summary"] == INVALID_DATE else "invalid_update"
        return [_cause(code, refused[-1]["step"], lost)]
    if state.looped:
        return [_cause("repeated_call", len(state.history), lost)]
    if not state.tracked:
        return [_cause("order_not_tracked", None, lost)]
    return [_cause("order_not_fixed" if state.order.status == "delayed" else "customer_not_told", None, lost)]


def final_return(config: LogisticsConfig, state: State, grade: Grade) -> float:
    """Maps a score to a return, by interpolating between episodes with no mistakes, whose settlement is thus 0.

    Those episodes are: doing nothing, stopping after each right call, and the best play. An order that needs no fix
    adds one more, a message with no date, whose documented reward may equal that of the best play.
    """
    needed, sentiments = len(PATHS[state.fix]), config.sentiment
    per_call = config.rewards.progress + config.rewards.in_order
    score = grade["score"] or 0.0

    def success_return(sentiment: float) -> float:
        return needed * per_call + sum(bonuses(config, sentiment, 1).values())

    most = success_return(_best_sentiment(config, state, max(sentiments.detailed_message, sentiments.true_message)))
    if score == 1:
        return most
    sentiment = _best_sentiment(config, state, sentiments.true_message)
    undated_score = round(1 - _QUALITY / 3 * (1 - _sentiment_share(config, state, sentiment)), DIGITS)
    best, undated = (1.0, most), (undated_score, success_return(sentiment))
    unfinished = [(round(2 * _score_per_call(state) * calls, DIGITS), per_call * calls) for calls in range(1, needed)]
    points = [(0.0, 0.0), *(unfinished if per_call else [])]
    if state.fix is None and undated[0] < 1 and points[-1][1] < undated[1] <= best[1]:
        points.append(undated)
    (left, low), (right, high) = next(pair for pair in pairwise([*points, best]) if score <= pair[1][0])
    return low + (high - low) * (score - left) / (right - left)
