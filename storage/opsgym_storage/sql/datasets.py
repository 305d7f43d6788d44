"""Datasets in SQL. Each version has its own rows, and is stored whole or not at all."""

import uuid
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import islice

from sqlalchemy import ColumnElement, delete, insert, select, update

from opsgym.api.datasets import Dataset, DatasetBrief, DatasetContent
from opsgym.errors import Conflict, NotFound
from opsgym.types import DatasetRow, Split
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.evaluations import IS_ACTIVE, IS_JUDGING
from opsgym_storage.sql.tables import dataset_rows, datasets, evaluations

_BATCH = 1000
_NEWEST_FIRST = select(datasets).order_by(datasets.c.name, datasets.c.added_at.desc())


class Datasets:
    """A `reference` is a dataset's name, which means its newest version, or `NAME@VERSION`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, project: str, name: str, content: DatasetContent, rows: Iterable[bytes]) -> Dataset:
        """`rows` has each row as JSON, in the order of seeds. A version that is added again becomes the newest."""
        key, dataset_id = {"project": project, "name": name, "version": content.version}, uuid.uuid4().hex
        values = {"content": content, "added_at": datetime.now(UTC)}
        numbered = ({"dataset": dataset_id, "position": position, "data": row} for position, row in enumerate(rows))
        with self._database.begin() as connection:
            connection.execute(self._database.insert_new(datasets).values(id=dataset_id, **key, **values))
            stored = connection.execute(update(datasets).filter_by(**key).values(values).returning(datasets)).one()
            while stored.id == dataset_id and (batch := list(islice(numbered, _BATCH))):
                connection.execute(insert(dataset_rows), batch)
        return Dataset(**stored.content, name=name, added_at=stored.added_at)

    def briefs(self, project: str) -> list[DatasetBrief]:
        with self._database.begin() as connection:
            return [
                DatasetBrief(
                    **row._asdict(),
                    rows=row.content["rows"],
                    labels={column: len(counts) for column, counts in row.content["labels"].items()},
                )
                for row in connection.execute(_NEWEST_FIRST.filter_by(project=project))
            ]

    def get(self, project: str, reference: str) -> Dataset:
        with self._database.begin() as connection:
            row = connection.execute(_NEWEST_FIRST.where(*_named(project, reference)).limit(1)).first()
        if row is None:
            raise self._unknown(project, reference)
        return Dataset(**row.content, name=row.name, added_at=row.added_at)

    def row(self, project: str, version: str, split: Split, seed: int) -> DatasetRow:
        """Test rows are stored first and train rows last, so without a holdout both splits start at 0."""
        with self._database.begin() as connection:
            sizes = datasets.c.content["rows"].as_integer(), datasets.c.content["splits", split].as_integer()
            statement = select(dataset_rows.c.data).select_from(datasets).filter_by(project=project, version=version)
            position = seed + (sizes[0] - sizes[1]) if split == "train" else seed
            is_it = (dataset_rows.c.dataset == datasets.c.id) & (dataset_rows.c.position == position)
            found = connection.scalar(statement.join(dataset_rows, is_it).limit(1))
        if found is None:
            raise Conflict("version_mismatch", f"Version {version} of the dataset has been deleted. Add it again.")
        return DatasetRow.model_validate(found)

    def delete(self, project: str, reference: str) -> list[str]:
        """Returns the deleted versions. A name alone deletes every version. Stored episodes are not touched."""
        active = select(*evaluations.c["id", "request"]).where(IS_ACTIVE, ~IS_JUDGING, evaluations.c.project == project)
        name = reference.partition("@")[0]
        with self._database.begin() as connection:
            deletion = delete(datasets).where(*_named(project, reference)).returning(*datasets.c["id", "version"])
            versions = dict[str, str](connection.execute(deletion).all())
            for evaluation in connection.execute(active).all():
                if evaluation.request.get("dataset") in [f"{name}@{each}" for each in versions.values()]:
                    detail = f"Evaluation {evaluation.id} is playing this dataset. Let it end, or cancel it."
                    raise Conflict("dataset_in_use", detail)
            connection.execute(delete(dataset_rows).where(dataset_rows.c.dataset.in_(versions)))
        if not versions:
            raise self._unknown(project, reference)
        return list(versions.values())

    def _unknown(self, project: str, reference: str) -> NotFound:
        name, stored = reference.partition("@")[0], self.briefs(project)
        if not stored:
            return NotFound("unknown_dataset", "This project has no dataset. `opsgym datasets add` adds one.")
        versions = [f"{name}@{each.version}" for each in stored if each.name == name]
        return NotFound.unknown("dataset", reference, versions or dict.fromkeys(each.name for each in stored))


def _named(project: str, reference: str) -> list[ColumnElement[bool]]:
    name, at, version = reference.partition("@")
    return [datasets.c.project == project, datasets.c.name == name, *([datasets.c.version == version] if at else [])]
