"""What must hold of a server after any input."""

import json
import re
from contextlib import contextmanager

from opsgym import replay
from opsgym.api.episodes import EpisodeRecord
from tests.support.api import TRACK, Api, ok
from tests.support.processes import wait_for
from tests.support.programs import ROOT

_ROWS = re.findall(r"^\| (\d\d\d) \| (.*)", (ROOT / "docs/rest-api.md").read_text(), re.MULTILINE)
DOCUMENTED = {(int(status), code) for status, codes in _ROWS for code in re.findall(r"`(\w+)`", codes)}


class Scene:
    """A client with a project to itself, which keeps the ids of the episodes that it starts."""

    def __init__(self, url, logs):
        self.url, self.api, self.started, self._logs = url, Api(url), set(), logs

    def start(self, env="logistics", **fields):
        episode = self.api.start(fields.pop("task", None), env=env, **fields)
        self.started.add(episode)
        return episode

    def post(self, path, body, **settings):
        """httpx would refuse to encode much of what is sent here."""
        return checked(self.api.post(path, content=json.dumps(body), **settings))

    def stored(self):
        return {each["id"] for each in self.api.episodes(limit=1000)}

    @contextmanager
    def watched(self):
        """Afterwards a bystander is as it was, all that was played is stored and replays, and nothing has crashed."""
        sizes, bystander = [log.stat().st_size for log in self._logs], self.start()
        ok(self.api.step(bystander, TRACK))
        before = self.api.episode(bystander)
        try:
            yield
            assert self.api.episode(bystander) == before
        finally:
            started, self.started = self.started, set()
            for episode in started:
                self.api.post(f"/v1/episodes/{episode}/end")
        wait_for(lambda: started <= self.stored(), "every episode to be stored", 20)
        for episode in started:
            record = EpisodeRecord(**self.api.episode(episode))
            assert record.error_code != "grader", record.config
            replay.verify(record)
        for log, size in zip(self._logs, sizes, strict=True):
            assert "Traceback" not in (news := log.read_bytes()[size:].decode(errors="replace")), news[-3000:]


def checked(response):
    """A success, or a refusal that the manual lists."""
    assert response.status_code < 500, response.text
    if response.headers.get("content-type") == "application/problem+json":
        assert (response.status_code, response.json()["code"]) in DOCUMENTED, response.text
    return response
