"""Prints episodes, as a list or step by step."""

import json

from opsgym import registry
from opsgym.api.episodes import EpisodeRecord, EpisodeSummary, Step, Turn, Usage
from opsgym.api.history import EpisodePage
from opsgym.datasets.task import DatasetOptions
from opsgym.types import Grade, Info, Json
from opsgym_cli.options import NO_MATCH
from opsgym_cli.render import judgings
from opsgym_cli.render.terminal import number, say, show_cursor, signed, table, whole


def show_reward(value: float, info: Info) -> None:
    terms = ", ".join(f"{name} {signed(amount, 2)}" for name, amount in info["reward_breakdown"].items())
    say(f"Reward {signed(value, 2)}" + (f" ({terms})" if terms else ""), "green" if value > 0 else "yellow")


def show_grade(result: Grade | None, ending: str | None) -> None:
    if result:
        parts = "".join(f", {name} {number(value, 2)}" for name, value in result["breakdown"].items())
        verdict = "success" if result["success"] else "no success"
        say(f"Ending: {ending}. Score {number(result['score'])}, {verdict}{parts}.", "bold")
        for cause in result.get("causes", ()):
            place = f" at step {cause['step']}" if cause["step"] else ""
            say(f"Lost {number(cause['lost'])}{place}: {cause['message']} ({cause['code']})", "yellow")


def _show_usage(usage: Usage) -> None:
    if usage.prompt_tokens is not None:
        cost = "" if usage.cost is None else f" Cost: {number(usage.cost, 4)}."
        say(f"Tokens: {usage.prompt_tokens:,} in, {whole(usage.completion_tokens)} out.{cost}")


def format_options(chosen: Json) -> str:
    if chosen.keys() == DatasetOptions.model_fields.keys():  # its other options are long, and follow from its version
        return f", dataset version {chosen['dataset']}"
    return "".join(f", {name} {value}" for name, value in chosen.items())


def show_episodes(page: EpisodePage) -> None:
    def row(each: EpisodeSummary) -> list[str]:
        score = number(each.grade and each.grade["score"])
        agent = (each.agent or "-") + (f" (key {each.player})" if each.player else "")
        return [each.id, each.task, agent, each.ending or "-", str(each.seed), str(each.step_count), score]

    if page.items:
        table(["id", "task", "agent", "ending"], ["seed", "steps", "score"], map(row, page.items))
    else:
        say(NO_MATCH)
    show_cursor(page.next_cursor)


def show_episode(record: EpisodeRecord, *, with_turns: bool = True) -> None:
    seed = "live" if record.seed is None else f"seed {record.seed}"
    say(f"Episode {record.id}", "bold")
    played = f"{record.env} {record.task}{format_options(record.options)}, {record.split} split, {seed}"
    say(f"{played}, played by {record.agent or 'an unnamed agent'}")
    if record.player:
        say(f"Started by the play-only key {record.player}")
    if record.parent:
        say(f"A fork of {record.parent}, from step {record.parent_step}")
    if with_turns and (first := _first_observation(record)):
        say(f"\n{first}")
    for step in record.steps:
        _show_step(step, step.turn if step.turn and with_turns else Turn(error=step.turn and step.turn.error))
    settlement = f", including a settlement of {signed(record.settlement, 2)} at the end" if record.settlement else ""
    say(f"\nReturn {number(record.total_reward, 2)}{settlement}.")
    show_grade(record.grade, record.ending)
    _show_usage(record.usage)
    if record.error:
        say(record.error, "red")
    judgings.show_verdicts(record.verdicts)


def _first_observation(record: EpisodeRecord) -> str | None:
    """Describes the first observation, unless a stored prompt shows it or this version is not installed."""
    if record.steps and (turn := record.steps[0].turn) and (turn.prompt or turn.views):
        return None
    if not record.first_observation:  # the environment failed to start it
        return None
    if record.env not in registry.names() or registry.find(record.env).version != record.version:
        return None
    env = registry.create(record.env, record.task, record.config, record.options)
    return env.describe(record.first_observation, None)


def _show_step(step: Step, turn: Turn) -> None:
    _show_prompt(turn)
    say(f"\nStep {step.step}", "bold")
    _show_reply(turn)
    for view, view_turn in (turn.views or {}).items():
        say(f"\nThe view of {view}, played by {view_turn.agent or 'an unnamed agent'}", "bold")
        _show_prompt(view_turn, gap="")
        _show_reply(view_turn)
        if view_turn.error:
            say(view_turn.error, "red")
    if turn.views:
        say()
    say(f"Action: {json.dumps(step.action, ensure_ascii=False)}", "cyan")
    say(f"{turn.error or ''} {step.info['explanation']}".strip())
    show_reward(step.reward, step.info)


def _show_prompt(turn: Turn, gap: str = "\n") -> None:
    for message in turn.prompt:
        say(f"{gap}[{message.get('role')}] {message.get('content')}", "dim")


def _show_reply(turn: Turn) -> None:
    if turn.reasoning:
        say(f"[reasoning] {turn.reasoning}", "dim")
    if turn.content:
        say(f"[assistant] {turn.content}")
    for call in turn.tool_calls or ():
        say(f"[assistant] {json.dumps(call.get('function', call), ensure_ascii=False)}")
