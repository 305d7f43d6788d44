"""Schemathesis makes requests from the OpenAPI documents, valid and not, and checks each reply against them."""

from itertools import count

import pytest
import requests
import schemathesis
from hypothesis import given
from schemathesis import GenerationMode
from schemathesis.specs.openapi import checks

from tests.fuzz.inputs import examples
from tests.fuzz.target import checked
from tests.support.api import TRACK, ok

pytestmark = pytest.mark.slow

CONFORMANCE = [checks.status_code_conformance, checks.content_type_conformance, checks.response_schema_conformance]
SLOW = {"get_audit"}  # it takes no input
FOR_SOME_CALLERS = {"get_baseline_move", "get_metrics"}
JUDGE = {"model": "with-json"}
FORMS = {"add_dataset": {"name": "logistics", "text": "text", "label": "team"}, "preview_dataset": {}}
FILE = {"file": b"text,team\nHello,a\nGoodbye,b"}


class Fuzzer:
    """Random names and ids only ever get a 404, so most requests are given real ones."""

    def __init__(self, target, base):
        self.target, self.base, self.succeeded = target, base, set()
        self.external = []
        self.session = requests.Session()
        self.session.trust_env = False
        self.evaluation = target.api.submit("baseline", tasks=["order_tracking"], episodes=2)
        target.api.finished(self.evaluation)

    def run(self, operation, mode):
        turns = count()

        @examples(3)
        @given(operation.as_strategy(mode))
        def check(case):
            self._make_real(case, name := operation.definition.raw["operationId"], turn := next(turns))
            request = case.as_transport_kwargs(self.target.url + self.base)
            if name in FORMS and turn % 3 == 0:
                request = {"method": "POST", "url": request["url"], "data": FORMS[name], "files": FILE}
            reply = self.session.request(**request, allow_redirects=False)
            case.validate_response(checked(reply), checks=CONFORMANCE)
            if reply.ok:
                self.succeeded.add(name)
                self._keep(name, reply)

        check()
        while self.external:
            ok(self.target.api.post(f"/v1/evaluations/{self.external.pop()}/cancel"))

    def _make_real(self, case, name, turn):
        real = {"env": "logistics", "name": "logistics", "task": "order_tracking", "agent": "baseline", "action": TRACK}
        real |= {"a": self.evaluation, "b": self.evaluation, "evaluation": self.evaluation, "method": "tools/list"}
        real["index"] = 0
        if "id" in case.path_parameters or name in ("step", "get_state"):
            real["id"] = self.evaluation if "evaluation" in case.path else self.target.start()
        if name == "get_solution":
            ok(self.target.api.post(f"/v1/episodes/{real['id']}/end"))
        if "judgings/" in case.path:
            real["id"] = ok(self.target.api.post(f"/v1/evaluations/{self.evaluation}/judge", json=JUDGE))["id"]
        if "claim" in name:
            real["evaluation"] = self.target.api.submit("mine", external={}, tasks=["order_tracking"], episodes=2)
            [claim] = ok(self.target.api.post("/v1/claims", json={"evaluation": real["evaluation"]}))["items"]
            real |= {"id": claim["id"], "claims": [claim["id"]]}
            self.external.append(real["evaluation"])
        if name == "step_claim" and turn % 3 == 0:
            case.body = {"action": TRACK}
        if name == "judge_evaluation" and turn % 3 == 0:
            case.body = dict(JUDGE)
        if name == "close_mcp_session":
            initialized = self.target.post(f"{self.base}/mcp", {"jsonrpc": "2.0", "id": 1, "method": "initialize"})
            case.headers["Mcp-Session-Id"] = initialized.headers["Mcp-Session-Id"]
        if name == "get_dataset":
            ok(self.target.api.post("/v1/datasets", data=FORMS["add_dataset"], files=FILE))
        if name == "delete_episodes":
            case.query["tag"] = "unused"
        if turn % 3 != 2:
            for part in (case.path_parameters, case.query, case.body):
                if isinstance(part, dict):
                    part.update({key: real[key] for key in real.keys() & part.keys()})
            case.query.update({"id": real["id"]} if name == "step" else {})

    def _keep(self, name, reply):
        if name in ("start_episode", "reset", "fork_episode"):
            self.target.started |= {each["id"] for each in reply.json().get("items", [reply.json()])}
        elif name == "submit_evaluation":
            ok(self.target.api.post(f"/v1/evaluations/{reply.json()['id']}/cancel"))


@pytest.mark.parametrize("base", ["", "/envs/logistics"])
def test_every_reply_is_one_that_the_document_describes(each_target, base):
    schema = schemathesis.openapi.from_dict(ok(each_target.api.get(f"{base}/openapi.json")))
    operations = {each.ok().definition.raw["operationId"]: each.ok() for each in schema.get_all_operations()}
    with each_target.checked_afterwards():
        fuzzer = Fuzzer(each_target, base)
        for name in sorted(operations.keys() - SLOW):
            for mode in GenerationMode:
                if mode is GenerationMode.POSITIVE or operations[name].body or operations[name].query:
                    fuzzer.run(operations[name], mode)
    assert operations.keys() - fuzzer.succeeded <= SLOW | FOR_SOME_CALLERS
