"""The servers that opsgym is measured against: rivals.py usual|fastest|bare PORT

It runs in OpenEnv's virtual environment, with uvloop, httptools and the garbage collector set as the gateway has them.
"""

import json
import sys
from typing import Any

import uvicorn
from fastapi import FastAPI, Response
from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app
from pydantic import create_model

from opsgym.envs.logistics import Logistics, models
from opsgym.episode import Episode
from opsgym_cli.server import gc_tuning


class Call(Action):
    tool: str
    parameters: dict[str, Any]


# The fields take any value, because opsgym's own server does not validate an observation either.
View = create_model("View", __base__=Observation, **dict.fromkeys(models.Observation.model_fields, (Any, None)))


class Usual(Environment):
    """opsgym's logistics rules, with the episode in this object and each tool a plain call."""

    SUPPORTS_CONCURRENT_SESSIONS = True

    def reset(self, seed=None, episode_id=None, task=None, split="train", **others):
        self._episode = Episode.start(Logistics(task), split, seed)
        return self._view(None, {"text": self._episode.env.describe(self._episode.observe(), None)})

    def step(self, action, timeout_s=None, **others):
        self._episode, info = self._episode.step({"tool": action.tool, "parameters": action.parameters})
        progress = self._episode.progress
        return self._view(progress.last_reward, {**info, "grade": progress.grade, "ending": progress.ending})

    def _view(self, reward, metadata):
        return View(**self._episode.observe(), reward=reward, done=self._episode.progress.done, metadata=metadata)

    @property
    def state(self):
        return State(step_count=self._episode.progress.step_count)


class Fastest(Usual):
    """OpenEnv runs these on its event loop, and not on a thread for each session."""

    async def reset_async(self, seed=None, episode_id=None, task=None, split="train", **others):
        return self.reset(seed, episode_id, task, split)

    async def step_async(self, action, timeout_s=None, **others):
        return self.step(action)


def bare() -> FastAPI:
    """Routes that do nothing but return a step's reply, which the benchmark gives them first."""
    app, reply = FastAPI(), {}

    @app.post("/reply")
    async def remember(body: dict):
        reply.update(document=body, encoded=json.dumps(body, separators=(",", ":")).encode())

    @app.post("/document")
    async def document():
        return reply["document"]

    @app.post("/encoded")
    async def encoded():
        return Response(reply["encoded"], media_type="application/json")

    @app.get("/health")
    async def health():
        return {}

    return app


if __name__ == "__main__":
    form, port = sys.argv[1:]
    forms = {"usual": Usual, "fastest": Fastest}
    app = bare() if form == "bare" else create_fastapi_app(forms[form], Call, View, max_concurrent_envs=20_000)
    gc_tuning.tune_gc()
    like_ours = {"loop": "uvloop", "http": "httptools", "backlog": 4096, "ws_ping_interval": 45, "ws_ping_timeout": 600}
    uvicorn.run(app, port=int(port), log_level="warning", **like_ours)
