"""Minimal clients of the OpenEnv socket and of MCP."""

import json

from websockets.sync.client import connect

from tests.support.api import Api, ok


class Socket:
    def __init__(self, url, path="/envs/logistics/ws", **settings):
        self.line = connect(
            str(url).rstrip("/").replace("http", "ws", 1) + path, proxy=None, max_size=None, **settings
        ).__enter__()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.line.close()

    def raw(self, text):
        self.line.send(text)
        return json.loads(self.line.recv(60))

    def send(self, kind, data=None, expect=None, **fields):
        reply = self.raw(json.dumps({"type": kind, "data": data, **fields}))
        assert reply["type"] == (expect or ("state" if kind == "state" else "observation")), reply
        return reply["data"]

    def reset(self, **keys):
        """On seed 0, unless the keys choose a scenario. `seed=None` leaves it to the server."""
        return self.send("reset", keys if keys.keys() & {"resume", "index"} else {"seed": 0} | keys)

    def step(self, action, **fields):
        return self.send("step", action, **fields)

    def state(self):
        return self.send("state")

    def refused(self, kind, data=None):
        error = self.send(kind, data, "error")
        return error["code"], error["reason"]


class Host(Api):
    """An MCP host after its handshake."""

    def __init__(self, url, session=None):
        super().__init__(url)
        self.headers["Mcp-Session-Id"] = session or self.rpc("initialize").headers["Mcp-Session-Id"]

    def rpc(self, method, **params):
        return self.post("/envs/logistics/mcp", json={"jsonrpc": "2.0", "id": 7, "method": method, "params": params})

    def call(self, tool, parameters=None):
        return ok(self.rpc("tools/call", name=tool, arguments=parameters))["result"]


class StatelessHost(Host):
    """An MCP host of revision 2026-07-28. A header that is given as None is left out."""

    def __init__(self, url):
        Api.__init__(self, url)

    def rpc(self, method, headers=None, **params):
        meta = {"protocolVersion": "2026-07-28", "clientCapabilities": {}}
        params.setdefault("_meta", {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()})
        usual = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": method, "Mcp-Name": params.get("name")}
        headers = {name: value for name, value in (usual | (headers or {})).items() if value is not None}
        body = {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}
        return self.post("/envs/logistics/mcp", json=body, headers=headers)
