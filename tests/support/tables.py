"""Writes a table, which is a header and then rows, in each format of a dataset."""

import csv
import io
import json


def delimited(table, delimiter=",", encoding="utf-8", **dialect):
    csv.writer(text := io.StringIO(), delimiter=delimiter, **dialect).writerows(table)
    return text.getvalue().encode(encoding)


def records(table):
    return [dict(zip(table[0], row, strict=True)) for row in table[1:]]


def json_lines(items):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in items).encode()


def excel(**sheets):
    import openpyxl

    book, file = openpyxl.Workbook(write_only=True), io.BytesIO()
    for title, table in sheets.items():
        sheet = book.create_sheet(title)
        for row in table:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def parquet(items, metadata=None):
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(items, metadata=metadata), file := io.BytesIO())
    return file.getvalue()


WRITERS = {
    "csv": delimited,
    "tsv": lambda table: delimited(table, "\t"),
    "jsonl": lambda table: json_lines(records(table)),
    "json": lambda table: json.dumps(records(table), ensure_ascii=False).encode(),
    "parquet": lambda table: parquet(records(table)),
    "xlsx": lambda table: excel(Tickets=table),
}
