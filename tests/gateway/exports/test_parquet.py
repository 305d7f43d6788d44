import csv
import io
import json
from itertools import pairwise

import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opsgym
from opsgym.api.episodes import Usage
from opsgym.api.history import END_MARK, ExportQuery
from opsgym.client.downloads import receiving
from opsgym.settings import Settings
from opsgym_gateway.exports import formats, parquet
from opsgym_storage.sql import schema
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.filters import Selection
from tests.storage.records import NOON, Store, record


@pytest.fixture
def store(tmp_path):
    schema.migrate(database := Database(Settings(data_dir=tmp_path)))
    yield Store(database)
    database.engine.dispose()


def parts_of(store, **query):
    query = ExportQuery(**query)
    return [b"".join(part) for part in formats.export(store.history, Selection("p", query), query, lambda: None)]


def test_parquet_has_the_columns_of_csv_with_their_types_and_every_figure_of_usage(store):
    usage = dict(zip(Usage.model_fields, [9, 8, 3, 2, 1, 0.5, "user", 1, 0.25], strict=True))
    cause = {"code": "late", "step": None, "message": "=Trop tard ✓", "lost": 0.5}
    played = {"seed": 2**53 - 1, "agent": "=a", "tags": ["x"], "options": {"role": 1}, "causes": [cause]}
    store.add(record(0.5, **played, usage=usage), record(None, hours=-1))
    graded, errored = pq.read_table(
        io.BytesIO(b"".join(parts_of(store, format="parquet", with_errored=True)))
    ).to_pylist()
    expected = played | usage | {"success": False, "ended_at": NOON, "breakdown": [{"term": "part", "value": 0.5}]}
    assert {name: graded[name] for name in expected} == expected | {"options": graded["options"]}
    assert json.loads(graded["options"]) == played["options"]
    assert (errored["score"], errored["success"], errored["cached_tokens"]) == (None, None, None)

    [row] = csv.DictReader(io.StringIO(b"".join(parts_of(store, format="csv")).decode("utf-8-sig")))
    assert list(row) == list(graded) and [row[name] for name in usage] == list(map(str, usage.values()))


def test_row_groups_are_sent_as_they_fill(store, monkeypatch):
    monkeypatch.setattr(formats, "_ROWS_PER_QUERY", 2)
    monkeypatch.setattr(parquet, "_GROUP_BYTES", 1)
    ids = store.add(*(record(hours=-hours) for hours in range(7)))
    parts = parts_of(store, format="parquet")
    file = pq.ParquetFile(io.BytesIO(b"".join(parts)))
    assert (file.num_row_groups, file.read()["id"].to_pylist()) == (4, ids) and all(parts)


def test_the_client_writes_a_parquet_file_also_of_no_episodes(api, tmp_path):
    evaluation = api.finished(api.submit("reference", tasks=["order_tracking"], episodes=2))["id"]
    with opsgym.Client(str(api.base_url)) as client:
        for wanted, scores in ((evaluation, [1, 1]), ("none", [])):
            client.export(tmp_path / "rows.parquet", evaluation=wanted)
            assert pq.read_table(tmp_path / "rows.parquet")["score"].to_pylist() == scores


@given(
    st.lists(st.sampled_from([b"\0", b"a"]), max_size=8).map(b"".join), st.sets(st.integers(0, 16)), st.integers(0, 16)
)
def test_a_download_keeps_the_nuls_in_parquet_and_notices_any_cut(data, splits, cut):
    def received(stream):
        edges = sorted({0, len(stream), *splits})
        with receiving(file := io.BytesIO()) as write:
            for start, stop in pairwise(edges):
                write(stream[start:stop])
        return file.getvalue()

    whole = b"PAR1\x15" + data + b"PAR1"
    assert received(whole + END_MARK) == whole
    with pytest.raises(opsgym.OpsgymError) as raised:
        received(whole[:cut])
    assert raised.value.code == "export_cut_short"
