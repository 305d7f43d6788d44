"""Prints the `[START]`, `[STEP]` and `[END]` lines that OpenEnv's graders read."""

import json

from opsgym.api.episodes import EpisodeRecord
from opsgym.api.evaluations import Evaluation
from opsgym.episode import STEP_ENDINGS
from opsgym.types import Json
from opsgym_cli.render.terminal import say


def episode(record: EpisodeRecord) -> None:
    _line(f"[START] task={record.task} env={record.env} model={record.agent}")
    rewards = _rewards(record)
    for step, reward in zip(record.steps, rewards, strict=False):
        error = "null" if step.info["valid"] else (step.turn and step.turn.error) or step.info["explanation"]
        outcome = f"reward={reward:.2f} done={json.dumps(step.done)} error={error}"
        _line(f"[STEP] step={step.step} action={_action(step.action)} {outcome}")
    score, success = (record.grade["score"], record.grade["success"]) if record.grade else (None, False)
    listed = ",".join(f"{reward:.2f}" for reward in rewards)
    _line(f"[END] success={json.dumps(success)} steps={record.step_count} score={_score(score)} rewards={listed}")


def _rewards(record: EpisodeRecord) -> list[float]:
    """The format has no line for an ending without a step, so that settlement is added to the last reward."""
    rewards = [step.reward for step in record.steps]
    if record.settlement and record.ending not in STEP_ENDINGS:
        return [*rewards[:-1], sum(rewards[-1:]) + record.settlement]
    return rewards


def summary(result: Evaluation) -> None:
    say("[SUMMARY]")
    for name, scores in (*result.summary.tasks.items(), ("overall", result.summary.overall)):
        say(f"  {name}: {_score(scores.mean_score)}")


def _line(text: str) -> None:
    say(" ".join(text.splitlines()))


def _score(score: float | None) -> str:
    return "null" if score is None else f"{score:.2f}"


def _action(action: Json | None) -> str:
    """An action whose only field is text is shown as that text."""
    if action is None:
        return "null"
    values = list(action.values())
    bare = len(values) == 1 and isinstance(values[0], str)
    return repr(values[0] if bare else json.dumps(action, ensure_ascii=False, separators=(",", ":")))
