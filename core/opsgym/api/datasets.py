"""The requests and responses for datasets, and the scores of an evaluation on one."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from opsgym.datasets.task import DatasetOptions
from opsgym.statistics import Interval
from opsgym.types import Project, Split
from opsgym_services.records import Record

LARGEST_FILE = 1 << 30  # the highest that a server may set max_dataset_bytes

FileFormat = Literal["csv", "tsv", "jsonl", "json", "parquet", "xlsx"]
ColumnName = Annotated[str, Field(min_length=1, max_length=200)]


class FileChoice(Record):
    sheet: ColumnName | None = Field(None, description="The sheet of an Excel file, if several could be meant.")


class NewDataset(FileChoice):
    name: Project
    text: ColumnName = Field(description="The column that the agent reads.")
    label: list[ColumnName] = Field(min_length=1, max_length=8, description="The columns that it must answer.")
    context: list[ColumnName] = Field([], max_length=32, description="Other columns that it may read.")
    policy: str | None = Field(None, description="Your own rules for labelling, which the agent is given.")
    holdout: float | None = Field(None, gt=0, lt=1, description="The share of rows to keep out of the train split.")

    @property
    def columns(self) -> list[str]:
        return [self.text, *self.context, *self.label]


class DatasetContent(BaseModel):
    """What a file held. It describes the rows and includes none."""

    version: str = Field(description="A digest of the rows, the policy and `holdout`.")
    rows: int
    splits: dict[Split, int] = Field(description="Without `holdout`, each split has every row.")
    holdout: float | None
    text: str
    context: list[str]
    labels: dict[str, dict[str, int]] = Field(description="The rows with each value of each column, commonest first.")
    policy: str | None
    notes: list[str] = Field(description="What was changed or noticed while the file was read.")

    def options(self) -> DatasetOptions:
        choices = {column: list(counts) for column, counts in self.labels.items()}
        return DatasetOptions(dataset=self.version, choices=choices, policy=self.policy, rows=self.splits)


class Dataset(DatasetContent):
    name: str
    added_at: datetime


class DatasetBrief(BaseModel):
    name: str
    version: str
    rows: int
    labels: dict[str, int] = Field(description="How many values each label column has.")
    added_at: datetime


class DatasetList(BaseModel):
    items: list[DatasetBrief] = Field(description="Every version, by name and then newest first.")
    max_bytes: int = Field(description="The largest file that this server takes.")


class DatasetDeletion(BaseModel):
    versions: list[str]


class ColumnPreview(BaseModel):
    name: str
    distinct: int = Field(description="How many different values the sampled rows have.")
    examples: list[str] = Field(description="The start of its cell in each of the first rows.")


class Preview(BaseModel):
    format: FileFormat
    sheets: list[str]
    sheet: str | None
    sampled: int = Field(description="How many rows were read.")
    columns: list[ColumnPreview]


class Confusion(BaseModel):
    label: str
    answer: str | None = Field(description="Null for no valid answer.")
    episodes: int
    example: str = Field(description="The id of one of those episodes.")


class ClassScores(BaseModel):
    episodes: int = Field(description="How many have this label.")
    precision: float
    recall: float
    f1: float


class LabelScores(BaseModel):
    """One label column, over every stored episode. One with no valid answer is wrong, even if it errored."""

    episodes: int
    unanswered: int
    accuracy: float
    interval: Interval = Field(description="95%. The repeats of a row count as one.")
    macro_f1: float = Field(description="The mean F1 of `classes`.")
    majority: str = Field(description="The commonest label of these episodes.")
    majority_accuracy: float = Field(description="The accuracy of always answering `majority`.")
    classes: dict[str, ClassScores] = Field(description="Each value that was a label or an answer.")
    confusions: list[Confusion] = Field(description="The 50 commonest.")
