"""Episodes and evaluations as people read them. What users and models wrote is shown as plain text."""

import json
import re
from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Column, Table

from opsgym.types import Grade, Info
from opsgym.wire.episodes import EpisodeRecord, EpisodeSummary, Step, Usage
from opsgym.wire.evaluations import Evaluation, Scores

# Escape sequences in a model's reply must not reach the terminal.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

_console = Console(markup=False, emoji=False, highlight=False, width=1000)


def _plain(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def say(text: str = "", style: str | None = None) -> None:
    _console.print(_plain(text), style=style, soft_wrap=True)


def _number(value: float | None, spec: str = ".3f") -> str:
    return "-" if value is None else format(value, spec)


def _table(left: list[str], right: list[str], rows: Iterable[Iterable[str]]) -> None:
    """Printed at its full width, since a cut-off id or score is of no use."""
    table = Table(*left, *(Column(name, justify="right") for name in right), box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*map(_plain, row))
    _console.print(table)


def reward(value: float, info: Info) -> None:
    terms = ", ".join(f"{name} {amount:+.2f}" for name, amount in info["reward_breakdown"].items())
    say(f"Reward {value:+.2f}" + (f" ({terms})" if terms else ""), "green" if value > 0 else "yellow")


def grade(result: Grade | None, ending: str | None) -> None:
    if result:
        parts = "".join(f", {name} {value:.2f}" for name, value in result["breakdown"].items())
        verdict = "success" if result["success"] else "no success"
        say(f"Ending: {ending}. Score {_number(result['score'])}, {verdict}{parts}.", "bold")


def _tokens(usage: Usage) -> None:
    if usage.prompt_tokens is not None:
        say(f"Tokens: {usage.prompt_tokens:,} in, {_number(usage.completion_tokens, ',')} out.")


def evaluation(result: Evaluation) -> None:
    def row(name: str, scores: Scores) -> list[str]:
        means = (_number(scores.mean_score), _number(scores.success_rate, ".0%"), _number(scores.mean_steps, ".1f"))
        return [name, str(scores.episodes), *means, str(scores.errored)]

    say(f"{result.agent} on {result.env}, {result.split} split: {result.status}", "bold")
    rows = [*result.summary.tasks.items(), ("overall", result.summary.overall)]
    _table(["task"], ["episodes", "score", "success", "steps", "errored"], (row(*each) for each in rows))
    if endings := result.summary.overall.endings:
        say(f"Endings: {', '.join(f'{count} {name}' for name, count in endings.items())}.")
    _tokens(result.summary.overall.usage)
    say(f"Its episodes: opsgym episodes list --evaluation {result.id}")


def episodes(items: list[EpisodeSummary]) -> None:
    def row(each: EpisodeSummary) -> list[str]:
        score = _number(each.grade and each.grade["score"])
        return [each.id, each.task, each.agent or "-", each.ending or "-", str(each.seed), str(each.step_count), score]

    _table(["id", "task", "agent", "ending"], ["seed", "steps", "score"], map(row, items))


def episode(record: EpisodeRecord, opening: str | None) -> None:
    seed = "live" if record.seed is None else f"seed {record.seed}"
    say(f"Episode {record.id}", "bold")
    say(f"{record.env} {record.task}, {record.split} split, {seed}, played by {record.agent or 'an unnamed agent'}")
    if opening:
        say(f"\n{opening}")
    for step in record.steps:
        _step(step)
    say(f"\nReturn {record.total_reward:.2f}.")
    grade(record.grade, record.ending)
    _tokens(record.usage)
    if record.error:
        say(record.error, "red")


def _step(step: Step) -> None:
    turn = step.turn
    for message in turn.prompt if turn else ():
        say(f"\n[{message.get('role')}] {message.get('content')}", "dim")
    say(f"\nStep {step.step}", "bold")
    if turn and turn.reasoning:
        say(f"[reasoning] {turn.reasoning}", "dim")
    if turn and turn.content:
        say(f"[assistant] {turn.content}")
    for call in turn.tool_calls or () if turn else ():
        say(f"[assistant] {json.dumps(call.get('function', call), ensure_ascii=False)}")
    say(f"Action: {json.dumps(step.action, ensure_ascii=False)}", "cyan")
    say(f"{turn.error if turn and turn.error else ''} {step.info['explanation']}".strip())
    reward(step.reward, step.info)
