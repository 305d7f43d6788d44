"""Accuracy, macro F1 and confusions of an evaluation on a dataset."""

from collections import Counter, defaultdict
from statistics import fmean

from sqlalchemy import Connection, select

from opsgym.api.datasets import ClassScores, Confusion, LabelScores
from opsgym.statistics import Sample
from opsgym.types import DIGITS
from opsgym_storage.sql.tables import episodes

LABELS = episodes.c.dataset_row["labels"].label("labels")
ANSWERS = episodes.c.state["answers"].label("answers")

_MOST_CONFUSIONS = 50


class _Tally:
    """The episodes of one label column."""

    def __init__(self) -> None:
        self.pairs = Counter[tuple[str, str | None]]()  # by label and answer
        self.examples: dict[tuple[str, str | None], str] = {}
        self.tries, self.hits = Counter[int](), Counter[int]()  # by seed

    def add(self, episode: str, seed: int, label: str, answer: str | None) -> None:
        self.pairs[label, answer] += 1
        self.examples[label, answer] = min(episode, self.examples.get((label, answer), episode))
        self.tries[seed] += 1
        self.hits[seed] += label == answer

    def scores(self) -> LabelScores:
        labelled, answered = Counter[str](), Counter[str | None]()
        for (label, answer), count in self.pairs.items():
            labelled[label] += count
            answered[answer] += count
        total, names = labelled.total(), sorted({*labelled, *filter(None, answered)})
        f1 = {name: 2 * self.pairs[name, name] / (labelled[name] + answered[name]) for name in names}
        majority = max(names, key=labelled.__getitem__)
        wrong = sorted((pair for pair in self.pairs if pair[0] != pair[1]), key=lambda it: (-self.pairs[it], str(it)))
        return LabelScores(
            episodes=total,
            unanswered=answered[None],
            accuracy=_share(self.hits.total(), total),
            interval=Sample.of(self.hits[seed] / tries for seed, tries in self.tries.items()).interval(),
            macro_f1=round(fmean(f1.values()), DIGITS),
            majority=majority,
            majority_accuracy=_share(labelled[majority], total),
            classes={
                name: ClassScores(
                    episodes=labelled[name],
                    precision=_share(self.pairs[name, name], answered[name]),
                    recall=_share(self.pairs[name, name], labelled[name]),
                    f1=round(f1[name], DIGITS),
                )
                for name in names
            },
            confusions=[
                Confusion(label=pair[0], answer=pair[1], episodes=self.pairs[pair], example=self.examples[pair])
                for pair in wrong[:_MOST_CONFUSIONS]
            ],
        )


def label_scores(connection: Connection, evaluation_id: str) -> dict[str, LabelScores]:
    statement = select(episodes.c.id, episodes.c.seed, LABELS, ANSWERS).where(episodes.c.evaluation == evaluation_id)
    tallies = defaultdict[str, _Tally](_Tally)
    for episode, seed, labels, answers in connection.execute(statement.execution_options(yield_per=10_000)):
        for column, label in (labels or {}).items():  # an episode that failed to start has no row
            tallies[column].add(episode, seed, label, answers.get(column))
    return {column: tally.scores() for column, tally in tallies.items()}


def _share(part: int, whole: int) -> float:
    return round(part / whole, DIGITS) if whole else 0
