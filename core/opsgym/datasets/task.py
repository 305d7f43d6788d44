"""The options and the state of an environment's `dataset` task, in which each episode is one row of a dataset."""

from pydantic import Field

from opsgym.environment import Options
from opsgym.types import DatasetRow, Split
from opsgym_services.records import Record


class DatasetOptions(Options):
    """All that the rules need of a dataset. The server fills these in, and they are part of the rules digest."""

    dataset: str = Field("", description="The dataset's version, which is a digest of its content.")
    choices: dict[str, list[str]] = Field({}, description="Each label column's values, the commonest first.")
    policy: str | None = None
    rows: dict[Split, int] = Field({}, description="How many rows each split has.")


class DatasetState(Record):
    """Reports and exports read the answers from here. An environment may add fields."""

    row: DatasetRow
    answers: dict[str, str] = Field({}, description="The agent's answer for each label column, as one of its choices.")
