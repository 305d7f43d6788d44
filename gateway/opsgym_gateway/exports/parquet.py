"""Writes episodes as Parquet, with the columns of the CSV export. pyarrow takes about 70 MB, whatever their number."""

import io
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic_core import to_json
from sqlalchemy import BigInteger, Boolean, Double, Integer, Text

from opsgym.types import Json
from opsgym_gateway.exports import spreadsheet
from opsgym_gateway.exports.streaming import Parts
from opsgym_storage.sql.tables import UtcTime, episodes

_GROUP_BYTES = 4 << 20  # of a row group before compression. One is held in memory, and each adds to the footer

_BY_SQL_TYPE = {
    Text: pa.string(),
    Integer: pa.int64(),
    BigInteger: pa.int64(),
    Double: pa.float64(),
    Boolean: pa.bool_(),
    UtcTime: pa.timestamp("us", "UTC"),
}
_BY_NAME = {
    **dict.fromkeys(("tags", "tools", "errors"), pa.list_(pa.string())),
    # This is a list because Hugging Face's `datasets` cannot load a map.
    "breakdown": pa.list_(pa.struct({"term": pa.string(), "value": pa.float64()})),
    "causes": pa.list_(
        pa.struct({"code": pa.string(), "step": pa.int64(), "message": pa.string(), "lost": pa.float64()})
    ),
    "options": pa.string(),  # JSON, since each environment has its own
}
_SCHEMA = pa.schema(
    {
        name: _BY_NAME[name] if name in _BY_NAME else _BY_SQL_TYPE[type(episodes.c[name].type)]
        for name in spreadsheet.COLUMNS
    }
)


class _Sink(io.RawIOBase):
    """Holds what has been written until it is taken."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._chunks.append(bytes(data))
        return len(data)

    def take(self) -> list[bytes]:
        chunks, self._chunks = self._chunks, []
        return chunks


def parts(batches: Iterable[Sequence[Any]]) -> Parts:
    sink, group = _Sink(), _SCHEMA.empty_table()
    with pq.ParquetWriter(sink, _SCHEMA, compression="zstd") as writer:
        for rows in batches:
            if group.nbytes >= _GROUP_BYTES:
                writer.write_table(group)
                group = _SCHEMA.empty_table()
            group = pa.concat_tables([group, pa.Table.from_pylist(list(map(_record, rows)), _SCHEMA)])
            yield sink.take()
        writer.write_table(group)
    yield sink.take()


def _record(row: Any) -> Json:
    breakdown = [{"term": term, "value": value} for term, value in row.breakdown.items()]
    return spreadsheet.fields_of(row) | {"breakdown": breakdown, "options": to_json(row.options)}
