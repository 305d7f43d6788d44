"""Prints aggregates, failures, leaderboards and deletions."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TypeVar

from opsgym.api import analytics as api
from opsgym_cli.options import NO_MATCH
from opsgym_cli.render.episodes import format_options
from opsgym_cli.render.evaluations import show_causes
from opsgym_cli.render.terminal import counted, number, percent, percent_range, say, score_range, table, whole

GroupT = TypeVar("GroupT", api.Aggregate, api.FailureGroup)

_PROMPT_CHARACTERS = 40
_LEADERBOARD_COLUMNS = ["score", "95% interval", "success", "finished", "errored"]


def _title(env: str, digest: str, split: str, rules: dict[str, api.EnvSpec]) -> str:
    spec = rules[digest]
    secret = f" of secret {spec.secret_id}" if spec.secret_id else ""
    return f"{env} version {spec.version}{format_options(spec.options)}, rules {digest}, {split} split{secret}"


def _sections(items: list[GroupT], rules: dict[str, api.EnvSpec]) -> Iterator[list[tuple[dict[str, str], GroupT]]]:
    """Prints a heading for each environment, rules digest and split, and yields the groups under it."""
    sections = defaultdict(list)
    for each in items:
        rest = {name: "-" if value is None else str(value) for name, value in each.group.items()}
        section = rest.pop("env"), rest.pop("rules"), rest.pop("split"), rest.pop("fork") == "True"
        sections[section].append((rest, each))
    for (env, digest, split, is_fork), groups in sections.items():
        say(_title(env, digest, split, rules) + (", forks" if is_fork else ""), "bold")
        yield groups
    if not items:
        say(NO_MATCH)


def show_aggregates(result: api.Aggregates) -> None:
    def cells(each: api.Aggregate) -> list[str]:
        scores, usage = each.scores, each.scores.usage
        return [
            *(f"{count:,}" for count in (scores.episodes, scores.scenarios)),
            *(number(scores.mean_score), score_range(scores.score_interval)),
            *(percent(scores.success_rate), percent_range(scores.success_interval)),
            *(number(scores.mean_steps, 1), f"{scores.errored:,}"),
            *(whole(usage.prompt_tokens), whole(usage.completion_tokens), number(usage.cost, 4)),
        ]

    columns = ["episodes", "scenarios", "score", "95% interval", "success", "interval", "steps", "errored"]
    for groups in _sections(result.items, result.rules):
        rows = ([*key.values(), *cells(each)] for key, each in groups)
        table(list(groups[0][0]), [*columns, "tokens in", "tokens out", "cost"], rows)


def show_failures(result: api.Failures) -> None:
    for groups in _sections(result.items, result.rules):
        for key, each in groups:
            name = ", ".join(f"{name} {value}" for name, value in key.items()) or "all"
            endings = ", ".join(f"{count:,} {ending}" for ending, count in each.endings.items())
            errored = f", and {each.errored:,} more errored" if each.errored else ""
            say(f"{name}: {each.failed:,} of {each.episodes:,} failed{endings and f' ({endings})'}{errored}.")
            show_causes(each.causes)
            if each.errors:
                rows = ([met.error, met.example, f"{met.episodes:,}", f"{met.failed:,}"] for met in each.errors)
                table(["error", "example"], ["episodes", "of which failed"], rows)
            if each.failed and each.breakdown:
                rows = ([term, number(mean.failed), number(mean.succeeded)] for term, mean in each.breakdown.items())
                table(["mean of"], ["in failures", "in successes"], rows)
    if example := next((cause.example for each in result.items for cause in each.causes), None):
        say(f"`opsgym episodes show {example}` opens an example, and `opsgym episodes list --cause CODE` lists more.")


def show_leaderboard(result: api.Leaderboard) -> None:
    for board in result.items:
        say(_title(board.env, board.rules, board.split, result.rules), "bold")
        last = board.seed + max(board.tasks.values()) - 1
        say(f"Ranked on seeds {board.seed} to {last} of {', '.join(board.tasks)}.")
        table(["rank", "agent", "gap to first"], _LEADERBOARD_COLUMNS, map(_leaderboard_row, board.entrants))
        if any(each.external for each in board.entrants):
            say("An external agent ran on its caller's side. Its actions were graded here, but its name is unchecked.")
        unranked = [each for each in board.entrants if not each.rank]
        for each in unranked:
            say(f"Not ranked: {_name(each)}. {each.note}")
        if unranked:
            say("An unranked score is on that agent's own scenarios, so it cannot be compared with another.")
            say(f"{_how_to_rank(board, unranked)}\n")
    if not result.items:
        say("No evaluation has a matching episode in this split. `opsgym eval` runs one.")


def _leaderboard_row(each: api.LeaderboardEntry) -> list[str]:
    gap = "" if each.rank in (1, None) else "clear" if each.clearly_behind else "not clear"
    score = number(each.mean_score), score_range(each.score_interval), percent(each.success_rate)
    return [str(each.rank or "-"), _name(each), gap, *score, f"{each.finished:,}", f"{each.errored:,}"]


def _how_to_rank(board: api.Board, unranked: list[api.LeaderboardEntry]) -> str:
    if episodes := min((each.seeds_finished for each in unranked if each.seeds_finished), default=0):
        return f"To rank on fewer seeds, add --episodes {episodes}."
    return "Evaluate them on these tasks and seeds, or choose others with --task, --seed and --episodes."


def _name(entry: api.LeaderboardEntry) -> str:
    """Adds the model, sampling, prompt and setup, which tell apart two entries with the same name."""
    if not (entry.models or entry.external):
        return entry.agent
    parts = ["external"] if entry.external else []
    parts += [model for name, model in entry.models.items() if model != name]
    parts += [f"{name} {value}" for name, value in entry.sampling if value is not None]
    if prompt := entry.system_prompt:
        parts.append(f"prompt {prompt[:_PROMPT_CHARACTERS]!r}{'...' if len(prompt) > _PROMPT_CHARACTERS else ''}")
    return f"{entry.agent} ({', '.join([*parts, f'setup {entry.setup}'])})"


def show_deletion(result: api.Deletion) -> None:
    what = f"{counted(result.episodes, 'episode')} and {counted(result.evaluations, 'evaluation')}"
    say(f"Deleted {what}." if result.deleted else f"This would delete {what}. Nothing is deleted without --yes.")
    if result.kept_active:
        say(f"Kept: {counted(result.kept_active, 'episode')} that an unfinished evaluation needs.")
    if result.kept_partial:
        advice = "To delete one whole, give only --evaluation ID."
        say(f"Kept: {counted(result.kept_partial, 'episode')} of evaluations whose scores would change. {advice}")
