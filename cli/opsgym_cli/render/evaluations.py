"""Prints evaluations and comparisons."""

from collections.abc import Mapping

from opsgym.api.episodes import Usage
from opsgym.api.evaluations import Evaluation, EvaluationBrief, EvaluationPage
from opsgym.api.scores import CauseChange, CauseCount, Comparison, Difference, Scores
from opsgym_cli.options import Server
from opsgym_cli.render import episodes, hints, judgings, terminal
from opsgym_cli.render.terminal import number, percent, say, signed, signed_range, table, whole

_FLIPS_SHOWN = 20
_COST_SOURCES = {
    "provider": "the provider's replies",
    "user": "the user's own prices",
    "genai-prices": "the list prices in genai-prices, in dollars",
    "mixed": "several sources, which each turn's usage names",
}
_CAUSES_SHOWN = 8
_VERDICTS = {"a_better": "A is better", "b_better": "B is better", "no_clear_difference": "no clear difference"}


def _envs(brief: EvaluationBrief) -> str:
    return brief.env if isinstance(brief.env, str) else ", ".join(brief.env)


def _columns(scores: Scores, k: int) -> dict[str, str]:
    repeats = {f"pass^{k}": percent(scores.pass_all.get(k)), f"pass@{k}": percent(scores.pass_any.get(k))}
    return {
        "episodes": str(scores.episodes),
        "score": number(scores.mean_score),
        "95% interval": terminal.score_range(scores.score_interval),
        "success": percent(scores.success_rate),
        "interval": terminal.percent_range(scores.success_interval),
        **(repeats if k > 1 else {}),
        "steps": number(scores.mean_steps, 1),
        "invalid": str(scores.invalid_steps),
        "errored": str(scores.errored),
    }


def show_causes(counts: list[CauseCount], limit: int | None = None) -> None:
    """Prints the `limit` costliest causes, and one line for the rest, so that all lost score is accounted for."""
    if not counts:
        return
    say(f"Why {number(sum(each.lost for each in counts))} of the score was lost:")
    several = len({each.env for each in counts}) > 1
    for each in counts[:limit]:
        cost = f"{terminal.counted(each.episodes, 'episode')}, {number(each.lost)} of the score"
        say(f"  {_cause_name(each, several)}: {cost}. {each.message}")
        say(f"    For example {each.example}" + (f", step {each.step}" if each.step else ""), "dim")
    if rest := counts[len(counts[:limit]) :]:
        say(f"  {len(rest)} more: {number(sum(each.lost for each in rest))} of the score.")
    say()


def _cause_name(cause: CauseCount | CauseChange, with_env: bool) -> str:
    return f"{cause.env}/{cause.code}" if with_env else cause.code


def show_evaluation(result: Evaluation, server: Server | None) -> None:
    overall, one_env = result.summary.overall, len({part.env for part in result.plan}) == 1
    options = episodes.format_options(result.plan[0].options) if one_env else ""
    say(f"{result.label} on {_envs(result)}{options}, {result.split} split: {result.status}", "bold")
    if not overall.endings:
        return
    rows = [*result.summary.tasks.items(), ("overall", overall)]
    cells = ([name, *_columns(each, result.trials).values()] for name, each in rows)
    table(["task"], list(_columns(overall, result.trials)), cells)
    if overall.breakdown:
        means = ([term, *(number(scores.breakdown.get(term)) for _, scores in rows)] for term in overall.breakdown)
        table(["mean of"], [name for name, _ in rows], means)
    if result.models:
        table(["task"], ["tokens in", "tokens out", "cost", "seconds a request"], (_usage(*each) for each in rows))
        _explain_usage(overall.usage)
    show_causes(overall.causes, _CAUSES_SHOWN)
    if len(overall.causes) > _CAUSES_SHOWN:
        say(f"Every cause: {hints.command(f'episodes failures --evaluation {result.id}', server)}")
    if overall.errored and overall.score_floor is not None:
        say(
            f"The scores leave out errored trials. With those as 0, the overall score is {number(overall.score_floor)}."
        )
    judgings.show_summaries(result.summary.judgings)
    say(f"Endings: {', '.join(f'{count} {name}' for name, count in overall.endings.items())}.")
    if (result.spent.tokens or 0) > (overall.usage.prompt_tokens or 0) + (overall.usage.completion_tokens or 0):
        cost = f", at a cost of {number(result.spent.cost, 4)}" if result.spent.cost else ""
        say(f"Reported in all, unfinished trials included: {result.spent.tokens:,} tokens{cost}.")
    if result.models and overall.invalid_steps >= round(overall.episodes * (overall.mean_steps or 0)) > 0:
        say("Every step was invalid. If the model or its server has no tool calls, try --actions json.", "yellow")
    say(f"Its episodes: {hints.command(f'episodes list --evaluation {result.id}', server)}")


def _explain_usage(usage: Usage) -> None:
    kinds = {"cached": usage.cached_tokens, "written to a cache": usage.cache_write_tokens}
    kinds["reasoning"] = usage.reasoning_tokens
    if parts := [f"{count:,} {kind}" for kind, count in kinds.items() if count]:
        say(f"The tokens include {', '.join(parts)}.")
    if usage.cost_source:
        say(f"The cost is from {_COST_SOURCES[usage.cost_source]}.")


def _usage(name: str, scores: Scores) -> list[str]:
    usage = scores.usage
    tokens = whole(usage.prompt_tokens), whole(usage.completion_tokens)
    return [name, *tokens, number(usage.cost, 4), number(scores.latency, 2)]


def show_evaluations(page: EvaluationPage) -> None:
    def row(each: EvaluationBrief) -> list[str]:
        counts, began = each.counts, f"{each.created_at.astimezone():%Y-%m-%d %H:%M}"
        graded = f"{counts.completed:,}/{counts.total:,}"
        return [each.id, began, each.label, _envs(each), each.status, graded, f"{counts.errored:,}"]

    if page.items:
        table(["id", "submitted", "agent", "env", "status"], ["graded", "errored"], map(row, page.items))
    else:
        say("No evaluation matches. `opsgym eval` runs one.")
    terminal.show_cursor(page.next_cursor)


def show_comparison(result: Comparison) -> None:
    def row(name: str, each: Difference) -> list[str]:
        means = number(each.mean_a), number(each.mean_b), signed(each.difference), signed_range(each.interval)
        return [name, _VERDICTS[each.verdict], str(each.scenarios), *means, str(each.a_ahead), str(each.b_ahead)]

    for letter, side in (("A", result.a), ("B", result.b)):
        unpaired = f", with {side.unpaired:,} scenarios that the other lacks" if side.unpaired else ""
        say(f"{letter}: {side.agent}, evaluation {side.evaluation}, {side.status}{unpaired}")
        if side.ungraded:
            say(f"{side.ungraded:,} of its trials have no grade. They count as 0, and widen the intervals.", "yellow")
    columns = ["scenarios", "A", "B", "B - A", "95% interval", "A ahead", "B ahead"]
    table(["task", "verdict"], columns, (row(*each) for each in (*result.tasks.items(), ("overall", result.overall))))
    _show_cause_changes(result)
    if shown := result.flipped[:_FLIPS_SHOWN]:
        say(f"Scenarios that flipped: {result.flips:,}." + (" The widest gaps:" if result.flips > len(shown) else ""))
        rows = []
        for each in shown:
            figures = str(each.seed), number(each.score_a), number(each.score_b)
            rows.append([each.task, each.solved_by.upper(), each.episode_a, each.episode_b, *figures])
        table(["task", "solved by", "A's episode", "B's episode"], ["seed", "A", "B"], rows)
    say(format_verdict(result), "bold")


def _show_cause_changes(result: Comparison) -> None:
    def row(each: CauseChange) -> list[str]:
        costlier = each.b if each.b and each.change >= 0 else each.a or each.b
        costs = (f"{number(side.lost)} in {side.episodes:,}" if side else "-" for side in (each.a, each.b))
        example = costlier.example if costlier else ""
        return [_cause_name(each, several), each.message, example, *costs, signed(each.change)]

    several, sides = len({each.env for each in result.causes}) > 1, (result.a, result.b)
    rows = list(map(row, result.causes))
    if any(side.ungraded for side in sides):
        costs = (f"{number(side.lost_ungraded)} in {side.ungraded:,}" if side.ungraded else "-" for side in sides)
        change = (result.b.lost_ungraded or 0) - (result.a.lost_ungraded or 0)
        rows.append(["(no grade)", "The trial errored or has not ended.", "", *costs, signed(change)])
    if rows:
        say("The score that each cause cost, and in how many episodes. An example is from the side that lost more.")
        table(["cause", "meaning", "example"], ["A lost", "B lost", "B - A"], rows)


def format_verdict(result: Comparison) -> str:
    overall = result.overall
    basis = f"on {overall.scenarios:,} shared scenarios"
    if overall.verdict == "no_clear_difference":
        return f"No clear difference {basis}: B minus A is somewhere from {signed_range(overall.interval)}."
    letter, side = ("A", result.a) if overall.verdict == "a_better" else ("B", result.b)
    return f"{letter} ({side.agent}) is better, by {number(abs(overall.difference))} {basis}."


def show_side_by_side(named: Mapping[str, Evaluation]) -> None:
    """Prints evaluations of the same scenarios, one in each column."""
    first, overall = next(iter(named.values())), [each.summary.overall for each in named.values()]
    rows = [
        ["score", *(number(each.mean_score) for each in overall)],
        ["invalid steps", *(number(each.invalid_steps / each.episodes) for each in overall)],
        *([term, *(number(each.breakdown.get(term)) for each in overall)] for term in overall[0].breakdown),
    ]
    table([f"mean of {first.episodes} {first.split} scenarios"], list(named), rows)
