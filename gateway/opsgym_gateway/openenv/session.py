"""Translates OpenEnv's reset, step and state into calls of the episode service, for HTTP, WebSocket and MCP."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

from pydantic import Field
from pydantic_core import from_json, to_json
from starlette.requests import HTTPConnection

from opsgym.api.episodes import EndEpisode, EndReply, EpisodeRecord, Label, NewEpisode, NewStep, Turn
from opsgym.choices import HELD_OUT_SPLITS
from opsgym.environment import AnyEnvironment
from opsgym.errors import Busy, Conflict, InvalidInput, NotFound, OpsgymError, Unavailable
from opsgym.replay import env_for
from opsgym.types import Json, Seed, Split
from opsgym.validation import parse, storable
from opsgym_gateway.auth import Caller
from opsgym_gateway.context import context_of
from opsgym_gateway.episodes.encoding import EncodedStep
from opsgym_gateway.openenv import schemas
from opsgym_gateway.openenv.mount import EnvMount, mount_of
from opsgym_services.records import Record
from opsgym_storage.redis.sessions import SessionState

_ID = re.compile("[0-9a-f]{32}")
_TASK_KEYS = ("task", "task_id", "task_name")
_INVALID_CHARS_KEPT = 2000


class Reset(Record):
    """The fields of a reset. An environment's options, such as `role`, may also be given at the top level."""

    task: str | None = Field(None, description="The environment's first task if omitted.")
    task_id: str | None = Field(None, description="Another name for `task`, as is `task_name`.")
    task_name: str | None = None
    seed: Seed | None = None
    split: Split = "train"
    index: Seed | None = Field(None, description="A position in the task API's list, instead of a task and a seed.")
    episode_id: Label | None = Field(None, description="A label of your own.")
    resume: str | None = Field(
        None, min_length=1, description="The `id` of an episode to continue, instead of a new one."
    )
    options: Json = {}
    config: Json = {}
    agent: Label | None = None
    tags: list[Label] = Field([], max_length=32)

    def request(self, mount: EnvMount, next_seed: int | None) -> NewEpisode:
        task, seed = self.task, next_seed if self.seed is None else self.seed
        if self.index is not None:
            task, seed = (task, self.index) if task else scenario_at(mount, self.index)
        shared = {"split": self.split, "config": self.config, "agent": self.agent, "tags": self.tags}
        fields = {"env": mount.name, "task": task, "seed": seed, "options": mount.options | self.options}
        return parse(NewEpisode, shared | fields, "reset")


_RESET_FIELDS = frozenset(Reset.model_fields)


def scenario_at(mount: EnvMount, index: int) -> tuple[str, int]:
    """The task and seed at an index. Tasks alternate, so that any slice of the list covers them all."""
    tasks = list(mount.env.tasks)
    seed, turn = divmod(index, len(tasks))
    return tasks[turn], seed


def read_reset(mount: EnvMount, data: Any) -> Reset:
    options: Json = {}
    if isinstance(data, dict):
        data = {name: value for name, value in data.items() if value is not None}
        options = {name: data.pop(name) for name in (mount.option_names & data.keys()) - _RESET_FIELDS}
    reset = parse(Reset, data, "reset")
    tasks = {getattr(reset, name) for name in _TASK_KEYS} - {None}
    if len(tasks) > 1:
        raise _invalid("task, task_id and task_name mean the same, and these name different tasks")
    if reset.seed is not None and reset.index is not None:
        raise _invalid("an index already says which seed, so give only one of them")
    if reset.resume and (options or len(data) > 1):
        raise _invalid("resume continues an existing episode, so it takes no other key")
    if options or reset.task_id is not None or reset.task_name is not None:
        return reset.replace(task=next(iter(tasks), None), options=reset.options | options)
    return reset


def _invalid(cause: str) -> InvalidInput:
    return InvalidInput("invalid_reset", f"Invalid reset: {cause}.")


class OpenEnvAdapter:
    """OpenEnv's operations on an episode whose id is known, for one caller under one mount."""

    def __init__(self, connection: HTTPConnection, caller: Caller, mount: EnvMount | None = None) -> None:
        self.context = context_of(connection)
        self.mount = mount or mount_of(connection)
        self.caller = replace(caller, env=self.mount.name)

    async def start(self, request: NewEpisode, label: str | None, key: str | None = None) -> Json:
        if label and _ID.fullmatch(label):
            with suppress(NotFound, Unavailable):
                await self.record(label)
                raise InvalidInput(
                    "invalid_reset", "That episode_id is an episode's id. To continue it, send `resume`."
                )
        reply = await self.context.episodes.start(self.caller, request, key, label)
        text = (await self.env_of(reply.id)).describe(reply.observation, None)
        metadata = {"id": reply.id, "episode_id": label or reply.id, "step": 0, "text": text}
        return schemas.result(reply.observation, None, False, metadata)

    async def resume(self, record: EpisodeRecord) -> Json:
        """The episode's current result. It repeats the last step's reward, in case that reply was lost."""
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
        # OpenEnv's typed actions all carry `metadata`. It is dropped unless the environment's action has that field.
        if "metadata" in action and "metadata" not in (await self.env_of(episode_id)).action_type.model_fields:
            action = {name: value for name, value in action.items() if name != "metadata"}
        request = parse(NewStep, {"action": action, "step": number}, "request")
        return await self.context.episodes.step(self.caller, episode_id, request)

    async def invalid_step(self, episode_id: str, sent: Json, refusal: InvalidInput) -> EncodedStep:
        """Spend a step on an object that is no action, as an evaluation does. The reply's info gains the cause."""
        content = storable(json.dumps(sent, ensure_ascii=False)[:_INVALID_CHARS_KEPT])
        turn = Turn(content=content, error=refusal.detail, error_code=refusal.code)
        step = await self.context.episodes.step(self.caller, episode_id, NewStep(action=None, turn=turn))
        return step._replace(info=to_json(from_json(step.info) | {"error": turn.error, "error_code": turn.error_code}))

    async def state(self, episode_id: str | None) -> schemas.State:
        if episode_id is None:
            return schemas.State()
        record = await self.record(episode_id)
        return schemas.state(record, with_actions=not (record.done and self.caller.play_only))

    async def env_of(self, episode_id: str) -> AnyEnvironment:
        return await self.context.episodes.env_of(self.caller, episode_id)

    async def record(self, episode_id: str) -> EpisodeRecord:
        return await self.context.reader.get(self.caller, episode_id)


class Session:
    """A WebSocket or MCP session, which remembers its current episode and its next seed.

    With a `session_id`, that state is kept in Redis, so that any gateway can serve the next request.
    """

    def __init__(self, adapter: OpenEnvAdapter, state: SessionState, session_id: str | None = None) -> None:
        self.adapter = adapter
        self.state = state
        self.id = session_id

    @classmethod
    async def load(cls, adapter: OpenEnvAdapter, session_id: str) -> Self:
        if (state := await adapter.context.sessions.get(adapter.caller.scope, session_id)) is None:
            raise NotFound("unknown_session", "That session is unknown, closed or expired. Open a new one.")
        return cls(adapter, state, session_id)

    @property
    def episode(self) -> str:
        if self.state.episode is None:
            detail = "There is no episode here. Start one with a reset, or continue one by sending its id as `resume`."
            raise Conflict("no_episode", detail)
        return self.state.episode

    async def reset(self, data: Any, *, detached: bool = False) -> Json:
        adapter, reset = self.adapter, read_reset(self.adapter.mount, data)
        if reset.resume:
            record = await adapter.record(reset.resume)
            result = await adapter.resume(record)
            if reset.resume != self.state.episode:
                await self._save(SessionState(episode=reset.resume, next_seed=self._seed_after(record)))
            return result
        request = reset.request(adapter.mount, self.state.next_seed)
        try:
            result = await adapter.start(request, reset.episode_id)
        except Busy:  # ending the previous episode may bring the project under max_live_episodes
            await self._end_previous()
            result = await adapter.start(request, reset.episode_id)
        await self._end_previous()
        next_seed = None if request.seed is None else request.seed + 1
        episode = result["metadata"]["id"]
        await self._save(SessionState(episode=episode, started_here=True, detached=detached, next_seed=next_seed))
        return result

    async def attach(self) -> None:
        """The client finds its episode through this session, so a reset or a close may now end that episode."""
        if self.state.detached:
            await self._save(self.state.replace(detached=False))

    async def step(self, action: Any, number: Any = None) -> EncodedStep:
        reply = await self.adapter.step(self.episode, action, number)
        if reply.done and not self.id:
            self.state = self.state.replace(started_here=False)  # so that the next reset need not end it
        return reply

    async def end(self) -> EndReply:
        return await self.adapter.context.episodes.end(self.adapter.caller, self.episode, EndEpisode())

    async def close(self) -> None:
        if self._owns_episode:
            await self.adapter.context.episodes.release(self.episode)
        if self.id:
            await self.adapter.context.sessions.close(self.adapter.caller.scope, self.id)

    async def cut_off(self) -> None:
        """Note that the server closed the socket. OpenEnv's clients cannot resume, so the agent is not to blame."""
        if self.state.episode:
            await self.adapter.context.episodes.cut_off(self.state.episode)

    @property
    def _owns_episode(self) -> bool:
        return self.state.started_here and not self.state.detached

    def _seed_after(self, resumed: EpisodeRecord) -> int | None:
        """The seed for the next reset. It never follows a held-out episode's seed, because that would reveal it."""
        return self.state.next_seed if resumed.split in HELD_OUT_SPLITS else (resumed.seed or 0) + 1

    async def _end_previous(self) -> None:
        if self._owns_episode:
            with suppress(OpsgymError):  # if this fails, the episode is abandoned once it has been idle
                await self.end()

    async def _save(self, state: SessionState) -> None:
        self.state = state
        if self.id:
            await self.adapter.context.sessions.put(self.adapter.caller.scope, self.id, state)
