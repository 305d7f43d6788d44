"""Follows an evaluation or a judging until it ends, then reports the result."""

import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from opsgym.api.episodes import EpisodeRecord, EpisodeSummary
from opsgym.api.evaluations import ACTIVE, Evaluation, Judging
from opsgym.client import Client
from opsgym.errors import OpsgymError, Unavailable
from opsgym_cli.evaluation.programs import output_to_stderr
from opsgym_cli.main import Interrupted
from opsgym_cli.options import OutputFlags, Server
from opsgym_cli.render import episodes, evaluations, hints, judgings, openenv_log, terminal
from opsgym_cli.render.terminal import plain
from opsgym_worker.external.agents import ExternalAgent

# An evaluation survives a restart of the server, so the command that waits for it should too.
_RETRY_OUTAGES = Retrying(
    retry=retry_if_exception_type(Unavailable), stop=stop_after_delay(600), wait=wait_fixed(1), reraise=True
)


def follow(
    client: Client,
    evaluation: Evaluation,
    *,
    quiet: bool,
    show: Callable[[EpisodeRecord], None] | None,
    until: Callable[[], object] = bool,
) -> Evaluation:
    """Polls until the evaluation ends or `until` holds, with progress on standard error.

    `show` gets each stored episode once.
    """
    console, seen, was_slowed = Console(stderr=True, quiet=quiet, markup=False, highlight=False), set[str](), False
    errors_logged = 0  # without a progress bar, a line is printed each time the number of errored trials doubles
    console.print(f"Evaluation {evaluation.id}: {evaluation.counts.queued + evaluation.counts.running:,} to play")
    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), TextColumn("{task.description}", markup=False)
    has_bar = console.is_terminal and not quiet and show is None
    with Progress(*columns, console=console, transient=True, disable=not has_bar) as progress:
        bar, started, request_seconds = progress.add_task("", total=evaluation.counts.total), time.monotonic(), 0.0
        while True:
            stored = evaluation.counts.completed + evaluation.counts.errored
            progress.update(bar, completed=stored, description=_status_line(evaluation))
            should_log = evaluation.counts.errored > 2 * errors_logged or (evaluation.slowed and not was_slowed)
            if should_log and not has_bar and evaluation.status in ACTIVE:
                console.print(_status_line(evaluation), soft_wrap=True)
                errors_logged = evaluation.counts.errored
            was_slowed = bool(evaluation.slowed)
            if show:
                for each in _unseen(client, evaluation.id, stored, seen):
                    show(client.episode(each))
            if evaluation.status not in ACTIVE or until():
                return evaluation
            # A large evaluation's summary is slow to compute, so polling slows down with it.
            time.sleep(max(4 * request_seconds, min(2, 0.1 + (time.monotonic() - started) / 50)))
            for attempt in _RETRY_OUTAGES:
                with attempt:
                    requested_at = time.monotonic()
                    evaluation = client.evaluation(evaluation.id)
                    request_seconds = time.monotonic() - requested_at


def _episodes_of(client: Client, evaluation_id: str) -> Iterator[EpisodeSummary]:
    return client.walk(client.episodes, evaluation=evaluation_id)


def _unseen(client: Client, evaluation_id: str, stored: int, seen: set[str]) -> list[str]:
    """Returns new ids, oldest first. Episodes may be stored out of order, so it reads until it has `stored`."""
    new = []
    for each in _episodes_of(client, evaluation_id) if len(seen) < stored else ():
        if each.id not in seen:
            new.append(each.id)
            seen.add(each.id)
        elif len(seen) >= stored:
            break
    return new[::-1]


def _status_line(evaluation: Evaluation) -> str:
    notes = [f"{evaluation.counts.errored:,} errored."] if evaluation.counts.errored else []
    for model, each in evaluation.slowed.items():
        wait = f"waiting {each.wait_seconds:g} s, then " if each.wait_seconds else ""
        notes.append(f"{plain(model)} is rate limited: {wait}{each.concurrency} at a time.")
    return " ".join(notes)


RunT = TypeVar("RunT", Evaluation, Judging)

_GRACE_SECONDS = 15


def await_evaluation(
    client: Client,
    evaluation: Evaluation,
    flags: OutputFlags,
    server: Server | None,
    *,
    only_watching: bool = False,
    own: ExternalAgent | None = None,
) -> Evaluation:
    """Follows and reports an evaluation. Raises unless every trial is graded and the score reaches --fail-under.

    `own` is the agent of an external evaluation, which this process then plays.
    """
    runs_here = own or not (server or only_watching)
    try:
        show = _show_steps if flags.verbose else openenv_log.episode if flags.log_format == "openenv" else None
        if own:
            result = _play(client, evaluation, own, quiet=flags.quiet, show=show)
        else:
            result = follow(client, evaluation, quiet=flags.quiet, show=show)
        if runs_here:
            result = _wait_for_requests_in_flight(result, client.evaluation)
    except KeyboardInterrupt:
        hint = (
            f"Stopped. {hints.after_stop(evaluation, server)}" if runs_here else hints.after_leaving(evaluation, server)
        )
        raise Interrupted(hint) from None
    _report(client, result, flags, server)
    if result.status != "completed":
        raise OpsgymError("evaluation_stopped", hints.why_stopped(result, server))
    if result.counts.errored:
        cause = next((each.error for each in _episodes_of(client, result.id) if each.ending == "errored"), "") or ""
        detail = f"{terminal.counted(result.counts.errored, 'trial')} errored, with no score. {cause}"
        raise OpsgymError("trials_errored", f"{detail} To try them again: {hints.resume(result, server)}")
    if (score := result.summary.overall.mean_score or 0) < (flags.fail_under or 0):
        raise OpsgymError("score_too_low", f"The mean score, {score:g}, is under {flags.fail_under:g}.")
    return result


def _play(
    client: Client,
    evaluation: Evaluation,
    own: ExternalAgent,
    quiet: bool,
    show: Callable[[EpisodeRecord], None] | None,
) -> Evaluation:
    from opsgym_worker.external.player import playing  # it is slow to load

    with nullcontext() if show else output_to_stderr(), playing(client, evaluation, own) as failure:
        follow(client, evaluation, quiet=quiet, show=show, until=failure)
    result = _RETRY_OUTAGES(client.evaluation, evaluation.id)
    if result.status in ACTIVE and (error := failure()):
        raise error
    return result


def _wait_for_requests_in_flight(run: RunT, fetch: Callable[[str], RunT]) -> RunT:
    """A run that has stopped early may still have model requests in flight, and its report should count their cost."""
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
            _write_output(flags.output, client, result)
        except OSError as error:
            raise OpsgymError("unwritable_file", f"--output: {flags.output}: {error.strerror}.") from None


def _show_steps(record: EpisodeRecord) -> None:
    episodes.show_episode(record, with_turns=False)
    print()


def _write_output(path: Path, client: Client, result: Evaluation) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write(f'{{"evaluation": {result.model_dump_json(indent=2)},\n"episodes": [')
        for index, each in enumerate(_episodes_of(client, result.id)):
            file.write(f"{',' if index else ''}\n{each.model_dump_json()}")
        file.write("\n]}\n")


def await_judging(client: Client, judging: Judging, as_json: bool, server: Server | None) -> None:
    """Follows and reports a judging. Raises unless the judge answers for every episode that has prose."""
    try:
        result = _follow_judging(client, judging)
        if not server:
            result = _wait_for_requests_in_flight(result, client.judging)
    except KeyboardInterrupt:
        stop = hints.command(f"judgings cancel {judging.id}", server)
        hint = f"It is still running. To stop it: {stop}" if server else f"Stopped. {hints.after_stop(judging, server)}"
        raise Interrupted(hint) from None
    terminal.show_or_dump(result, lambda each: judgings.show_judging(each, server), as_json)
    if result.status != "completed":
        raise OpsgymError("judging_stopped", hints.why_stopped(result, server))
    if result.counts.errored:
        detail = f"The judge gave no answer for {result.counts.errored:,} episodes."
        raise OpsgymError("verdicts_errored", f"{detail} To try them again: {hints.resume(result, server)}")


def _follow_judging(client: Client, judging: Judging) -> Judging:
    console, started = Console(stderr=True, markup=False, highlight=False), time.monotonic()
    console.print(f"Judging {judging.id}: {judging.counts.queued + judging.counts.running:,} episodes to read")
    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("", total=judging.counts.total)
        while judging.status in ACTIVE:
            progress.update(bar, completed=judging.counts.total - judging.counts.queued - judging.counts.running)
            time.sleep(min(2, 0.1 + (time.monotonic() - started) / 50))
            judging = _RETRY_OUTAGES(client.judging, judging.id)
    return judging
