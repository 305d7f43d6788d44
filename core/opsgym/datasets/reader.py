"""The program that a gateway runs to read an uploaded file, so that no file can stall it or use up its memory.

It takes a `Job` on standard input. It prints the preview, or the dataset's content and then its rows, as JSON lines.
If it refuses the file, it prints the error and exits with `REFUSED`.
"""

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel
from pydantic_core import to_json

from opsgym.api.datasets import FileChoice, NewDataset
from opsgym.datasets.building import Limits, build, preview
from opsgym.datasets.formats import read_table
from opsgym.errors import InvalidInput, OpsgymError, TooLarge

REFUSED = 3
_LIBRARIES_BYTES = 90 << 20
_COPIES = 6  # of the largest file. Decoding it takes that many if it has an emoji


class Job(BaseModel):
    path: Path
    request: NewDataset | FileChoice
    limits: Limits


def read(job: Job) -> Iterator[BaseModel]:
    request = job.request
    try:
        wanted = request.columns if isinstance(request, NewDataset) else []
        table = read_table(job.path, wanted, request.sheet, job.limits.max_bytes)
        if not isinstance(request, NewDataset):
            return iter([preview(table)])
        content, rows = build(table, request, job.limits)
    except OpsgymError:
        raise
    except MemoryError:
        detail = f"Reading the file takes over {_memory(job.limits) >> 20} MB, which max_dataset_bytes sets. Split it."
        raise TooLarge("file_too_large", detail) from None
    except Exception as fault:  # the libraries raise errors of many types for a damaged file
        raise InvalidInput("unreadable_file", f"The file cannot be read, and may be damaged: {fault!r:.200}") from None
    return (each for part in ([content], rows) for each in part)


def _memory(limits: Limits) -> int:
    return _LIBRARIES_BYTES + _COPIES * max(limits.max_bytes, 32 << 20)


def main() -> int:
    job = Job.model_validate_json(sys.stdin.buffer.read())
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (_memory(job.limits),) * 2)
    warnings.simplefilter("ignore")  # openpyxl warns of each style and extension that it skips
    try:
        sys.stdout.buffer.writelines(to_json(each) + b"\n" for each in read(job))
    except OpsgymError as error:
        sys.stdout.buffer.write(to_json([error.status, *error.args]))
        return REFUSED
    return 0


if __name__ == "__main__":
    sys.exit(main())
