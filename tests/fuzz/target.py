"""The server under test, and the checks that it must pass after any input."""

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


class Target:
    """A client with its own project. It keeps the ids of the episodes that it starts."""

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
    def checked_afterwards(self):
        """Afterwards an unrelated episode is unchanged, every episode is stored and replays, and nothing crashed."""
        sizes, unrelated = [log.stat().st_size for log in self._logs], self.start()
        ok(self.api.step(unrelated, TRACK))
        before = self.api.episode(unrelated)
        try:
            yield
            assert self.api.episode(unrelated) == before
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
    """Asserts that the reply is a success, or an error that the manual lists."""
    assert response.status_code < 500, response.text
    if response.headers.get("content-type") == "application/problem+json":
        assert (response.status_code, response.json()["code"]) in DOCUMENTED, response.text
    return response
