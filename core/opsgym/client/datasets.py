"""The client's methods for datasets."""

import os
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from opsgym.api import datasets as api
from opsgym.client.request import Call, RequestMethod
from opsgym.errors import InvalidInput, TooLarge
from opsgym.paths import expanded
from opsgym.types import Json
from opsgym.validation import parse, storable

FilePath = str | os.PathLike[str]

_PATH = "/v1/datasets"


class DatasetCalls:
    @RequestMethod
    def add_dataset(
        self,
        file: FilePath,
        /,
        name: str,
        *,
        text: str,
        label: str | Sequence[str],
        context: str | Sequence[str] = (),
        policy: str | None = None,
        holdout: float | None = None,
        sheet: str | None = None,
    ) -> Call[api.Dataset]:
        """Store a file's rows as the newest version of a dataset. `policy` is the text of your rules."""
        lists = {"label": label, "context": context}
        fields: Json = {key: [each] if isinstance(each, str) else each for key, each in lists.items()}
        fields |= {"name": name, "text": text, "policy": policy, "holdout": holdout, "sheet": sheet}
        form = _form(file, parse(api.NewDataset, fields, "dataset"))
        return Call(api.Dataset.model_validate_json, "POST", _PATH, form=form, slow=True)

    @RequestMethod
    def preview_dataset(self, file: FilePath, /, *, sheet: str | None = None) -> Call[api.Preview]:
        """A file's sheets and columns, with examples. Nothing is stored."""
        form = _form(file, parse(api.FileChoice, {"sheet": sheet}, "dataset"))
        return Call(api.Preview.model_validate_json, "POST", f"{_PATH}/preview", form=form, slow=True)

    @RequestMethod
    def datasets(self) -> Call[api.DatasetList]:
        """Every version of the project's datasets."""
        return Call(api.DatasetList.model_validate_json, "GET", _PATH)

    @RequestMethod
    def dataset(self, name: str, /) -> Call[api.Dataset]:
        """The newest version of a dataset, or `NAME@VERSION`."""
        return Call(api.Dataset.model_validate_json, "GET", _path(name))

    @RequestMethod
    def delete_dataset(self, name: str, /) -> Call[api.DatasetDeletion]:
        """Delete every version of a dataset, or only `NAME@VERSION`. Stored episodes stay."""
        return Call(api.DatasetDeletion.model_validate_json, "DELETE", _path(name), slow=True)


def _path(name: str) -> str:
    if not name[:1].isalnum() or "/" in name:  # it would reach another route
        raise InvalidInput("invalid_request", f"{name[:80]!r} is not the name of a dataset.")
    return f"{_PATH}/{quote(storable(name), safe='@')}"


def _form(file: FilePath, fields: api.FileChoice) -> dict[str, Any]:
    try:
        path = expanded(file)
        if path.stat().st_size > api.LARGEST_FILE:
            raise TooLarge("file_too_large", f"The file is over {api.LARGEST_FILE:,} bytes, which no server takes.")
        return {"data": fields.model_dump(exclude_none=True), "files": {"file": ("upload", path.read_bytes())}}
    except OSError as error:
        raise InvalidInput("unreadable_file", f"{error.strerror}.") from None
