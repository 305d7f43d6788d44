"""A gateway with little memory refuses what is past each limit, says which, and goes on serving."""

import base64
import json
import random
import resource
import select
import socket
from http.client import HTTPResponse
from urllib.parse import urlsplit

import pytest
from websockets.exceptions import ConnectionClosed

from opsgym import registry
from tests.fuzz.inputs import solo
from tests.fuzz.target import Target
from tests.support.api import TRACK, act, ok, problem
from tests.support.processes import free_port
from tests.support.sockets import Socket

MIB = 2**20
CAP = 512 * MIB  # of address space
LIVE = 100


@pytest.fixture(scope="module")
def capped(deployed):
    port, key = free_port(), deployed.new_key("--project", "capped")["key"]
    gateway = deployed.process("gateway", port)
    # With an arena for each thread, malloc would reserve address space that it never uses.
    gateway.env |= {"OPSGYM_MAX_LIVE_EPISODES": LIVE, "MALLOC_ARENA_MAX": 1}
    gateway.popen["preexec_fn"] = lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))
    gateway.start().wait_ready()
    yield Target(f"http://:{key}@127.0.0.1:{port}", [gateway.log])
    gateway.stop()


def many(entry, count):
    return b",".join([entry] * count)


STEP, START, SUBMIT = "/v1/episodes/{}/steps", "/v1/episodes", "/v1/evaluations"
NOOP = b'{"env":"logistics","agent":"noop",%b}'
MATCHES = b'{"action":{"central_action":{"offer_matches":[%b]}}}'  # an empty one lacks three fields
BODIES = {
    "body": (STEP, b" " * (MIB + 1), "body_too_large", "max_body_bytes"),
    "nesting": (STEP, b"[" * MIB, "too_deep", "max_json_depth"),
    "nesting in a turn": (STEP, b'{"turn":%b}' % (b"[" * 32 + b"]" * 32), "too_deep", "max_json_depth"),
    "text": (STEP, b'{"action":{"tool":"%b"}}' % (b"x" * 20_001), "text_too_long", "max_text_length"),
    "key": (STEP, b'{"%b":1}' % (b"x" * 20_001), "text_too_long", "max_text_length"),
    "digits": (STEP, b'{"step":%b}' % (b"9" * (MIB - 20)), "malformed_json", "number"),
    "huge integer": (
        STEP,
        b'{"action":{"tool":"","parameters":{"a":-%b}}}' % (b"9" * 4300),
        "malformed_json",
        "number",
    ),
    "exponent": (STEP, b'{"step":1e999999999}', "malformed_json", "number"),
    "values": (STEP, MATCHES % many(b"{}", 340_000), "too_many_values", "max_json_values"),
    "values in a turn": (STEP, b'{"turn":{"prompt":[%b]}}' % many(b"1", 500_000), "too_many_values", "max_json_values"),
    "wrong values": (STEP, MATCHES % many(b"{}", 49_000), "invalid_action", "action"),
    "tags": (START, b'{"env":"logistics","tags":[%b]}' % many(b'"a"', 33), "invalid_request", "tags"),
    "steps": (START, b'{"env":"logistics","config":{"max_steps":1001}}', "invalid_config", "max_steps"),
    "trials": (
        SUBMIT,
        NOOP % b'"episodes":9007199254740991,"trials":9007199254740991',
        "too_many_trials",
        "max_trials",
    ),
    "forks": ("/v1/episodes/{}/forks", b'{"count":65}', "invalid_request", "count"),
}
QUERIES = {
    "page": ("/v1/episodes?limit=" + "9" * 4000, "page_too_large", "max_page_size"),
    "evaluations": ("/v1/evaluations?limit=1001", "page_too_large", "max_page_size"),
    "names": ("/v1/episodes?" + "&".join(f"{n:x}=1" for n in range(9000)), "invalid_query", "9,000"),
    "nesting": ("/v1/envs/supply?config=" + "[" * 19_000, "too_deep", "max_json_depth"),
}
HEAD = b"POST /v1/episodes HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer KEY\r\n"
ENDLESS = {
    "stated length": (HEAD + b"Content-Length: %d\r\n\r\n" % 2**62, b" ", "body_too_large"),
    "padded length": (HEAD + b"Content-Length: %05000d\r\n\r\n" % 2**62, b" ", "body_too_large"),
    "chunks": (HEAD + b"Transfer-Encoding: chunked\r\n\r\n", b"1000\r\n%b\r\n" % (b" " * 4096), "body_too_large"),
    "URL": (b"GET /", b"a", "headers_too_large"),
    "header": (HEAD + b"Cookie: ", b"a", "headers_too_large"),
    "headers": (HEAD, b"a: b\r\n", "headers_too_large"),
    "trailers": (HEAD + b"Transfer-Encoding: chunked\r\n\r\n1\r\n \r\n0\r\n", b"a: b\r\n", "headers_too_large"),
}
FREE_TEXT = [
    ("logistics", "order_tracking", "message"),
    ("triage", "full_triage", "response_draft"),
    ("office", "support_escalation", "reply"),
    ("office", "data_cleaning", "value"),
    ("spatial", None, "answer"),
]
SLOW_FOR_REGEXES = ["a", " ", "1", "1,", "not ", "\n", "a.", "$1 or ", "(", "April 1 ", "\ufdfa"]


def flood(target, start, filler):
    """The reply to a request that goes on until it is answered, or until it is larger than the gateway's memory."""
    url, block = urlsplit(target.url), filler * (MIB // len(filler))
    with socket.create_connection((url.hostname, url.port), 60) as connection:
        connection.sendall(start.replace(b"KEY", url.password.encode()))
        for _ in range(CAP // MIB):
            if select.select([connection], [], [], 0)[0]:
                break
            connection.sendall(block)
        (reply := HTTPResponse(connection)).begin()
        return json.loads(reply.read())


def with_text(action, field, text):
    return {
        name: text if name == field else with_text(each, field, text) if isinstance(each, dict) else each
        for name, each in action.items()
    }


def test_a_body_or_a_query_past_a_limit_is_refused_by_its_name(capped):
    with capped.checked_afterwards():
        episode = capped.start("supply")
        for name, (path, body, code, cause) in BODIES.items():
            found = capped.api.post(path.format(episode), content=body).json()
            assert found.get("code") == code and cause in found["detail"], (name, str(found)[:300])
        for name, (path, code, cause) in QUERIES.items():
            assert cause in problem(capped.api.get(path), 422, code)["detail"], name
        assert ok(capped.api.step(episode, {}))["step"] == 1


def test_a_request_without_end_is_refused(capped):
    with capped.checked_afterwards():
        for name, (start, filler, code) in ENDLESS.items():
            assert flood(capped, start, filler)["code"] == code, name


def test_what_is_just_within_the_limits_is_played(capped):
    with capped.checked_afterwards():
        body = json.dumps({"action": act("get_tracking", order_id="x" * 20_000)}).encode().ljust(MIB)
        ok(capped.api.post(STEP.format(capped.start()), content=body, headers={"Cookie": "a" * 60_000}))


def test_a_large_frame_is_refused_and_a_huge_one_closes_its_socket(capped):
    with capped.checked_afterwards(), Socket(capped.url) as connection:
        capped.started.add(connection.reset()["metadata"]["id"])
        for frame, limit in ((" " * (MIB + 1), "max_body_bytes"), ("[" * MIB, "max_json_depth")):
            assert limit in connection.raw(frame)["data"]["message"]
        assert connection.step(TRACK)["metadata"]["step"] == 1
        with pytest.raises(ConnectionClosed):
            connection.raw(b" " * MIB for _ in range(CAP // MIB))


def test_forks_are_bounded_by_their_size_and_by_the_room_in_the_project(capped):
    with capped.checked_afterwards():
        small, large = capped.start(), capped.start()
        for step in range(2):
            ok(capped.api.step(large, None, turn=base64.b64encode(random.Random(step).randbytes(MIB // 2)).decode()))
        problem(capped.post(f"/v1/episodes/{large}/forks", {"count": 64}), 413, "forks_too_large")
        capped.started |= {
            each["id"] for each in ok(capped.post(f"/v1/episodes/{small}/forks", {"count": 50}))["items"]
        }
        refusal = capped.post(f"/v1/episodes/{small}/forks", {"count": 50})
        assert "max_live_episodes" in problem(refusal, 429, "too_many_episodes")["detail"]


@pytest.mark.slow
@pytest.mark.parametrize(("env", "task", "field"), FREE_TEXT)
def test_text_that_is_hard_on_patterns_is_played_at_the_limit(capped, env, task, field):
    rules = registry.find(env)(task)
    actions = [rules.with_prose(each, "A note.") or each for each in solo(env, task).actions]
    at = next(at for at, each in enumerate(actions) if with_text(each, field, "") != each)
    with capped.checked_afterwards():
        for unit in SLOW_FOR_REGEXES:
            episode = capped.start(env, task=task)
            for action in [*actions[:at], with_text(actions[at], field, (unit * 20_000)[:20_000])]:
                ok(capped.api.step(episode, action))
