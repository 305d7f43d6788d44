"""A scripted model endpoint. It offers each API in `model_apis.py`, streamed or not."""

import json
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.model_apis import APIS, Refused, check_chat

KEY = "sk-test-0123456789"
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


def completion(content=None, calls=None, finish_reason="stop", usage=USAGE, **fields):
    message = {"role": "assistant", "content": content, "tool_calls": calls, **fields}
    return 200, {"choices": [{"message": message, "finish_reason": finish_reason}], "usage": usage}


def call(name, arguments, id="call_1"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def as_call(action, id="call_1"):
    return call(action["tool"], json.dumps(action["parameters"]), id)


def competent(request):
    """Solves order_tracking from the conversation alone, in the manner that the request asks for."""
    said = "\n".join(each["content"] for each in request["messages"] if each["role"] in ("user", "tool"))
    action = {"tool": "get_tracking", "parameters": {"order_id": re.search(r"ORD-\d+", said)[0]}}
    if found := re.search(r'\{"order_id".*"status".*\}', said):
        order = json.loads(found[0])
        action["tool"] = "update_crm"
        facts = {"status": order["status"], "delivery_date": order["estimated_delivery"], "refund_amount": 0}
        action["parameters"] |= facts
    return completion(calls=[as_call(action)]) if "tools" in request else completion(json.dumps(action))


def in_turn(*replies):
    """A script that gives these replies one by one, and then plays well."""
    remaining = list(replies)
    return lambda request: remaining.pop(0) if remaining else competent(request)


def reasoning(script, field="reasoning_content", value="Look it up."):
    """Adds reasoning to a script's replies, and refuses a history in which a tool call has lost it."""

    def reply(request):
        if any(each.get("tool_calls") and each.get(field) != value for each in request["messages"]):
            return 400, {"error": {"message": f"{field} must be passed back"}}
        status, body = script(request)
        body["choices"][0]["message"][field] = value
        return status, body

    return reply


class _Handler(BaseHTTPRequestHandler):
    """A script returns a status, a body and optionally headers. A body that is an iterator is sent as a stream."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request | {"authorization": self.headers["Authorization"]})
        self.server.last_path, self.server.last_headers = self.path, self.headers
        api = APIS[self.path.partition("?")[0].rpartition("/")[2]]
        try:
            check_chat(chat := api.to_chat(request, self.headers))
            status, body, *headers = self.server.script(chat)
        except Refused as refusal:
            status, body, headers = 400, {"error": {"type": "invalid_request_error", "message": str(refusal)}}, []
        if status is None:  # the connection is dropped
            return
        if status == 200 and isinstance(body, dict) and body.get("choices"):
            body = api.reply(body, request)
            body = api.events(body, request) if request.get("stream") and self.server.streams else body
        with suppress(ConnectionError):  # a killed worker no longer listens
            self._send(status, body, dict(*headers))

    def _send(self, status, body, headers):
        is_stream = isinstance(body, Iterator)
        self.send_response(status)
        for name, value in (
            {"Content-Type": "text/event-stream" if is_stream else "application/json"} | headers
        ).items():
            self.send_header(name, value)
        self.end_headers()
        if not is_stream:
            self.wfile.write(json.dumps(body).encode())
            return
        for event in body:
            name = f"event: {event['type']}\r\n" if isinstance(event, dict) and "type" in event else ""
            self.wfile.write(
                f"{name}data: {event if event == '[DONE]' else json.dumps(event)}\r\n\r\n: alive\n\n".encode()
            )

    def log_message(self, *args):
        pass


class ScriptedModel(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}/v1"
        self.reset()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self):
        self.script, self.requests, self.streams = competent, [], True

    def setting(self):
        """The value of OPSGYM_MODELS that names this server."""
        base = {"base_url": self.url, "model": "scripted", "max_retries": 2}
        return json.dumps(
            {
                "with-tools": base | {"api_key_env": "SCRIPTED_KEY"},
                "with-json": base | {"actions": "json", "temperature": 0},
                "without-key": base | {"api_key_env": "UNSET_KEY"},
                "priced": base | {"input_price": 2, "output_price": 10},
                "patient": base | {"max_retries": 30},
                "three-at-once": base | {"max_concurrency": 3},
            }
        )


class Stall:
    """A script that plays well, but holds back its first answer to an episode's second turn until released."""

    def __init__(self):
        self.reached, self.release = threading.Event(), threading.Event()

    def __call__(self, request):
        if len(request["messages"]) > 2 and not self.reached.is_set():
            self.reached.set()
            self.release.wait(120)
        return competent(request)
