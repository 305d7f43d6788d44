"""Writes the episodes of datasets as CSV, with a line for each label and the agent's answer to it."""

import codecs
from collections.abc import Iterable, Iterator
from typing import Any

from opsgym_gateway.exports import spreadsheet
from opsgym_storage.analytics.labels import ANSWERS
from opsgym_storage.sql.tables import episodes

_ABOUT_EPISODE = ("ending", "agent", "evaluation", "trial", "split", "seed")

COLUMNS = [
    *episodes.c["id", "ended_at", "score", "step_count", "dataset_row", *_ABOUT_EPISODE],
    episodes.c.options["dataset"].label("dataset"),
    ANSWERS,
]
HEADER = codecs.BOM_UTF8 + spreadsheet.line(
    ("row", "text", "column", "label", "answer", "correct", *_ABOUT_EPISODE, "dataset", "episode")
)


def lines(stored: Iterable[Any]) -> Iterator[bytes]:
    for episode in stored:
        row, about = episode.dataset_row, [getattr(episode, name) for name in (*_ABOUT_EPISODE, "dataset", "id")]
        for column, label in row["labels"].items() if row else ():  # an episode that failed to start has no row
            answer = episode.answers.get(column)
            yield spreadsheet.line((row["number"], row["text"], column, label, answer, answer == label, *about))
