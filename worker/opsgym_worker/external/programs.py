"""Calls an agent program for one trial, within its time limit, and ends the trial by how the call went."""

import asyncio
import inspect
import sys
import threading
import traceback
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextvars import copy_context
from itertools import takewhile
from pathlib import Path
from types import FrameType
from typing import Any

from opsgym.api.claims import Claim
from opsgym.api.episodes import EndEpisode
from opsgym.env import Env
from opsgym.environment import AnyEnvironment
from opsgym.errors import OpsgymError
from opsgym.validation import storable
from opsgym_worker.external.agents import Program
from opsgym_worker.external.claims import ClaimGateway
from opsgym_worker.external.trial_env import TrialEnv
from opsgym_worker.trials.leases import Interrupted, Lease

_ENV_FILE = inspect.getfile(TrialEnv)


class _Call:
    """One call of the function. It runs on a daemon thread, which can be left behind if it never returns.

    A coroutine that the function returns runs on `loop`, which all calls share, as a program's own clients need.
    """

    def __init__(self, function: Callable[[Env], object], env: Env, loop: asyncio.AbstractEventLoop) -> None:
        self.outcome: Future[BaseException | None] = Future()
        self.outcome.set_running_or_notify_cancel()
        self._awaited: Any = None
        self._task: Future[None] | None = None
        in_trace = copy_context().run  # the program's steps belong to the trial's trace
        self._thread = threading.Thread(
            target=in_trace, args=(self._run, function, env, loop), name="program", daemon=True
        )
        self._thread.start()

    def _run(self, function: Callable[[Env], object], env: Env, loop: asyncio.AbstractEventLoop) -> None:
        try:
            returned = function(env)
            if inspect.isgenerator(returned) or inspect.isasyncgen(returned):
                raise TypeError("The function is a generator, so none of it ran. Take out its `yield`.")
        except BaseException as raised:  # even sys.exit() must end only its own trial
            self.outcome.set_result(raised)
        else:
            if inspect.iscoroutine(returned):
                self._awaited = returned
                self._task = asyncio.run_coroutine_threadsafe(self._await(returned), loop)
            else:
                self.outcome.set_result(None)

    async def _await(self, coroutine: Coroutine[Any, Any, object]) -> None:
        try:
            await coroutine
        except BaseException as raised:
            self.outcome.set_result(raised)
        else:
            self.outcome.set_result(None)

    def stack(self) -> traceback.StackSummary:
        """Where the call is now."""
        frames: list[tuple[FrameType, int]] = []
        if awaited := self._awaited:
            while frame := getattr(awaited, "cr_frame", None):
                frames.append((frame, frame.f_lineno))
                awaited = awaited.cr_await
        elif innermost := sys._current_frames().get(self._thread.ident or 0):
            outwards = traceback.walk_stack(innermost)
            frames = list(takewhile(lambda each: each[0].f_code.co_filename != __file__, outwards))[::-1]
        return traceback.StackSummary.extract(iter(frames))

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()


class ProgramExecutor:
    def __init__(self, program: Program, gateway: ClaimGateway) -> None:
        self._program = program
        self._gateway = gateway
        self._reported: set[str] = set()
        # A program may block its loop, so it does not get the one that renews the claims.
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="programs", daemon=True).start()

    async def play(self, lease: Lease, claim: Claim, environment: AnyEnvironment) -> None:
        env = TrialEnv(self._gateway, lease, claim, environment)
        call = _Call(self._program.function, env, self._loop)
        try:
            await asyncio.wait([asyncio.wrap_future(call.outcome)], timeout=self._program.seconds)
            if env.was_stopped:
                raise Interrupted
            error = self._report(call, claim)
        finally:
            usage = env.detach()
            call.cancel()
        if not env.done or usage:
            ending = EndEpisode(reason="errored" if error else "ended_by_caller", error=error, error_code="caller")
            await self._gateway.end(lease.trial, ending, usage)

    def _report(self, call: _Call, claim: Claim) -> str | None:
        """Print the traceback of a call that failed, and return the error to store.

        That leaves out the exception's message, which may hold a secret that must not reach the server.
        """
        if not call.outcome.done():
            frames, what = call.stack(), f"took over {self._program.seconds:g} s (--trial-timeout)"
            lines = ["Traceback (most recent call last):\n", *frames.format()]
        elif raised := call.outcome.result():
            start = raised.__traceback__ and raised.__traceback__.tb_next  # the first frame is this file's
            frames, what = traceback.extract_tb(start), f"raised {type(raised).__name__}"
            # When the Env refuses a call, the thirty frames of the request would hide the program's own.
            files = [each.filename for each in frames]
            is_refusal = isinstance(raised, OpsgymError) and _ENV_FILE in files
            limit = files.index(_ENV_FILE) if is_refusal else None
            lines = traceback.format_exception(type(raised), raised, start, limit=limit)
        else:
            return None
        place = f" at {Path(frames[0].filename).name}, line {frames[0].lineno}" if frames else ""
        error = storable(f"The program {what}{place}.")
        # A thousand trials may fail alike, and the progress line counts them.
        if (text := f"{what}{frames.format()}") not in self._reported:
            self._reported.add(text)
            print(f"In a trial of {claim.task}, the program {what}.\n{''.join(lines)}", file=sys.stderr)
        return error
