"""Reads a file as a table. Its content gives its format, since names are often wrong."""

import csv
import json
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path
from typing import IO, Any

from opsgym.datasets.cells import folded
from opsgym.datasets.json_records import flattened, json_array, json_lines
from opsgym.datasets.tables import HEAD_ROWS, Header, Rows, Table, find_header, unreadable
from opsgym.errors import InvalidInput, TooLarge
from opsgym.text_files import open_text

_DELIMITERS = ",;\t|"
_JSON_START = re.compile(r'(?:\s*(?:#|//|```).*\n)*\s*(\[\s*)?\{\s*["}]')  # a comment is then refused as JSON
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_ARCHIVES = (b"\x1f\x8b", b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
_EXPANSION = 8  # how many times the size limit a compressed file may unpack to. A sheet's XML is mostly tags
_EXCEL_ROWS = 1 << 20


def read_table(path: Path, wanted: Sequence[str], sheet: str | None, max_bytes: int) -> Table:
    """`wanted` names the columns that will be used. The cells of other columns may be left empty."""
    with path.open("rb") as file:
        start = file.read(8)
    if start.startswith(b"PK\x03\x04"):
        return _excel(path, wanted, sheet, max_bytes)
    if start.startswith(_OLD_EXCEL):
        raise unreadable("This is an .xls file, or an Excel file with a password. Save it as .xlsx with no password.")
    if start.startswith(_ARCHIVES):
        raise unreadable("This file is compressed. Unpack it first.")
    if sheet is not None:
        raise InvalidInput("invalid_request", "Only an Excel file has sheets. Leave out `sheet`.")
    if start.startswith(b"PAR1"):
        return _parquet(path, wanted, max_bytes)
    text = open_text(path.read_bytes())
    if found := _JSON_START.match(text.read(1000)):
        return json_array(text) if found[1] else json_lines(text)
    return _delimited(text, wanted)


def _check_unpacked(size: int, max_bytes: int) -> None:
    if size > (most := _EXPANSION * max_bytes):
        detail = f"The file unpacks to {size:,} bytes; the limit is {most:,} ({_EXPANSION} times max_dataset_bytes)."
        raise TooLarge("file_too_large", detail)


def _delimited(text: IO[str], wanted: Sequence[str]) -> Table:
    def rows(delimiter: str, after: int = 0) -> Rows:
        """Only the rows after the header must be well formed."""
        text.seek(0)
        reader = csv.reader(islice(text, after, None), delimiter=delimiter, skipinitialspace=True, strict=bool(after))
        line = after + 1
        try:
            for cells in reader:
                yield line, cells
                line = after + reader.line_num + 1
        except csv.Error:
            detail = f"The row at line {line:,} has a quote that is not closed, or text after a closing quote."
            raise unreadable(f'{detail} Put the whole cell in quotes, and write each quote in it as "".') from None

    def checked(header: Header, delimiter: str) -> Rows:
        last_line = header.place + sum(cell.count("\n") for cell in dict(heads[delimiter])[header.place])
        named = max(index for index, name in enumerate(header.columns) if name) + 1
        for line, cells in rows(delimiter, last_line):
            if len(cells) > len(header.columns) and any(map(str.strip, cells[named:])):
                detail = f"Line {line:,} has {len(cells):,} cells, and the header has {len(header.columns):,}."
                raise unreadable(f"{detail} Put quotes round any text that holds {delimiter!r}.")
            yield line, cells

    csv.field_size_limit(1 << 30)  # the length of a cell is checked later, with a message that names it
    heads = {each: list(islice(rows(each), HEAD_ROWS)) for each in _DELIMITERS}
    headers = {each: find_header(head, wanted) for each, head in heads.items()}
    delimiter = max(headers, key=lambda each: headers[each][:2])
    header = headers[delimiter]
    return Table("tsv" if delimiter == "\t" else "csv", header.columns, checked(header, delimiter), "line")


def _excel(path: Path, wanted: Sequence[str], name: str | None, max_bytes: int) -> Table:
    import openpyxl
    from openpyxl.utils.escape import unescape

    def rows(sheet: Any, after: int = 0) -> Rows:
        sheet.reset_dimensions()  # some programs write a wrong size, which would cut rows off
        found = sheet.iter_rows(min_row=after + 1, values_only=True)
        for place, cells in takewhile(lambda row: row[0] <= _EXCEL_ROWS, enumerate(found, after + 1)):
            yield place, [unescape(cell) if isinstance(cell, str) else cell for cell in cells]

    with zipfile.ZipFile(path) as archive:
        if "[Content_Types].xml" not in archive.namelist():
            raise unreadable("This is a zip archive or an OpenDocument file. Unpack it, or save it as .xlsx or CSV.")
        _check_unpacked(sum(each.file_size for each in archive.infolist()), max_bytes)
    book = openpyxl.load_workbook(path.open("rb"), read_only=True, data_only=True, keep_links=False)
    titles = [each.title for each in book.worksheets]
    if name is None:
        sheets = [each for each in book.worksheets if each.sheet_state == "visible"]
    elif not (sheets := [each for each in book.worksheets if folded(each.title) == folded(name)]):
        raise InvalidInput.unknown("sheet", name, titles)
    headers = {each.title: find_header(islice(rows(each), HEAD_ROWS), wanted) for each in sheets}
    complete = [title for title, header in headers.items() if wanted and header.wanted == len({*map(folded, wanted)})]
    if len(complete) > 1:
        detail = f"Several sheets have these columns: {', '.join(map(repr, complete))}. Choose one with --sheet."
        raise InvalidInput("ambiguous_sheet", detail, complete)
    title = max(headers, key=lambda each: headers[each][:2])
    return Table("xlsx", headers[title].columns, rows(book[title], headers[title].place), "row", titles, title)


def _parquet(path: Path, wanted: Sequence[str], max_bytes: int) -> Table:
    from pyarrow import parquet, types

    def names(field: Any) -> list[str]:
        inner = field.flatten() if types.is_struct(field.type) else ()
        return [field.name, *(name for each in inner for name in names(each))]

    def rows() -> Iterator[list[Any]]:
        for batch in file.iter_batches(256, columns=used, use_threads=False):
            for record in batch.to_pylist():
                named = {name: each.get(record.get(name)) for name, each in classes.items()}
                yield list(map((flattened(record) | named).get, columns))

    file = parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20)
    _check_unpacked(sum(file.metadata.row_group(i).total_byte_size for i in range(file.num_row_groups)), max_bytes)
    fields = {field.name: names(field) for field in file.schema_arrow}
    columns, classes = [name for each in file.schema_arrow for name in names(each)], _class_names(file.schema_arrow)
    used = [name for name, inner in fields.items() if not wanted or {*map(folded, inner)} & {*map(folded, wanted)}]
    return Table("parquet", columns, enumerate(rows(), 1))


def _class_names(schema: Any) -> dict[str, dict[int, str]]:
    """Hugging Face's `datasets` saves a label as a number, and the labels' names in the file's metadata."""
    with suppress(LookupError, TypeError, ValueError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {name: dict(enumerate(each["names"])) for name, each in features.items() if "names" in each}
    return {}
