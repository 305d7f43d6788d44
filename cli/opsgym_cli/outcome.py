"""Watches an evaluation, and reports how it ended in the form that the flags ask for."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from opsgym.api.episodes import EpisodeRecord
from opsgym.api.evaluations import Evaluation, Judging
from opsgym.client import Client
from opsgym.errors import OpsgymError
from opsgym_cli import display, hints, openenv_log, scores
from opsgym_cli.follow import episodes_of, follow
from opsgym_cli.main import Stopped
from opsgym_cli.reporting import Reporting

RunT = TypeVar("RunT", Evaluation, Judging)

_GRACE_SECONDS = 15


def await_outcome(
    client: Client, evaluation: Evaluation, flags: Reporting, url: str | None, *, only_watching: bool = False
) -> Evaluation:
    """Raises unless the evaluation completes with every trial graded, and scores enough."""
    runs_here = not (url or only_watching)
    try:
        show = _in_full if flags.verbose else openenv_log.episode if flags.log_format == "openenv" else None
        result = follow(client, evaluation, quiet=flags.quiet, show=show)
        if runs_here:
            result = after_requests_in_flight(result, client.evaluation)
    except KeyboardInterrupt:
        hint = f"Stopped. {hints.after_stop(evaluation, url)}" if runs_here else hints.after_leaving(evaluation, url)
        raise Stopped(hint) from None
    _report(client, result, flags, url)
    if result.status != "completed":
        raise OpsgymError("evaluation_stopped", hints.why_stopped(result, url))
    if result.counts.errored:
        cause = next((each.error for each in episodes_of(client, result.id) if each.ending == "errored"), "") or ""
        detail = f"{result.counts.errored:,} trials errored and have no score. {cause}"
        raise OpsgymError("trials_errored", f"{detail} To try them again: {hints.resume(result, url)}")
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


def _report(client: Client, result: Evaluation, flags: Reporting, url: str | None) -> None:
    if flags.as_json:
        print(result.model_dump_json())
    elif flags.log_format == "openenv":
        openenv_log.summary(result)
    elif not flags.quiet:
        scores.evaluation(result, url)
    if flags.output:
        try:
            _write(flags.output, client, result)
        except OSError as error:
            raise OpsgymError("unwritable_file", f"--output: {flags.output}: {error.strerror}.") from None


def _in_full(record: EpisodeRecord) -> None:
    display.episode(record, with_turns=False)
    print()


def _write(path: Path, client: Client, result: Evaluation) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write(f'{{"evaluation": {result.model_dump_json(indent=2)},\n"episodes": [')
        for index, each in enumerate(episodes_of(client, result.id)):
            file.write(f"{',' if index else ''}\n{each.model_dump_json()}")
        file.write("\n]}\n")
