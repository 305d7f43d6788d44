"""Translates OpenEnv's reset, step and state into calls of the episode service, for HTTP, WebSocket and MCP."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

from pydantic import Field
from starlette.requests import HTTPConnection

from opsgym.api.episodes import EndEpisode, EndReply, EpisodeRecord, Label, NewEpisode, NewStep
from opsgym.choices import HELD_OUT_SPLITS
from opsgym.environment import AnyEnvironment
from opsgym.errors import Busy, Conflict, InvalidInput, NotFound, OpsgymError, Unavailable
from opsgym.replay import env_for
from opsgym.types import Json, Seed, Split
from opsgym.validation import parse
from opsgym_gateway.auth import Caller
from opsgym_gateway.context import context_of
from opsgym_gateway.episodes.encoding import EncodedStep
from opsgym_gateway.openenv import schemas
from opsgym_gateway.openenv.mount import EnvMount, mount_of
from opsgym_services.records import Record
from opsgym_storage.redis.sessions import SessionState

_TASK_KEYS = ("task", "task_id", "task_name")


class Reset(Record):
    """An environment's own options, such as `role`, may also stand beside these."""

    task: str | None = Field(None, description="The environment's first task if omitted.")
    task_id: str | None = Field(None, description="Another name for `task`, as is `task_name`.")
    task_name: str | None = None
    seed: Seed | None = None
    split: Split = "train"
    index: Seed | None = Field(None, description="A place in the task API's list, instead of a task and a seed.")
    episode_id: Label | None = Field(None, description="A label of your own.")
    resume: str | None = Field(
        None, min_length=1, description="The `id` of an episode to go on with, instead of a new one."
    )
    options: Json = {}
    config: Json = {}
    agent: Label | None = None
    tags: list[Label] = Field([], max_length=32)

    def request(self, entrance: EnvMount, next_seed: int | None) -> NewEpisode:
        task, seed = self.task, next_seed if self.seed is None else self.seed
        if self.index is not None:
            task, seed = (task, self.index) if task else scenario_at(entrance, self.index)
        shared = {name: getattr(self, name) for name in ("split", "config", "agent", "tags")}
        fields = {"env": entrance.env, "task": task, "seed": seed, "options": entrance.options | self.options}
        return parse(NewEpisode, shared | fields, "reset")


def scenario_at(entrance: EnvMount, index: int) -> tuple[str, int]:
    """The tasks take turns, so that any stretch of the list has them all."""
    tasks = list(entrance.rules.tasks)
    seed, turn = divmod(index, len(tasks))
    return tasks[turn], seed


def read_reset(entrance: EnvMount, data: Any) -> Reset:
    options: Json = {}
    if isinstance(data, dict):
        data = {name: value for name, value in data.items() if value is not None}
        own = entrance.rules.options_type.model_fields.keys() - Reset.model_fields.keys()
        options = {name: data.pop(name) for name in own & data.keys()}
    reset = parse(Reset, data, "reset")
    tasks = {getattr(reset, name) for name in _TASK_KEYS} - {None}
    if len(tasks) > 1:
        raise _invalid("task, task_id and task_name mean the same, and these name different tasks")
    if reset.seed is not None and reset.index is not None:
        raise _invalid("an index already says which seed, so give only one of them")
    if reset.resume and (options or len(data) > 1):
        raise _invalid("resume goes on with an episode as it is, so it takes no other key")
    return reset.replace(task=next(iter(tasks), None), options=reset.options | options)


def _invalid(cause: str) -> InvalidInput:
    return InvalidInput("invalid_reset", f"Invalid reset: {cause}.")


_ID = re.compile("[0-9a-f]{32}")


class OpenEnvAdapter:
    def __init__(self, connection: HTTPConnection, caller: Caller, entrance: EnvMount | None = None) -> None:
        self.context = context_of(connection)
        self.entrance = entrance or mount_of(connection)
        self.caller = replace(caller, env=self.entrance.env)

    async def start(self, request: NewEpisode, label: str | None, key: str | None = None) -> Json:
        if label and _ID.fullmatch(label):
            with suppress(NotFound, Unavailable):
                await self.record(label)
                raise InvalidInput(
                    "invalid_reset", "That episode_id is an episode's id. To go on with it, send `resume`."
                )
        reply = await self.context.episodes.start(self.caller, request, key, label)
        text = (await self.rules(reply.id)).describe(reply.observation, None)
        metadata = {"id": reply.id, "episode_id": label or reply.id, "step": 0, "text": text}
        return schemas.result(reply.observation, None, False, metadata)

    async def resume(self, record: EpisodeRecord) -> Json:
        """Where the episode stands, with its last step's reward in case that reply was lost."""
        await self.context.episodes.keep(record.id)
        last = record.steps[-1] if record.steps else None
        observation = last.observation if last else record.first_observation
        metadata: Json = {"id": record.id, "episode_id": record.label or record.id, "step": record.step_count}
        metadata |= {"text": env_for(record).describe(observation, None), **(dict(last.info) if last else {})}
        metadata |= {"grade": record.grade, "ending": record.ending}
        return schemas.result(observation, last.reward if last else None, record.done, metadata)

    async def step(self, episode_id: str, action: Any, number: Any = None) -> EncodedStep:
        if not isinstance(action, dict):
            raise InvalidInput("invalid_action", "Invalid action: it must be a JSON object.")
        # Each of OpenEnv's typed actions has this field, which means nothing to the rules.
        if "metadata" in action and "metadata" not in (await self.rules(episode_id)).action_type.model_fields:
            action = {name: value for name, value in action.items() if name != "metadata"}
        request = parse(NewStep, {"action": action, "step": number}, "request")
        return await self.context.episodes.step(self.caller, episode_id, request)

    async def state(self, episode_id: str | None) -> schemas.State:
        if episode_id is None:
            return schemas.State()
        record = await self.record(episode_id)
        return schemas.state(record, with_actions=not (record.done and self.caller.play_only))

    async def rules(self, episode_id: str) -> AnyEnvironment:
        return await self.context.episodes.rules(self.caller, episode_id)

    async def record(self, episode_id: str) -> EpisodeRecord:
        return await self.context.reader.get(self.caller, episode_id)


class Session:
    """With a `session`, its place is kept in Redis, so that any gateway can serve its next request."""

    def __init__(self, guest: OpenEnvAdapter, place: SessionState, session: str | None = None) -> None:
        self.guest = guest
        self.place = place
        self._session = session

    @classmethod
    async def of_session(cls, guest: OpenEnvAdapter, session: str) -> Self:
        if (place := await guest.context.sessions.get(guest.caller.scope, session)) is None:
            raise NotFound("unknown_session", "That session is unknown, closed or lapsed. Open a new one.")
        return cls(guest, place, session)

    @property
    def episode(self) -> str:
        if self.place.episode is None:
            detail = "There is no episode here. Start one with a reset, or go on with one by its id, as `resume`."
            raise Conflict("no_episode", detail)
        return self.place.episode

    async def reset(self, data: Any) -> Json:
        guest, reset = self.guest, read_reset(self.guest.entrance, data)
        if reset.resume:
            record = await guest.record(reset.resume)
            result = await guest.resume(record)
            if reset.resume != self.place.episode:
                await self._move(SessionState(episode=reset.resume, next_seed=self._seed_after(record)))
            return result
        request = reset.request(guest.entrance, self.place.next_seed)
        try:
            result = await guest.start(request, reset.episode_id)
        except Busy:  # the episode that this one replaces may hold the last place
            await self._end_own()
            result = await guest.start(request, reset.episode_id)
        await self._end_own()
        next_seed = None if request.seed is None else request.seed + 1
        await self._move(SessionState(episode=result["metadata"]["id"], started_here=True, next_seed=next_seed))
        return result

    async def step(self, action: Any, number: Any = None) -> EncodedStep:
        reply = await self.guest.step(self.episode, action, number)
        if reply.done and not self._session:
            self.place = self.place.replace(started_here=False)  # so the next reset has nothing to look up
        return reply

    async def end(self) -> EndReply:
        return await self.guest.context.episodes.end(self.guest.caller, self.episode, EndEpisode())

    async def leave(self) -> None:
        if self.place.started_here:
            await self.guest.context.episodes.release(self.episode)
        if self._session:
            await self.guest.context.sessions.close(self.guest.caller.scope, self._session)

    async def cut_off(self) -> None:
        """The server is closing its socket, and a stock client cannot go on after that."""
        if self.place.episode:
            await self.guest.context.episodes.cut_off(self.place.episode)

    def _seed_after(self, resumed: EpisodeRecord) -> int | None:
        """The seed for the next reset. It does not follow a held-out episode's, which that would reveal."""
        return self.place.next_seed if resumed.split in HELD_OUT_SPLITS else (resumed.seed or 0) + 1

    async def _end_own(self) -> None:
        if self.place.started_here:
            with suppress(OpsgymError):  # then it is abandoned in time, like any other
                await self.end()

    async def _move(self, place: SessionState) -> None:
        self.place = place
        if self._session:
            await self.guest.context.sessions.put(self.guest.caller.scope, self._session, place)
