"""Follows a judging until it ends, and reports it."""

import time

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from opsgym.api.evaluations import ACTIVE, Judging
from opsgym.client import Client
from opsgym.errors import OpsgymError
from opsgym_cli import hints, terminal, verdicts
from opsgym_cli.figures import number
from opsgym_cli.follow import THROUGH_OUTAGES
from opsgym_cli.main import Stopped
from opsgym_cli.outcome import after_requests_in_flight


def await_outcome(client: Client, judging: Judging, as_json: bool, url: str | None) -> None:
    """Raises unless the judging completes with an answer for each episode that has prose."""
    try:
        result = _follow(client, judging)
        if not url:
            result = after_requests_in_flight(result, client.judging)
    except KeyboardInterrupt:
        stop = hints.command(f"judgings cancel {judging.id}", url)
        hint = f"It goes on. To stop it: {stop}" if url else f"Stopped. {hints.after_stop(judging, url)}"
        raise Stopped(hint) from None
    terminal.answer(result, lambda each: report(each, url), as_json)
    if result.status != "completed":
        raise OpsgymError("judging_stopped", hints.why_stopped(result, url))
    if result.counts.errored:
        detail = f"The judge gave no answer for {result.counts.errored:,} episodes."
        raise OpsgymError("verdicts_errored", f"{detail} To try them again: {hints.resume(result, url)}")


def report(judging: Judging, url: str | None) -> None:
    terminal.say(f"Judging {judging.id} of evaluation {judging.evaluation}: {judging.status}", "bold")
    verdicts.summaries([judging])
    if judging.spent.tokens:
        cost = f", at a cost of {number(judging.spent.cost, 4)}" if judging.spent.cost else ""
        terminal.say(f"The judge used {judging.spent.tokens:,} tokens{cost}.")
    if judging.counts.skipped == judging.counts.total:
        terminal.say("No graded episode of this evaluation has prose.")
    elif judging.counts.rated:
        listing = f"episodes list --evaluation {judging.evaluation} --judge {judging.setup} --max-rating 0.5"
        terminal.say(f"Those with a low rating: {hints.command(listing, url)}")


def _follow(client: Client, judging: Judging) -> Judging:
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
