"""Writes a streamed reply to a file, and never lets part of one pass for the whole."""

import io
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import httpx

from opsgym.api.history import END_MARK
from opsgym.errors import InvalidInput, OpsgymError
from opsgym.paths import expanded

Destination = str | os.PathLike[str] | IO[bytes]


@contextmanager
def receiving(to: Destination) -> Iterator[Callable[[bytes], None]]:
    """Gives the function that takes each chunk. Only the end mark proves the end: a proxy can hide a broken stream."""
    whole = False

    def write(chunk: bytes) -> None:
        nonlocal whole
        whole = chunk.endswith(END_MARK)
        file.write(chunk.removesuffix(END_MARK))

    with _opened(to) as file:
        with suppress(httpx.RequestError):
            yield write
        if not whole:
            raise OpsgymError("export_cut_short", "The export was cut short, so it is incomplete. Run it again.")


@contextmanager
def _opened(to: Destination) -> Iterator[IO[bytes]]:
    if isinstance(to, io.TextIOBase):
        raise InvalidInput("unwritable_file", 'An export is bytes. Give a path, or a file that is opened with "wb".')
    if not isinstance(to, str | os.PathLike):
        yield to
        return
    try:
        path = expanded(to)
        with path.open("wb") if path.exists() and not path.is_file() else _replacing(path.resolve()) as file:
            yield file
    except OSError as error:
        raise InvalidInput("unwritable_file", f"{to} cannot be written: {error.strerror}.") from None


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """The file gets its name only once it is whole. A pipe or a device cannot be written in this way."""
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("xb") as file:
            if path.exists():
                shutil.copymode(path, partial)
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
