"""Prints evaluations."""

from opsgym.api.episodes import Usage
from opsgym.api.evaluations import ACTIVE, Evaluation, EvaluationBrief, EvaluationPage
from opsgym.api.scores import CauseChange, CauseCount, Scores
from opsgym_cli.options import Server
from opsgym_cli.render import datasets, episodes, hints, judgings, terminal
from opsgym_cli.render.terminal import number, percent, say, table, whole

_COST_SOURCES = {
    "provider": "the provider's replies",
    "user": "the user's own prices",
    "genai-prices": "the list prices in genai-prices, in dollars",
    "mixed": "several sources, which each turn's usage names",
}
_CAUSES_SHOWN = 8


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
        say(f"  {cause_name(each, several)}: {cost}. {each.message}")
        say(f"    For example {each.example}" + (f", step {each.step}" if each.step else ""), "dim")
    if rest := counts[len(counts[:limit]) :]:
        say(f"  {len(rest)} more: {number(sum(each.lost for each in rest))} of the score.")
    say()


def cause_name(cause: CauseCount | CauseChange, with_env: bool) -> str:
    return f"{cause.env}/{cause.code}" if with_env else cause.code


def show_evaluation(result: Evaluation, server: Server | None) -> None:
    overall, one_env = result.summary.overall, len({part.env for part in result.plan}) == 1
    options = episodes.format_options(result.plan[0].options) if one_env else ""
    options = f", dataset {result.dataset}" if result.dataset else options
    label = f"{result.label} (external)" if result.external else result.label
    say(f"{label} on {_envs(result)}{options}, {result.split} split: {result.status}", "bold")
    if result.status in ACTIVE and result.external and (result.external.program or result.external.models):
        say(f"No worker plays it. If its command was killed: {hints.resume(result, server)}")
    if not overall.endings:
        return
    rows = [*result.summary.tasks.items(), ("overall", overall)]
    cells = ([name, *_columns(each, result.trials).values()] for name, each in rows)
    table(["task"], list(_columns(overall, result.trials)), cells)
    datasets.show_label_scores(result, server)
    if overall.breakdown and not result.summary.labels:
        means = ([term, *(number(scores.breakdown.get(term)) for _, scores in rows)] for term in overall.breakdown)
        table(["mean of"], [name for name, _ in rows], means)
    if result.models or overall.usage.counts():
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
        advice = "A model with no tool calls needs --actions json, and a reply that is cut off needs more --max-tokens."
        say(f"Every step was invalid, and an episode shows why. {advice}", "yellow")
    if result.external and result.external.program and overall.mean_steps == 0:
        say("The program played no step. What it returns is ignored: it acts with env.call or env.step.", "yellow")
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
