"""Fills empty stores through the API, and writes them out with the API's replies about them."""

import json

from opsgym import registry
from tests.promises.reading import everything
from tests.promises.stores import pack
from tests.support.api import TRACK, Api, ok
from tests.support.judge import verdict, writer
from tests.support.model import Stall, competent
from tests.support.processes import wait_for
from tests.support.solo import Solo

_TEXT = "Suivi: ñ 貨 \\ \t 😀 'single' \"double\" %s"
_QUESTIONS = (
    *("episodes", "episodes?tag=kept", "episodes?tool=get_tracking", "episodes?error=unparsable_turn"),
    *("aggregates", "failures", "leaderboard?episodes=2", "evaluations", "datasets/tickets"),
)


def record(stores, model, folder):
    stores.opsgym("migrate")
    keys = _make_keys(stores)
    stores.start("gateway")
    worker, games = stores.start("worker"), {env: _game(env) for env in registry.names()}
    with Api(stores.with_key(keys["full"])) as api:
        _store_episodes(api, games)
        evaluations = [api.finished(_submit(api, agent, 2)["reply"])["id"] for agent in ("scripted", "baseline")]
        others = [_evaluate_a_dataset(api), _evaluate_and_judge(api, model)]
        unfinished = _interrupt_an_evaluation(stores, api, model, worker)
        live = {env: _start(api, env, game, 1) for env, game in games.items()}
        waiting = _start(api, "logistics", games["logistics"], None, key="waiting")

        ids = [each["id"] for each in api.episodes()] + [each["reply"] for each in (*live.values(), waiting)]
        ids += [each["id"] for each in ok(api.get(f"/v1/evaluations/{unfinished['reply']}/running"))["items"]]
        paths = [*_QUESTIONS, "compare?a={}&b={}".format(*evaluations), *(f"episodes/{each}" for each in ids)]
        paths += [f"evaluations/{each}" for each in (*evaluations, *others, unfinished["reply"])]
        recorded = {
            "secrets": keys,
            "versions": {env: registry.find(env).version for env in games},
            "found": everything(stores, api, [f"/v1/{path}" for path in paths]),
            "repeats": [unfinished, waiting],
            "unfinished": unfinished["reply"],
            "episodes": ids,
        }
        folder.mkdir(parents=True, exist_ok=True)
        pack(folder / "history.sql.gz", stores.dump_sql())
        pack(folder / "redis.json.gz", stores.dump_redis())
        recorded["rest of play"] = {env: _finish(api, live[env]["reply"], games[env]) for env in games}
    pack(folder / "recorded.json.gz", json.dumps(recorded, indent=1))


def _make_keys(stores):
    flags = {"full": [], "play_only": ["--play-only", "--rate-limit", "100"], "revoked": []}
    made = {name: stores.opsgym("keys", "create", name, "--project", "lab", *more) for name, more in flags.items()}
    stores.opsgym("keys", "revoke", made["revoked"])
    return {name: secret.strip() for name, secret in made.items()}


def _game(env):
    """The baseline's play of the first task that takes more than a step."""
    return next(game for game in (Solo(env, task) for task in registry.find(env).tasks) if len(game.actions) > 1)


def _sent_once(api, path, body, key):
    """A request with the id that it got, which it must get again."""
    request = {"url": path, "json": body, "headers": {"Idempotency-Key": key} if key else {}}
    return {"request": request, "reply": ok(api.post(**request))["id"]}


def _start(api, env, game, steps, key=None):
    body = {"env": env, "task": game.rules.task, "seed": 0, "agent": _TEXT, "tags": ["kept"]}
    started = _sent_once(api, "/v1/episodes", body, key)
    for action in game.actions[:steps]:
        ok(api.step(started["reply"], action, turn={"content": _TEXT}, usage={"prompt_tokens": 7, "cost": 0.25}))
    return started


def _finish(api, episode, game):
    return [{"action": action, "reply": ok(api.step(episode, action))} for action in game.actions[1:]]


def _store_episodes(api, games):
    played = {env: _start(api, env, game, 2)["reply"] for env, game in games.items()}
    [fork] = ok(api.post(f"/v1/episodes/{played['logistics']}/forks", json={"step": 1}))["items"]
    ok(api.step(fork["id"], None, turn={"content": "Let me think.", "error": "No action."}))
    errored = api.start(config={"max_steps": 3})
    ok(api.step(errored, TRACK))
    ok(api.post(f"/v1/episodes/{errored}/end", json={"reason": "errored", "error": _TEXT}))
    for episode in (*played.values(), fork["id"], errored):
        ok(api.post(f"/v1/episodes/{episode}/end"))
        api.wait_stored(episode)


def _submit(api, agent, episodes, seed=0):
    body = {"env": "logistics", "tasks": ["order_tracking"], "agent": agent, "episodes": episodes, "seed": seed}
    body |= {"system_prompt": "Be brief.", "sampling": {"temperature": 0.5}, "token_cap": 10**6}
    return _sent_once(api, "/v1/evaluations", body, f"{agent} from {seed}")


def _evaluate_a_dataset(api):
    fields = {"name": "tickets", "text": "message", "label": "team", "policy": _TEXT}
    rows = "message,team\nI was charged twice,billing\nIt crashes 😀,technical\n"
    ok(api.post("/v1/datasets", data=fields, files={"file": ("tickets.csv", rows)}))
    return api.finished(api.submit("baseline", env="triage", dataset="tickets"))["id"]


def _evaluate_and_judge(api, model):
    model.script = writer("Thank you for waiting.")
    settings = {"tasks": ["order_tracking"], "episodes": 1, "split": "validation", "config": {"max_steps": 1}}
    evaluation = api.finished(api.submit("scripted", **settings))["id"]
    model.script = lambda request: verdict(1, 0.5, 0, _TEXT)
    judging = ok(api.post(f"/v1/evaluations/{evaluation}/judge", json={"model": "scripted"}))["id"]
    wait_for(lambda: ok(api.get(f"/v1/judgings/{judging}"))["status"] == "completed", "the judging")
    return evaluation


def _interrupt_an_evaluation(stores, api, model, worker):
    """Its one trial has a step when the worker dies. From then on, finished episodes stay in the outbox."""
    model.script = stall = Stall()
    submitted = _submit(api, "scripted", 1, seed=2)
    assert stall.reached.wait(60)
    wait_for(lambda: ok(api.get(f"/v1/evaluations/{submitted['reply']}"))["spent"]["tokens"], "its spending")
    worker.kill()
    stall.release.set()
    model.script = competent
    stores.sql("UPDATE trials SET deadline = 0 RETURNING lease")  # so the lease has run out by any reader's clock
    return submitted
