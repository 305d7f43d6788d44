"""Files as people save them give the clean file's dataset, or an error that names the cause."""

import gzip
import io
import json
import zipfile
from datetime import date

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from opsgym.api.datasets import FileChoice, NewDataset
from opsgym.datasets import building, reader
from opsgym.errors import InvalidInput
from opsgym.validation import parse
from tests.support.tables import WRITERS, delimited, excel, json_lines, parquet, records

HEADER = ("message", "team", "level")
ROWS = [
    ("Où est ma carte? It\u2019s late, very late", "Delivery", 1),
    ('He said "refund me"; now', "Billing", 2),
    ("Line one\nline two", "Billing", 1),
    ("Charged £12.50 twice", "Billing", 3),
]
TABLE = [HEADER, *ROWS]
CSV = delimited(TABLE)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "upload"

    def read(data, request=None, max_bytes=1 << 20, **fields):
        path.write_bytes(data)
        request = request or NewDataset(**{"name": "n", "text": "message", "label": ["team", "level"]} | fields)
        content, *rows = reader.read(reader.Job(path=path, request=request, limits=building.Limits(max_bytes, 1000)))
        return content, rows

    return read


def changed(row, column, value):
    table = list(map(list, TABLE))
    table[row][column] = value
    return table


def test_the_rows_are_the_files(read):
    content, rows = read(CSV, label=["team"], context=["level"])
    found = [
        (row.text, row.labels["team"], int(row.context["level"])) for row in sorted(rows, key=lambda it: it.number)
    ]
    assert found == ROWS
    assert (content.labels, content.notes) == ({"team": {"Billing": 3, "Delivery": 1}}, [])


SAME = {
    **{name: lambda write=write: write(TABLE) for name, write in WRITERS.items()},
    "byte order mark": lambda: delimited(TABLE, encoding="utf-8-sig"),
    "UTF-16": lambda: delimited(TABLE, "\t", "utf-16"),
    "Windows semicolons": lambda: b"sep=;\r\n" + delimited(TABLE, ";", "cp1252"),
    "old Mac lines": lambda: CSV.replace(b"\r\n", b"\n").replace(b"\n", b"\r"),
    "titles": lambda: delimited([["Tickets, by team"], ["Exported\ntoday", "by hand"], [], *TABLE]),
    "blank rows and columns": lambda: delimited([["", *row, ""] for row in (*TABLE[:2], ("", " ", ""), *TABLE[2:])]),
    "loose header": lambda: delimited([(" Message ", "TEAM\xa0", "level"), *ROWS]),
    "repeated header": lambda: delimited([*TABLE[:3], HEADER, *TABLE[3:]]),
    "case and spaces": lambda: delimited(changed(2, 1, " billing\u200b ")),
    "full stop": lambda: delimited(changed(2, 1, "Billing.")),
    "no-break spaces": lambda: CSV.replace(b"very late", "very\xa0late".encode()),
    "decimals": lambda: delimited(changed(1, 2, "1.0")),
    "exponent": lambda: delimited(changed(1, 2, "1.00E+00")),
    "floats": lambda: parquet([each | {"level": float(each["level"])} for each in records(TABLE)]),
    "lists of one": lambda: json_lines(each | {"team": [each["team"]]} for each in records(TABLE)),
    "a cover sheet": lambda: excel(Notes=[("About", "this")] * 9, Tickets=[["Report"], [], *TABLE]),
    "Excel's carriage return": lambda: excel(Tickets=changed(3, 0, "Line one_x000D_\nline two")),
    "Hugging Face's class numbers": lambda: parquet(
        [each | {"team": int(each["team"] == "Billing")} for each in records(TABLE)],
        {"huggingface": json.dumps({"info": {"features": {"team": {"names": ["Delivery", "Billing"]}}}})},
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_another_way_to_save_the_rows_gives_the_same_dataset(read, name):
    (clean, clean_rows), (content, rows) = read(CSV), read(SAME[name]())
    assert (content.version, content.labels, rows) == (clean.version, clean.labels, clean_rows)


def test_any_other_content_is_another_version(read):
    others = [delimited(changed(1, 0, "Other")), delimited(changed(2, 1, "Delivery")), delimited(TABLE[:-1])]
    fields = [{}, {"policy": "Be fair."}, {"holdout": 0.5}, {"label": ["team"]}]
    found = [*map(read, others), *(read(CSV, **each) for each in fields)]
    assert len({content.version for content, _ in found}) == len(found)


@pytest.mark.parametrize("write", [json_lines, parquet])
def test_nested_fields_are_named_with_dots_and_a_label_cannot_be_inside_the_text(read, write):
    data = write([{"ticket": {"body": text, "team": team}, "tags": ["a", "é"]} for text, team, _ in ROWS])
    _, rows = read(data, text="ticket.body", label=["ticket.team"], context=["tags"])
    assert {(row.text, row.context["tags"]) for row in rows} == {(text, '["a", "é"]') for text, *_ in ROWS}
    with pytest.raises(InvalidInput, match=r"ticket\.team") as refused:
        read(data, text="ticket", label=["ticket.team"])
    assert refused.value.code == "column_reused"


def test_codes_booleans_and_dates_are_labels(read):
    table = [("message", "code", "urgent", "day"), ("a", "01", True, date(2026, 3, 1)), ("b", "2.5", False, 7)]
    labels = read(excel(Tickets=table), label=list(table[0][1:]))[0].labels
    assert [list(each) for each in labels.values()] == [["01", "2.5"], ["false", "true"], ["2026-03-01", "7"]]


def zipped(size):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("[Content_Types].xml", b" " * size)
    return file.getvalue()


REFUSED = [
    ("unknown_column", "'level'.*'lvl'", lambda: CSV.replace(b"level", b"lvl")),
    ("duplicate_column", "2 and 4.*team", lambda: delimited([(*row, row[1]) for row in TABLE])),
    ("empty_label", "team.*line 6", lambda: delimited(changed(4, 1, " "))),  # an earlier row has two lines
    ("empty_label", "level.*row 3", lambda: excel(Tickets=changed(2, 2, None))),
    ("empty_label", "#N/A.*line 2", lambda: delimited(changed(1, 1, "#N/A"))),
    ("empty_label", "line 3.* 2 more", lambda: b"message,team,level\na,x,1\nb,,1\nc,y,2\nd,#N/A,1\ne\n"),
    ("empty_text", "message.*line 3", lambda: delimited(changed(2, 0, ""))),
    ("ambiguous_spelling", "'01' at line 2.*'1' at line 4|'1' at line 4.*'01'", lambda: delimited(changed(1, 2, "01"))),
    ("nested_label", "team.*line 2", lambda: json_lines(records(changed(2, 1, ["Billing", "Delivery"])))),
    ("one_label", "team", lambda: delimited(changed(1, 1, "billing"))),
    ("text_too_long", "1,001.*line 2", lambda: delimited(changed(1, 0, "x" * 1001))),
    ("too_many_labels", "line 1,001", lambda: delimited([HEADER, *(("a", number, 1) for number in range(1001))])),
    ("unreadable_file", "Line 7 has 4 cells", lambda: CSV + b"Hello, there,Billing,1\r\n"),
    ("unreadable_file", "line 7.*quote", lambda: CSV + b'"Hello,Billing,1\r\nMore,Billing,2\r\n'),
    ("unreadable_file", "Line 5.*JSON", lambda: WRITERS["jsonl"](TABLE) + b'{"message": '),
    ("unreadable_file", "Line 1.*'team'", lambda: b'{"message": "a", "team": "x", "team": "y", "level": 1}'),
    ("unreadable_file", "Line 2.*JSON", lambda: WRITERS["json"](TABLE)[:-1] + b",\n"),
    ("unreadable_file", "Line 1.*JSON", lambda: WRITERS["json"](TABLE) * 2),
    ("unreadable_file", "compressed", lambda: gzip.compress(CSV)),
    ("unreadable_file", "damaged", lambda: WRITERS["parquet"](TABLE)[:-20]),
    ("unreadable_file", "encoding", lambda: CSV.decode().encode("utf-16-le")),
    ("ambiguous_sheet", "'May', 'June'", lambda: excel(May=TABLE, June=TABLE)),
    ("file_too_large", "9,000,000", lambda: zipped(9_000_000)),
    ("file_too_large", "1,048,576", lambda: parquet(records([HEADER, *[("x" * 1000, "a", 1)] * 1100]))),
    ("no_rows", "", lambda: b""),
    ("no_rows", "", lambda: delimited([HEADER])),
]


@pytest.mark.parametrize(("code", "names", "write"), REFUSED)
def test_a_file_that_could_be_misread_is_refused_with_the_cause_and_the_place(read, code, names, write):
    with pytest.raises(InvalidInput, match=names or None) as refused:
        read(write())
    assert refused.value.code == code


def test_a_sheet_is_chosen_by_name_and_previewed(read):
    data = excel(May=TABLE[:3], June=[["Report"], *TABLE])
    assert read(data, sheet="june")[0].version == read(CSV)[0].version
    preview, _ = read(data, FileChoice(sheet="June"))
    assert (preview.sheets, preview.sampled) == (["May", "June"], 4)
    assert [(each.name, each.distinct) for each in preview.columns] == [("message", 4), ("team", 2), ("level", 3)]


def test_the_first_seeds_sample_a_sorted_file_and_duplicates_stay_on_one_side(read):
    table = [HEADER, *((f"Ticket {number % 150}", f"team {number // 100}", number % 2) for number in range(300))]
    table += [("TICKET  7", "team 0", 1)]
    assert len({row.labels["team"] for row in read(delimited(table))[1][:20]}) == 3

    def sides(table):
        content, rows = read(delimited(table), holdout=0.3)
        texts = [" ".join(row.text.lower().split()) for row in rows]
        return set(texts[: content.splits["test"]]), set(texts[content.splits["test"] :])

    (test, train), (earlier_test, _) = sides(table), sides(table[:120])
    assert not test & train and 30 < len(test) < 60 and earlier_test <= test


@settings(max_examples=25)
@given(st.lists(st.text(st.sampled_from('ab ,;|\t\n"é{'), min_size=1), min_size=2, max_size=4), st.sampled_from(",;\t"))
@example(["message,team", 'a;"b'], ";")
def test_any_text_survives_any_delimiter(read, texts, delimiter):
    texts = [f"{text}.".strip() for text in texts]
    _, rows = read(delimited([HEADER, *((text, n, n) for n, text in enumerate(texts))], delimiter))
    assert [row.text for row in sorted(rows, key=lambda row: row.number)] == texts


def test_a_refused_name_is_explained_without_its_pattern():
    with pytest.raises(InvalidInput, match=r"name: .*64.*letter") as refused:
        parse(NewDataset, {"name": "Q3 tickets", "text": "message", "label": ["team"]}, "dataset")
    assert "^" not in refused.value.detail
