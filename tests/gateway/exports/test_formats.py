import io
import json
import re
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest

import opsgym
from opsgym.settings import Settings
from opsgym_gateway.exports.spreadsheet import _cell
from opsgym_storage.sql.database import Database
from tests.storage.records import Store, record, step
from tests.support.api import Api


def export_error(client, destination, **filters):
    with pytest.raises(opsgym.OpsgymError) as raised:
        client.export(destination, **filters)
    return raised.value.code


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        *((text, f"'{text}") for text in ("=1", "+1", "-1", "@A1", "  =1", "\uff1d1", " a")),
        ("\t=1", "'\t'=1"),
        ("a;=1\n@b", "a;'=1\n'@b"),
        ("gpt-4=x", "gpt-4=x"),
        (-0.5, -0.5),
        (2**53 - 1, "'9007199254740991"),
    ],
)
def test_no_text_runs_as_a_formula_and_no_number_loses_a_digit(value, cell):
    assert _cell(value) == cell


def test_an_error_midway_raises_and_leaves_the_old_file(serve, tmp_path):
    url, store = serve().url, Store(Database(Settings(data_dir=tmp_path)))
    ids = store.add(*(record(hours=-hours, project="default", state={"pad": "x" * 9000}) for hours in range(120)))
    (folder := tmp_path / "out").mkdir()
    with opsgym.Client(url) as client:
        client.export(folder / "all.jsonl")
        store.sql(f"UPDATE episodes SET steps = '[1]' WHERE id = '{ids[-1]}' RETURNING id")
        assert export_error(client, folder / "all.jsonl") == "export_cut_short"
        assert export_error(client, folder / "missing" / "all.jsonl") == "unwritable_file"
    [kept] = folder.iterdir()
    assert [json.loads(line)["id"] for line in kept.read_text().splitlines()] == ids
    with pytest.raises(httpx.RemoteProtocolError):
        httpx.get(f"{url}/v1/export", trust_env=False)


@pytest.mark.parametrize(
    ("name", "format"),
    [
        *((name, None) for name in ("x.XLSX", "x.json", "x.tsv", "x.jsonl.gz")),
        *(("x.csv", format) for format in ("jsonl", "sft")),
        *(("x.jsonl", format) for format in ("csv", "parquet")),
        ("x.parquet", "atif"),
    ],
)
def test_a_file_named_for_another_format_is_refused_and_not_written(local, tmp_path, name, format):
    with opsgym.Client(local.url) as client:
        code = export_error(client, tmp_path / name, format=format)
    assert code == ("wrong_file_type" if format else "unknown_file_type")
    assert not list(tmp_path.iterdir())


def test_a_file_whose_name_says_no_format_takes_any(local, tmp_path):
    with opsgym.Client(local.url) as client:
        for name in ("rows", "rows.2026-03-01", "rows.txt"):
            client.export(tmp_path / name, format="csv", agent="nobody")
            assert (tmp_path / name).read_text("utf-8-sig").startswith("id,env,")


def test_many_exports_of_a_large_episode_need_little_more_memory_than_one(serve, tmp_path):
    server, store = serve(), Store(Database(Settings(data_dir=tmp_path)))
    store.add(record(project="default", steps=[step(observation={"pad": "x" * 10**6})] * 20))

    def peak_after(exports):
        with ExitStack() as stack, Api(server.url) as api:
            replies = [stack.enter_context(api.stream("GET", "/v1/export")) for _ in range(exports)]
            assert all(sum(map(len, each.iter_bytes())) > 20 * 10**6 for each in replies)
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.child.pid}/status").read_text())[1]) * 1024

    one = peak_after(1)
    assert peak_after(8) - one < 100 * 10**6


def test_a_truncated_stream_is_an_error_even_if_a_proxy_ends_it_cleanly():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b'HTTP/1.0 200 OK\r\n\r\n{"id": "a"}\n')

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        code = export_error(opsgym.Client(f"http://127.0.0.1:{proxy.server_port}"), file := io.BytesIO())
        proxy.shutdown()
    assert code == "export_cut_short"
    assert file.getvalue() == b'{"id": "a"}\n'  # and no retry wrote it twice
