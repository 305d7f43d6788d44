"""Receives a dataset's file within the limits, and has another process read it."""

import asyncio
import logging
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, TypeVar, get_origin

from fastapi import Request
from pydantic_core import from_json
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from opsgym.api.datasets import FileChoice
from opsgym.errors import BY_STATUS, InvalidInput, TooLarge, Unavailable
from opsgym.settings import Settings
from opsgym.text_files import open_text
from opsgym.types import Json
from opsgym.validation import clean, parse
from opsgym_gateway.context import context_of
from opsgym_gateway.http.parsing import TooSlow

logger = logging.getLogger(__name__)

FormT = TypeVar("FormT", bound=FileChoice)
ResultT = TypeVar("ResultT")

_READING_SECONDS = 120
# By default these libraries reserve much memory that they never use, which would count against the reader's limit.
_READER_VARIABLES = {"OPENBLAS_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system", "MALLOC_ARENA_MAX": "1"}

# A gateway reads one file at a time. Each project has at most one in the thread's queue, so projects take turns.
_THREAD = ThreadPoolExecutor(1, "uploads")
_TURNS = defaultdict[str, asyncio.Lock](asyncio.Lock)


async def read_upload(
    request: Request, project: str, model: type[FormT], use: Callable[[FormT, Iterator[bytes]], ResultT]
) -> ResultT:
    """Calls `use` on a thread, with the form's fields and the lines that `opsgym.datasets.reader` printed."""
    settings = context_of(request).settings
    form = await _receive(request, settings)
    try:
        if not isinstance(file := form.get("file"), UploadFile) or len(form.getlist("file")) > 1:
            raise InvalidInput("invalid_request", "The form needs one file, in the field `file`.")
        if (file.size or 0) > settings.max_dataset_bytes:
            raise _too_large(settings)
        fields = await asyncio.to_thread(_fields, form, model, settings)
        async with _TURNS[project]:
            return await asyncio.get_running_loop().run_in_executor(_THREAD, _read, file.file, fields, settings, use)
    finally:
        await form.close()


def _too_large(settings: Settings) -> TooLarge:
    return TooLarge("file_too_large", f"The file is over {settings.max_dataset_bytes:,} bytes (max_dataset_bytes).")


async def _receive(request: Request, settings: Settings) -> FormData:
    limit = settings.max_dataset_bytes + settings.max_body_bytes  # the second is for the other fields

    async def chunks() -> AsyncGenerator[bytes, None]:
        stream, size = request.stream(), 0
        while chunk := await asyncio.wait_for(anext(stream, b""), settings.request_seconds):
            if (size := size + len(chunk)) > limit:
                raise _too_large(settings)
            yield chunk

    if float(request.headers.get("content-length", 0)) > limit:
        raise _too_large(settings)
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise InvalidInput("invalid_request", "Send the file and its fields as multipart/form-data, as `curl -F` does.")
    try:
        return await MultiPartParser(request.headers, chunks(), max_files=2, max_fields=100).parse()
    except TimeoutError:
        detail = f"The upload stalled for {settings.request_seconds:g} s (request_seconds)."
        raise TooSlow("body_too_slow", detail) from None
    except (MultiPartException, ValueError) as fault:
        raise InvalidInput("invalid_request", f"That is not a valid form: {str(fault)[:200]}") from None


def _fields(form: FormData, model: type[FormT], settings: Settings) -> FormT:
    """A blank field counts as absent, because browsers send those. A field, such as the policy, may come as a file."""
    given: Json = {}
    for name in form.keys() - {"file"}:
        texts = [text for each in form.getlist(name) if (text := _text(each, settings).strip())]
        is_list = name in model.model_fields and get_origin(model.model_fields[name].annotation) is list
        if texts:
            given[name] = texts if is_list or len(texts) > 1 else texts[0]
    return parse(model, clean(given, max_text=settings.max_text_length), "request")


def _text(field: str | UploadFile, settings: Settings) -> str:
    if isinstance(field, str):
        return field
    if (field.size or 0) > settings.max_body_bytes:
        raise TooLarge("body_too_large", f"A field is over {settings.max_body_bytes:,} bytes (max_body_bytes).")
    return open_text(field.file.read()).read()


def _read(
    file: IO[bytes], fields: FormT, settings: Settings, use: Callable[[FormT, Iterator[bytes]], ResultT]
) -> ResultT:
    from opsgym.datasets import building, reader  # most gateways never get an upload

    limits = building.Limits(settings.max_dataset_bytes, settings.max_text_length)
    try:
        with TemporaryDirectory() as folder, Path(folder, "lines").open("w+b") as lines:
            job = reader.Job(path=Path(folder, "upload"), request=fields, limits=limits)
            with job.path.open("wb") as copy:
                shutil.copyfileobj(file, copy)
            status = _run(reader.__name__, job.model_dump_json().encode(), lines)
            lines.seek(0)
            if status == reader.REFUSED:
                http_status, *error = from_json(lines.read())
                raise BY_STATUS[http_status](*error)
            if status:
                raise InvalidInput("unreadable_file", "Reading the file failed. The server's log has the cause.")
            return use(fields, map(bytes.rstrip, lines))
    except OSError as error:
        raise Unavailable(
            "upload_unavailable", f"The gateway cannot write a temporary file: {error.strerror}."
        ) from None


def _run(module: str, job: bytes, output: IO[bytes]) -> int:
    command, variables = [sys.executable, "-P", "-m", module], os.environ | _READER_VARIABLES
    try:
        done = subprocess.run(
            command, input=job, stdout=output, stderr=subprocess.PIPE, env=variables, timeout=_READING_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise TooLarge("file_too_large", f"Reading the file took over {_READING_SECONDS} s. Split it.") from None
    if done.stderr or done.returncode < 0:
        logger.warning("The reader of an upload exited with %d: %r", done.returncode, done.stderr[-2000:])
    return done.returncode
