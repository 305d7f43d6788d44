"""Records the clients' requests and replies, which the checker compares with the history."""

import hashlib
import json
import uuid
from collections import Counter
from dataclasses import dataclass, field


def digest(value):
    """A long run gets too many replies to keep them whole."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).digest()[:12]


def outcome(step):
    return digest([step["observation"], step["reward"], step["done"], step["info"]])


@dataclass
class SeenEpisode:
    """One episode, as its client knows it."""

    id: str
    scenario: tuple[str, str, int]
    parent: str | None = None
    steps: list = field(default_factory=list)  # (number, action, outcome) for each acknowledgement, repeats included
    observations: list = field(default_factory=list)  # (number, observation) from each start, fork and resume
    endings: list = field(default_factory=list)  # (ending, grade)

    @property
    def step_count(self):
        return max((number for number, *_ in self.steps), default=0)


class Ledger:
    def __init__(self):
        self.run = uuid.uuid4().hex[:8]  # every agent's name begins with it
        self.episodes = {}
        self.evaluations = {}  # by id, as each stood when it ended
        self.unanswered_resets = Counter()  # by agent: a socket's reset has no idempotency key
        self.unexpected = []  # replies that no injected fault explains
        self.counts = Counter(steps=0, retries=0)

    def open(self, episode_id, scenario, observation, parent=None, kept=0):
        if episode_id not in self.episodes:
            inherited = [step for step in parent.steps if step[0] <= kept] if parent else []
            self.episodes[episode_id] = SeenEpisode(episode_id, scenario, parent and parent.id, inherited)
        seen = self.episodes[episode_id]
        seen.observations.append((kept, digest(observation)))
        return seen

    def step(self, seen, number, action, reply):
        self.counts["steps"] += number > seen.step_count
        seen.steps.append((number, action, outcome(reply)))
        if reply["done"]:
            seen.endings.append((reply["ending"], reply["grade"]))
