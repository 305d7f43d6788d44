"""What HTTP, the socket and MCP can do with an episode whose id they know."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from starlette.requests import HTTPConnection

from opsgym.api.episodes import EpisodeRecord, NewEpisode, NewStep
from opsgym.environment import AnyEnvironment
from opsgym.errors import InvalidInput, NotFound, Unavailable
from opsgym.replay import env_for
from opsgym.types import Json
from opsgym.validation import parse
from opsgym_gateway.caller import Caller
from opsgym_gateway.context import context_of
from opsgym_gateway.openenv import shapes
from opsgym_gateway.openenv.entrance import Entrance, entrance_of
from opsgym_gateway.played import Played

_ID = re.compile("[0-9a-f]{32}")


class Guest:
    def __init__(self, connection: HTTPConnection, caller: Caller, entrance: Entrance | None = None) -> None:
        self.context = context_of(connection)
        self.entrance = entrance or entrance_of(connection)
        self.caller = replace(caller, env=self.entrance.env)

    async def start(self, request: NewEpisode, label: str | None, key: str | None = None) -> Json:
        if label and _ID.fullmatch(label):
            with suppress(NotFound, Unavailable):
                await self.record(label)
                raise InvalidInput(
                    "invalid_reset", "That episode_id is an episode's id. To go on with it, send `resume`."
                )
        reply = await self.context.starts.start(self.caller, request, key, label)
        text = (await self.rules(reply.id)).describe(reply.observation, None)
        metadata = {"id": reply.id, "episode_id": label or reply.id, "step": 0, "text": text}
        return shapes.result(reply.observation, None, False, metadata)

    async def resume(self, record: EpisodeRecord) -> Json:
        """Where the episode stands, with its last step's reward in case that reply was lost."""
        await self.context.play.keep(record.id)
        last = record.steps[-1] if record.steps else None
        observation = last.observation if last else record.first_observation
        metadata: Json = {"id": record.id, "episode_id": record.label or record.id, "step": record.step_count}
        metadata |= {"text": env_for(record).describe(observation, None), **(dict(last.info) if last else {})}
        metadata |= {"grade": record.grade, "ending": record.ending}
        return shapes.result(observation, last.reward if last else None, record.done, metadata)

    async def step(self, episode_id: str, action: Any, number: Any = None) -> Played:
        if not isinstance(action, dict):
            raise InvalidInput("invalid_action", "Invalid action: it must be a JSON object.")
        # Each of OpenEnv's typed actions has this field, which means nothing to the rules.
        if "metadata" in action and "metadata" not in (await self.rules(episode_id)).action_type.model_fields:
            action = {name: value for name, value in action.items() if name != "metadata"}
        request = parse(NewStep, {"action": action, "step": number}, "request")
        return await self.context.play.step(self.caller, episode_id, request)

    async def state(self, episode_id: str | None) -> shapes.State:
        if episode_id is None:
            return shapes.State()
        record = await self.record(episode_id)
        return shapes.state(record, with_actions=not (record.done and self.caller.play_only))

    async def rules(self, episode_id: str) -> AnyEnvironment:
        return await self.context.play.rules(self.caller, episode_id)

    async def record(self, episode_id: str) -> EpisodeRecord:
        return await self.context.lookup.get(self.caller, episode_id)
