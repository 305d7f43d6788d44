"""A socket or an MCP session, which plays one episode after another without naming it."""

from contextlib import suppress
from typing import Any, Self

from opsgym.api.episodes import EndEpisode, EndReply, EpisodeRecord
from opsgym.choices import HELD_OUT_SPLITS
from opsgym.errors import Busy, Conflict, NotFound, OpsgymError
from opsgym.types import Json
from opsgym_gateway.openenv.guest import Guest
from opsgym_gateway.openenv.resets import read_reset
from opsgym_gateway.played import Played
from opsgym_storage.redis.sessions import SessionState


class Sitting:
    """With a `session`, its place is kept in Redis, so that any gateway can serve its next request."""

    def __init__(self, guest: Guest, place: SessionState, session: str | None = None) -> None:
        self.guest = guest
        self.place = place
        self._session = session

    @classmethod
    async def of_session(cls, guest: Guest, session: str) -> Self:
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

    async def step(self, action: Any, number: Any = None) -> Played:
        reply = await self.guest.step(self.episode, action, number)
        if reply.done and not self._session:
            self.place = self.place.replace(started_here=False)  # so the next reset has nothing to look up
        return reply

    async def end(self) -> EndReply:
        return await self.guest.context.play.end(self.guest.caller, self.episode, EndEpisode())

    async def leave(self) -> None:
        if self.place.started_here:
            await self.guest.context.play.let_go(self.episode)
        if self._session:
            await self.guest.context.sessions.close(self.guest.caller.scope, self._session)

    async def cut_off(self) -> None:
        """The server is closing its socket, and a stock client cannot go on after that."""
        if self.place.episode:
            await self.guest.context.play.cut_off(self.place.episode)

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
