"""A scripted OpenAI-compatible endpoint that is as strict about the history as a real one."""

import json
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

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


def _fault_in(messages):
    unanswered = []
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in unanswered:
                return "a tool message answers no call"
            unanswered.remove(message["tool_call_id"])
        elif unanswered:
            return "a call has no answer"
        elif not (message.get("content") or message.get("tool_calls")):
            return "an empty message"
        for each in message.get("tool_calls", ()):
            if not each["id"] or each["id"] in unanswered:
                return "a missing or repeated call id"
            unanswered.append(each["id"])
            try:
                json.loads(each["function"]["arguments"]).keys()
            except (ValueError, TypeError, AttributeError):
                return "arguments that are not the text of a JSON object"
    return "a call has no answer" if unanswered else None


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request | {"authorization": self.headers["Authorization"]})
        self.server.last_path = self.path
        fault = _fault_in(request["messages"])
        status, body, *headers = (400, {"error": {"message": fault}}) if fault else self.server.script(request)
        if status is None:  # the connection is dropped
            return
        with suppress(ConnectionError):  # a killed worker no longer listens
            self.send_response(status)
            for name, value in dict(*headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    def log_message(self, *args):
        pass


class ScriptedModel(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.reset()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self):
        self.script, self.requests = competent, []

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
