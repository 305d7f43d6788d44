"""Follows an evaluation or a judging until it ends, then reports the result."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from opsgym.api.episodes import EpisodeRecord, EpisodeSummary
from opsgym.api.evaluations import ACTIVE, Evaluation, Judging
from opsgym.client import Client
from opsgym.errors import OpsgymError, Unavailable
from opsgym_cli.main import Stopped
from opsgym_cli.options import OutputFlags, Server
from opsgym_cli.render import episodes, evaluations, hints, judgings, openenv_log, terminal
from opsgym_cli.render.terminal import number, plain

# A restart of the server in the night stops no evaluation, so it should not stop the command that waits for one.
THROUGH_OUTAGES = Retrying(
    retry=retry_if_exception_type(Unavailable), stop=stop_after_delay(600), wait=wait_fixed(1), reraise=True
)


def follow(
    client: Client, evaluation: Evaluation, *, quiet: bool, show: Callable[[EpisodeRecord], None] | None
) -> Evaluation:
    """`show` gets each episode once, when it is stored. Progress goes to standard error."""
    console, seen, was_slowed = Console(stderr=True, quiet=quiet, markup=False, highlight=False), set[str](), False
    told = 0  # of the errored trials. A log gets a line each time that they have doubled
    console.print(f"Evaluation {evaluation.id}: {evaluation.counts.queued + evaluation.counts.running:,} to play")
    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), TextColumn("{task.description}", markup=False)
    has_bar = console.is_terminal and not quiet and show is None
    with Progress(*columns, console=console, transient=True, disable=not has_bar) as progress:
        bar, started, asking = progress.add_task("", total=evaluation.counts.total), time.monotonic(), 0.0
        while True:
            stored = evaluation.counts.completed + evaluation.counts.errored
            progress.update(bar, completed=stored, description=_note(evaluation))
            is_news = evaluation.counts.errored > 2 * told or (evaluation.slowed and not was_slowed)
            if is_news and not has_bar and evaluation.status in ACTIVE:
                console.print(_note(evaluation), soft_wrap=True)
                told = evaluation.counts.errored
            was_slowed = bool(evaluation.slowed)
            if show:
                for each in _unseen(client, evaluation.id, stored, seen):
                    show(client.episode(each))
            if evaluation.status not in ACTIVE:
                return evaluation
            # A summary costs more as it grows, so it is asked for less often.
            time.sleep(max(4 * asking, min(2, 0.1 + (time.monotonic() - started) / 50)))
            for attempt in THROUGH_OUTAGES:
                with attempt:
                    asked = time.monotonic()
                    evaluation = client.evaluation(evaluation.id)
                    asking = time.monotonic() - asked


def episodes_of(client: Client, evaluation_id: str) -> Iterator[EpisodeSummary]:
    """Newest first."""
    return client.walk(client.episodes, evaluation=evaluation_id)


def _unseen(client: Client, evaluation_id: str, stored: int, seen: set[str]) -> list[str]:
    """Oldest first. Episodes are not stored in the order that they end, so the count says how far back to look."""
    new = []
    for each in episodes_of(client, evaluation_id) if len(seen) < stored else ():
        if each.id not in seen:
            new.append(each.id)
            seen.add(each.id)
        elif len(seen) >= stored:
            break
    return new[::-1]


def _note(evaluation: Evaluation) -> str:
    notes = [f"{evaluation.counts.errored:,} errored."] if evaluation.counts.errored else []
    for model, each in evaluation.slowed.items():
        wait = f"waiting {each.wait_seconds:g} s, then " if each.wait_seconds else ""
        notes.append(f"{plain(model)} is rate limited: {wait}{each.concurrency} at a time.")
    return " ".join(notes)


RunT = TypeVar("RunT", Evaluation, Judging)

_GRACE_SECONDS = 15


def await_evaluation(
    client: Client, evaluation: Evaluation, flags: OutputFlags, server: Server | None, *, only_watching: bool = False
) -> Evaluation:
    """Raises unless the evaluation completes with every trial graded, and scores enough."""
    runs_here = not (server or only_watching)
    try:
        show = _in_full if flags.verbose else openenv_log.episode if flags.log_format == "openenv" else None
        result = follow(client, evaluation, quiet=flags.quiet, show=show)
        if runs_here:
            result = after_requests_in_flight(result, client.evaluation)
    except KeyboardInterrupt:
        hint = (
            f"Stopped. {hints.after_stop(evaluation, server)}" if runs_here else hints.after_leaving(evaluation, server)
        )
        raise Stopped(hint) from None
    _report(client, result, flags, server)
    if result.status != "completed":
        raise OpsgymError("evaluation_stopped", hints.why_stopped(result, server))
    if result.counts.errored:
        cause = next((each.error for each in episodes_of(client, result.id) if each.ending == "errored"), "") or ""
        detail = f"{result.counts.errored:,} trials errored and have no score. {cause}"
        raise OpsgymError("trials_errored", f"{detail} To try them again: {hints.resume(result, server)}")
    if (score := result.summary.overall.mean_score or 0) < (flags.fail_under or 0):
        raise OpsgymError("score_too_low", f"The mean score, {score:g}, is under {flags.fail_under:g}.")
    return result


def after_requests_in_flight(run: RunT, fetch: Callable[[str], RunT]) -> RunT:
    """A run that a cap or a fault has stopped may have some. The report should count what they cost."""
    deadline = time.monotonic() + _GRACE_SECONDS
    while run.counts.running and time.monotonic() < deadline:
        time.sleep(0.2)
        run = fetch(run.id)
    return run


def _report(client: Client, result: Evaluation, flags: OutputFlags, server: Server | None) -> None:
    if flags.as_json:
        print(result.model_dump_json())
    elif flags.log_format == "openenv":
        openenv_log.summary(result)
    elif not flags.quiet:
        evaluations.show_evaluation(result, server)
    if flags.output:
        try:
            _write(flags.output, client, result)
        except OSError as error:
            raise OpsgymError("unwritable_file", f"--output: {flags.output}: {error.strerror}.") from None


def _in_full(record: EpisodeRecord) -> None:
    episodes.show_episode(record, with_turns=False)
    print()


def _write(path: Path, client: Client, result: Evaluation) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write(f'{{"evaluation": {result.model_dump_json(indent=2)},\n"episodes": [')
        for index, each in enumerate(episodes_of(client, result.id)):
            file.write(f"{',' if index else ''}\n{each.model_dump_json()}")
        file.write("\n]}\n")


def await_judging(client: Client, judging: Judging, as_json: bool, server: Server | None) -> None:
    """Raises unless the judging completes with an answer for each episode that has prose."""
    try:
        result = _follow_judging(client, judging)
        if not server:
            result = after_requests_in_flight(result, client.judging)
    except KeyboardInterrupt:
        stop = hints.command(f"judgings cancel {judging.id}", server)
        hint = f"It goes on. To stop it: {stop}" if server else f"Stopped. {hints.after_stop(judging, server)}"
        raise Stopped(hint) from None
    terminal.show_or_dump(result, lambda each: show_judging(each, server), as_json)
    if result.status != "completed":
        raise OpsgymError("judging_stopped", hints.why_stopped(result, server))
    if result.counts.errored:
        detail = f"The judge gave no answer for {result.counts.errored:,} episodes."
        raise OpsgymError("verdicts_errored", f"{detail} To try them again: {hints.resume(result, server)}")


def show_judging(judging: Judging, server: Server | None) -> None:
    terminal.say(f"Judging {judging.id} of evaluation {judging.evaluation}: {judging.status}", "bold")
    judgings.show_summaries([judging])
    if judging.spent.tokens:
        cost = f", at a cost of {number(judging.spent.cost, 4)}" if judging.spent.cost else ""
        terminal.say(f"The judge used {judging.spent.tokens:,} tokens{cost}.")
    if judging.counts.skipped == judging.counts.total:
        terminal.say("No graded episode of this evaluation has prose.")
    elif judging.counts.rated:
        listing = f"episodes list --evaluation {judging.evaluation} --judge {judging.setup} --max-rating 0.5"
        terminal.say(f"Those with a low rating: {hints.command(listing, server)}")


def _follow_judging(client: Client, judging: Judging) -> Judging:
    console, started = Console(stderr=True, markup=False, highlight=False), time.monotonic()
    console.print(f"Judging {judging.id}: {judging.counts.queued + judging.counts.running:,} episodes to read")
    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("", total=judging.counts.total)
        while judging.status in ACTIVE:
            progress.update(bar, completed=judging.counts.total - judging.counts.queued - judging.counts.running)
            time.sleep(min(2, 0.1 + (time.monotonic() - started) / 50))
            judging = THROUGH_OUTAGES(client.judging, judging.id)
    return judging
