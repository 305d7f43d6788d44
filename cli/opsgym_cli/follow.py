"""Follows an evaluation until it ends."""

import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from opsgym.api.episodes import EpisodeRecord, EpisodeSummary
from opsgym.api.evaluations import ACTIVE, Evaluation
from opsgym.client import Client
from opsgym.errors import Unavailable
from opsgym_cli.terminal import plain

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
