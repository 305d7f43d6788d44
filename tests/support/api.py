"""The REST API through a stock httpx client, and actions that many tests play."""

import httpx

from tests.support.processes import PLAIN, wait_for


def act(tool, **parameters):
    return {"tool": tool, "parameters": parameters}


TRACK = act("get_tracking", order_id="ORD-88421")
TELL = act("update_crm", order_id="ORD-88421", message="Your order ORD-88421 is currently in transit.")
REROUTING = [
    act("get_tracking", order_id="ORD-44790"),
    act("check_inventory", product_id="PROD-CAM-3310"),
    act("find_warehouse", location="Los Angeles"),
    act("reroute_order", order_id="ORD-44790", warehouse_id="WH-WEST-08"),
    act("update_crm", order_id="ORD-44790", status="rerouted", delivery_date="2026-04-12", refund_amount=0),
]


def tokens(usage):
    return usage["prompt_tokens"], usage["completion_tokens"]


def as_while_live(steps):
    """The steps without their service calls, which are hidden until the episode has ended."""
    return [step | {"service_calls": None} for step in steps]


def ok(response):
    assert response.is_success, response.text
    return response.json()


def problem(response, status, code):
    assert response.headers["content-type"] == "application/problem+json", response.text
    document = response.json()
    assert (response.status_code, document["status"], document["code"]) == (status, status, code), document
    return document


class Api(httpx.Client):
    def __init__(self, url):
        super().__init__(base_url=url, timeout=60, **PLAIN)

    def start(self, task="order_tracking", **fields):
        return ok(self.post("/v1/episodes", json={"env": "logistics", "task": task, "seed": 0, **fields}))["id"]

    def step(self, episode, action, step=None, **fields):
        return self.post(f"/v1/episodes/{episode}/steps", json={"action": action, "step": step, **fields})

    def episode(self, episode):
        return ok(self.get(f"/v1/episodes/{episode}"))

    def episodes(self, **filters):
        """The stored episodes of every page."""
        items, cursor = [], {}
        while True:
            page = ok(self.get("/v1/episodes", params=filters | cursor))
            items += page["items"]
            if page["next_cursor"] is None:
                return items
            cursor = {"cursor": page["next_cursor"]}

    def wait_stored(self, episode):
        def is_listed():
            page = ok(self.get("/v1/episodes"))
            # The reaper may store a page of other episodes along with this one.
            if page["next_cursor"] and (ended_at := self.episode(episode)["ended_at"]):
                page["items"] += ok(self.get("/v1/episodes", params={"after": ended_at, "sort": "oldest"}))["items"]
            return episode in [each["id"] for each in page["items"]]

        wait_for(is_listed, "the archiver")

    def submit(self, agent, **fields):
        response = self.post("/v1/evaluations", json={"env": "logistics", "agent": agent, **fields})
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def cancel_evaluations(self):
        """Cancels the project's newest evaluations that are unfinished."""
        for each in ok(self.get("/v1/evaluations", params={"limit": 20}))["items"]:
            if each["status"] in ("queued", "running"):
                self.post(f"/v1/evaluations/{each['id']}/cancel")

    def finished(self, evaluation, timeout=120):
        def over():
            found = ok(self.get(f"/v1/evaluations/{evaluation}"))
            return found["status"] not in ("queued", "running") and found

        return wait_for(over, "the evaluation to end", timeout, pause=timeout / 2000)
