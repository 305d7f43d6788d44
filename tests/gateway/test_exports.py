import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

import opsgym
from opsgym.settings import Settings
from opsgym_gateway.spreadsheet import _cell
from opsgym_storage.database import Database
from tests.storage.history.records import Store, record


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


def test_a_fault_midway_is_an_error_and_leaves_the_old_file(serve, tmp_path):
    url, store = serve().url, Store(Database(Settings(data_dir=tmp_path)))
    ids = store.add(*(record(hours=-hours, project="default", state={"pad": "x" * 9000}) for hours in range(120)))
    (folder := tmp_path / "out").mkdir()
    with opsgym.Client(url) as client:
        client.export(folder / "all.jsonl")
        store.sql(f"UPDATE episodes SET steps = '[1]' WHERE id = '{ids[-1]}' RETURNING id")
        with pytest.raises(opsgym.OpsgymError, match="cut short"):
            client.export(folder / "all.jsonl")
        with pytest.raises(opsgym.InvalidInput, match="No such file"):
            client.export(folder / "missing" / "all.jsonl")
    [kept] = folder.iterdir()
    assert [json.loads(line)["id"] for line in kept.read_text().splitlines()] == ids
    with pytest.raises(httpx.RemoteProtocolError):
        httpx.get(f"{url}/v1/export", trust_env=False)


def test_a_cut_that_a_proxy_passes_on_as_a_clean_end_is_still_an_error():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b'HTTP/1.0 200 OK\r\n\r\n{"id": "a"}\n')

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        with pytest.raises(opsgym.OpsgymError, match="cut short"):
            opsgym.Client(f"http://127.0.0.1:{proxy.server_port}").export(file := io.BytesIO())
        proxy.shutdown()
    assert file.getvalue() == b'{"id": "a"}\n'  # and no retry wrote it twice
