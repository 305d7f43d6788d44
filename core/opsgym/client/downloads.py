"""Writes a streamed reply to a file, and raises if the stream is incomplete."""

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

_PARQUET = b"PAR1"  # starts and ends a Parquet file. Its data holds NULs, so the end mark alone proves nothing
_EDGE = len(_PARQUET + END_MARK)


@contextmanager
def receiving(to: Destination) -> Iterator[Callable[[bytes], None]]:
    """Yields a function that writes one chunk. The end mark is required, since a proxy can hide a broken stream."""
    head = tail = b""

    def write(chunk: bytes) -> None:
        nonlocal head, tail
        held = END_MARK if tail.endswith(END_MARK) else b""  # more has followed it, so it was data
        file.write((held + chunk).removesuffix(END_MARK))
        head, tail = (head + chunk[:_EDGE])[:_EDGE], (tail + chunk[-_EDGE:])[-_EDGE:]

    with _opened(to) as file:
        with suppress(httpx.RequestError):
            yield write
        if not tail.endswith(_PARQUET + END_MARK if head.startswith(_PARQUET) else END_MARK):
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
    """Write to a temporary file, and rename it once complete. This cannot be used for a pipe or a device."""
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("xb") as file:
            if path.exists():
                shutil.copymode(path, partial)
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
