import json

import httpx

from tests.support.api import TRACK, Api, ok, problem


def test_the_first_key_closes_a_local_server_for_good(cli, serve):
    api = Api(serve().url)
    episode = api.start()
    ok(api.get("/v1/envs", headers={"Authorization": "Bearer dummy"}))
    key = cli("keys", "create", "laptop").stdout.strip()

    problem(api.step(episode, TRACK), 401, "key_required")
    ok(api.post(f"/v1/episodes/{episode}/end", auth=("", key)))
    url = ("--url", str(api.base_url))
    assert "opsgym keys create" in cli("episodes", "list", *url, status=1).stderr
    assert episode in cli("episodes", "show", episode, *url, OPSGYM_API_KEY=f"{key}\r\n").stdout
    assert episode in cli("episodes", "list").stdout
    assert episode not in cli("episodes", "list", OPSGYM_PROJECT="other").stdout

    cli("keys", "revoke", json.loads(cli("keys", "list", "--json").stdout)["items"][0]["id"])
    assert "laptop default revoked" in " ".join(cli("keys", "list").stdout.split())
    problem(api.get("/v1/envs"), 401, "key_required")


def test_with_no_keys_a_server_stays_on_loopback(cli):
    [line] = cli("serve", "--host", "0.0.0.0", "--port", "0", status=1).stderr.splitlines()
    assert "opsgym keys create" in line and "--open" in line


def test_a_keyless_server_answers_no_other_host_name(local):
    api = Api(local.url)
    problem(api.get("/v1/episodes", headers={"Host": "rebound.example"}), 403, "foreign_host")
    for header in ("Forwarded", "X-Forwarded-For", "X-Real-IP"):  # a proxy may rewrite Host
        problem(api.get("/v1/episodes", headers={header: "192.0.2.1"}), 403, "foreign_host")
    for host in ("localhost:8000", "[::1]:8000", "127.0.0.1"):
        ok(api.get("/v1/episodes", headers={"Host": host}))


def test_an_open_server_takes_anyone_but_guesses_no_episode(cli, serve):
    key = cli("keys", "create", "--project", "private").stdout.strip()
    server = serve("--open", "--env", "logistics")
    api = Api(server.url)
    ok(httpx.post(f"{server.url}/reset", headers={"Host": "space.example"}, trust_env=False))
    problem(api.post("/step", json=TRACK), 409, "no_episode")

    episode = ok(api.post("/v1/episodes", json={"env": "logistics"}, auth=("", key)))["id"]
    problem(api.step(episode, TRACK), 404, "unknown_episode")
    problem(api.get("/v1/envs", auth=("", key[:-1])), 401, "invalid_key")


def test_a_play_only_key_cannot_void_its_score(cli, serve):
    key = cli("keys", "create", "--play-only").stdout.strip()
    api = Api(serve().url.replace("://", f"://:{key}@"))
    problem(api.post(f"/v1/episodes/{api.start()}/end", json={"reason": "errored"}), 403, "play_only")
