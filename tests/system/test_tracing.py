"""Traces, as an OTLP receiver on loopback gets them."""

import json
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from opsgym_services import tracing
from tests.support.api import Api
from tests.support.deployment import Deployment
from tests.support.model import KEY, Stall, in_turn
from tests.support.processes import environment, wait_for

PROMPT = "Answer as Zebulon would."


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *args):
        pass


def _values(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.bodies, self.variables = [], {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self.server_port}"}
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def spans(self, name=""):
        return [
            SimpleNamespace(
                name=span.name,
                trace=span.trace_id,
                id=span.span_id,
                parent=span.parent_span_id,
                values=_values(span.attributes),
                service=_values(resource.resource.attributes)["service.name"],
            )
            for body in self.bodies
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in resource.scope_spans
            for span in scope.spans
            if span.name.startswith(name)
        ]

    def ancestry(self, span):
        """The span's service and name, and then those of each span above it."""
        by_id = {each.id: each for each in self.spans()}
        return [(span.service, span.name), *(self.ancestry(by_id[span.parent]) if span.parent else ())]


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver
        receiver.shutdown()


@pytest.fixture
def evaluate(cli, model, receiver):
    def evaluate(*flags, **variables):
        url = f"{model.url}?token=url-secret"
        flags = [*flags, "--model", "scripted", "--base-url", url, "--api-key-env", "MY_KEY", "--system-prompt", PROMPT]
        task = ["logistics", "--task", "order_tracking", "--episodes", "1", "--json"]
        return json.loads(cli("eval", *task, *flags, MY_KEY=KEY, **receiver.variables, **variables).stdout)

    return evaluate


def test_a_local_trial_is_one_trace_with_usage_and_without_text_or_keys(evaluate, model, receiver):
    model.script = in_turn((500, {"error": f"Could not answer '{PROMPT}' for {KEY}"}))
    evaluation = evaluate("--temperature", "0.5")
    [trial], (failed, *answered) = receiver.spans("invoke_agent"), receiver.spans("chat scripted")

    assert {each.trace for each in receiver.spans()} == {trial.trace}
    assert trial.values["opsgym.evaluation"] == evaluation["id"]
    assert [each.values["gen_ai.tool.name"] for each in receiver.spans("execute_tool")] == [
        "get_tracking",
        "update_crm",
    ]
    assert failed.values["error.type"] == "ProviderUnavailable" and failed.parent == trial.id
    assert [
        (each.values["gen_ai.usage.input_tokens"], each.values["gen_ai.request.temperature"]) for each in answered
    ] == [(100, 0.5)] * 2
    assert [text for text in ("Zebulon", "ORD-", KEY, "url-secret") if text.encode() in b"".join(receiver.bodies)] == []


@pytest.mark.slow
def test_a_programs_steps_are_in_its_trials_trace(cli, receiver, tmp_path):
    (tmp_path / "mine.py").write_text("async def run(env):\n    env.call('get_tracking', {'order_id': 'ORD-1'})\n")
    cli(
        "eval",
        "logistics",
        "--task",
        "order_tracking",
        "--episodes",
        "2",
        "--agent",
        "mine.py:run",
        **receiver.variables,
    )
    trials, stored = receiver.spans("invoke_agent"), json.loads(cli("episodes", "list", "--json").stdout)["items"]
    assert sorted(each.trace for each in receiver.spans("execute_tool")) == sorted({each.trace for each in trials})
    assert {each.values["gen_ai.conversation.id"] for each in trials} == {each["id"] for each in stored}


@pytest.mark.slow
def test_messages_are_recorded_on_request(evaluate, receiver):
    evaluate(OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="true", OTEL_SERVICE_NAME="mine")
    last = receiver.spans("chat")[-1]
    sent, [reply] = (json.loads(last.values[f"gen_ai.{each}.messages"]) for each in ("input", "output"))
    assert [each["parts"][0]["type"] for each in sent] == ["text", "text", "tool_call", "tool_call_response"]
    assert PROMPT in sent[0]["parts"][0]["content"] and reply["parts"][0]["name"] == "update_crm"
    assert last.service == "mine" and KEY.encode() not in b"".join(receiver.bodies)


@pytest.mark.parametrize(
    "variables",
    [
        {"SDK_DISABLED": "TRUE"},
        {"TRACES_EXPORTER": "none"},
        {"EXPORTER_OTLP_PROTOCOL": "grpc"},
        {"EXPORTER_OTLP_ENDPOINT": ""},
    ],
)
def test_these_variables_leave_tracing_off(variables, receiver, monkeypatch):
    monkeypatch.setattr(tracing, "tracer", None)
    monkeypatch.setattr("os.environ", receiver.variables | {f"OTEL_{name}": each for name, each in variables.items()})
    tracing.start("test")
    assert tracing.tracer is None


@pytest.mark.slow
def test_without_the_variables_an_evaluation_imports_no_tracer(tmp_path):
    command = [sys.executable, "-v", "-c", "from opsgym_cli.main import main; main()"]
    command += ["eval", "logistics", "--episodes", "1"]
    done = subprocess.run(
        command, env=environment({"OPSGYM_DATA_DIR": tmp_path}), cwd=tmp_path, capture_output=True, check=True
    )
    imported = set(re.findall(r"^import '(.+?)'", done.stderr.decode(), re.MULTILINE))
    assert "opsgym_services.tracing" in imported
    assert imported.isdisjoint({"opentelemetry.sdk.trace", "opentelemetry.exporter", "pyarrow"})


def test_a_service_finds_its_tools_without_the_sdk():
    hidden = "import sys; sys.modules['opentelemetry.sdk'] = None"
    code = f"{hidden}; from opsgym import registry; print(*registry.service_tools('crm'))"
    assert "update_crm" in subprocess.check_output([sys.executable, "-c", code], text=True).split()


@pytest.mark.slow
def test_each_deployed_trial_is_one_trace_across_batches_and_workers(model, receiver):
    settings = {
        "SCRIPTED_KEY": KEY,
        "OPSGYM_DRAIN_SECONDS": 0,
        "OPSGYM_LEASE_SECONDS": 3,
        "OTEL_BSP_SCHEDULE_DELAY": 100,
    }
    with Deployment({"OPSGYM_MODELS": model.setting(), **receiver.variables}, settings) as stack, Api(stack.url) as api:
        evaluation = api.finished(api.submit("reference", tasks=["order_tracking"], episodes=16))["id"]
        episodes = {each["id"] for each in api.episodes(evaluation=evaluation)}
        wait_for(
            lambda: len(receiver.spans("invoke_agent")) == 16 and len(receiver.spans("execute_tool")) == 32, "spans"
        )
        wait_for(lambda: len(receiver.spans("POST")) == 32, "the gateway's spans")
        trials = receiver.spans("invoke_agent")
        assert {each.values["gen_ai.conversation.id"] for each in trials} == episodes
        for trial in trials:
            calls = [each for each in receiver.spans("execute_tool") if each.trace == trial.trace]
            above = [
                ("opsgym-gateway", "POST /v1/episodes/{id}/steps"),
                ("opsgym-worker", "invoke_agent reference"),
            ]
            assert sorted(map(receiver.ancestry, calls)) == [
                [("opsgym-crm", "execute_tool update_crm"), *above],
                [("opsgym-tracking", "execute_tool get_tracking"), *above],
            ]

        receiver.bodies.clear()
        model.script = stall = Stall()
        evaluation = api.submit("with-tools", tasks=["order_tracking"], episodes=1)
        assert stall.reached.wait(60)
        stack["worker"].kill()
        stall.release.set()
        stack["worker"].ensure_running()
        api.finished(evaluation)
    calls = receiver.spans("execute_tool")
    assert len(calls) == 2 and {each.trace for each in calls} == {receiver.spans("invoke_agent with-tools")[0].trace}
    secrets = [KEY, stack.key, *(stack.variables("gateway")[f"OPSGYM_{each}_TOKEN"] for each in ("WORKER", "SERVICE"))]
    assert [each for each in secrets if each.encode() in b"".join(receiver.bodies)] == []
