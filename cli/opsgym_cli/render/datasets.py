"""Prints datasets, previews of files, and the label scores of an evaluation on a dataset."""

from opsgym.api import datasets as api
from opsgym.api.evaluations import Evaluation
from opsgym.datasets.cells import one_line
from opsgym_cli.options import Server
from opsgym_cli.render import hints
from opsgym_cli.render.terminal import counted, number, say, table

_LABELS_SHOWN = 10
_CONFUSIONS_SHOWN = 10
_EXAMPLES_SHOWN, _EXAMPLE_LENGTH = 3, 30


def show_dataset(dataset: api.Dataset, *, is_brief: bool = False) -> None:
    splits = f" ({dataset.splits['train']:,} train, {dataset.splits['test']:,} test)" if dataset.holdout else ""
    say(f"{dataset.name}@{dataset.version}: {counted(dataset.rows, 'row')}{splits}", "bold")
    say(f"The agent reads {', '.join((dataset.text, *dataset.context))}{', and a policy' if dataset.policy else ''}.")
    for column, counts in dataset.labels.items():
        shown = list(counts.items())[: _LABELS_SHOWN if is_brief else None]
        table([column], ["rows"], ([label, f"{count:,}"] for label, count in shown))
        if len(shown) < len(counts):
            say(f"{column} has {len(counts):,} labels in all, which `opsgym datasets show` lists.")
    if dataset.policy and not is_brief:
        say(f"Policy:\n{dataset.policy}")
    for note in dataset.notes:
        say(note, "yellow")


def show_datasets(found: api.DatasetList) -> None:
    def row(each: api.DatasetBrief) -> list[str]:
        labels = ", ".join(f"{column} ({count:,})" for column, count in each.labels.items())
        return [each.name, each.version, f"{each.added_at.astimezone():%Y-%m-%d %H:%M}", labels, f"{each.rows:,}"]

    if found.items:
        table(["name", "version", "added", "labels"], ["rows"], map(row, found.items))
    else:
        say("There is no dataset. `opsgym datasets add` adds one.")


def show_deletion(deletion: api.DatasetDeletion) -> None:
    say(f"Deleted {counted(len(deletion.versions), 'version')}: {', '.join(deletion.versions)}.")
    say("Stored episodes keep the rows that they played. `opsgym episodes delete` deletes those.")


def show_preview(preview: api.Preview) -> None:
    def row(column: api.ColumnPreview) -> list[str]:
        examples = (one_line(each)[:_EXAMPLE_LENGTH] for each in column.examples[:_EXAMPLES_SHOWN])
        return [column.name, " | ".join(examples), f"{column.distinct:,}"]

    sheet = f", sheet {preview.sheet} of {', '.join(preview.sheets)}" if preview.sheet else ""
    say(f"The first {counted(preview.sampled, 'row')}, read as {preview.format}{sheet}", "bold")
    table(["column", "examples"], ["different values"], map(row, preview.columns))


def show_label_scores(result: Evaluation, server: Server | None) -> None:
    def row(column: str, scores: api.LabelScores) -> list[str]:
        interval = " to ".join(map(number, scores.interval))
        floor = number(scores.majority_accuracy)
        return [column, number(scores.accuracy), interval, number(scores.macro_f1), floor, f"{scores.unanswered:,}"]

    if not (labels := result.summary.labels):
        return
    columns = ["accuracy", "95% interval", "macro F1", "majority floor", "unanswered"]
    table(["label"], columns, (row(*each) for each in labels.items()))
    if any(scores.unanswered for scores in labels.values()):
        say("An unanswered row counts as wrong here, even if its trial errored.")
    if unplayed := result.counts.queued + result.counts.running:
        say(f"These leave out {counted(unplayed, 'unfinished trial')}.", "yellow")
    for column, scores in labels.items():
        if commonest := scores.confusions[:_CONFUSIONS_SHOWN]:
            cells = ([each.label, each.answer or "(none)", each.example, f"{each.episodes:,}"] for each in commonest)
            table([f"true {column}", "answer", "example"], ["episodes"], cells)
    export = hints.command(f"export --evaluation {result.id} --format rows --output rows.csv", server)
    say(f"Each row with its label and answer: {export}")
