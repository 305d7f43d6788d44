"""The `Env` that an agent program is called with. It plays one claimed trial, and holds nothing that is hidden."""

import math
import threading
import time
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from opsgym.api.claims import Claim
from opsgym.api.episodes import EndEpisode, NewStep, Turn, Usage
from opsgym.client.remote import after_end, after_step
from opsgym.env import Env
from opsgym.environment import AnyEnvironment
from opsgym.episode import already_over
from opsgym.errors import Forbidden, Unavailable
from opsgym.types import Grade, Info, Json, Progress
from opsgym.validation import clean, parse
from opsgym_worker.external.claims import ClaimGateway
from opsgym_worker.trials.leases import Interrupted, Lease

ResultT = TypeVar("ResultT")

_RETRY_SECONDS = 1


class TrialStopped(BaseException):
    """Unwinds a program whose trial has stopped. Frameworks catch an `Exception` from a tool, and would carry on."""


class _ClaimedTrial:
    def __init__(self, gateway: ClaimGateway, lease: Lease, claim: Claim, environment: AnyEnvironment) -> None:
        self._gateway = gateway
        self._lease = lease
        self.environment = environment
        self.was_stopped = False
        self.progress = Progress()
        for step in claim.steps:
            self.progress = self.progress.after(step.reward)

    def step(self, action: Json | None, turn: Turn | None, usage: Usage | None) -> tuple[Json, Info]:
        """A trial that must stop plays this one step first, since its turn is paid for."""
        if self.progress.done:
            raise already_over(self.progress)
        fields = {"action": clean(action, max_text=math.inf), "step": self.progress.step_count + 1, "usage": usage}
        move = parse(NewStep, fields | {"turn": turn or (Turn() if action is None else None)}, "action")
        reply = self._send(self._gateway.blocking_step, move)
        self.progress = after_step(self.progress, reply)
        if self._lease.stopped_at and not reply.done:
            self.was_stopped = True
            raise TrialStopped
        return reply.observation, reply.info

    def end(self) -> None:
        self.progress = after_end(self.progress, self._send(self._gateway.blocking_end, EndEpisode()))

    def _send(self, request: Callable[..., ResultT], body: NewStep | EndEpisode) -> ResultT:
        """Waits out an outage, so that the program neither sees it nor loses a turn to it."""
        while not self.was_stopped:
            try:
                return request(self._lease.trial, body)
            except Interrupted:
                self.was_stopped = True
            except Unavailable:
                time.sleep(_RETRY_SECONDS)
        raise TrialStopped

    def hidden_state(self) -> None:
        return None

    def start(self, split: str, seed: int) -> NoReturn:
        raise Forbidden("trial_episode", "A trial cannot be reset. Its Env is reset already: read env.observation.")

    def fork(self) -> NoReturn:
        raise Forbidden("trial_episode", "A trial cannot be forked, since it allows one attempt.")


class TrialEnv(Env):
    """Frameworks run a turn's tool calls on several threads, so a lock plays them one at a time."""

    def __init__(self, gateway: ClaimGateway, lease: Lease, claim: Claim, environment: AnyEnvironment) -> None:
        self._trial = _ClaimedTrial(gateway, lease, claim, environment)
        super().__init__(self._trial, lease.trial.request.split)
        self._lock = threading.RLock()
        self._first_observation = claim.first_observation
        self._steps = [step.model_dump(include={"action", "observation", "reward", "info"}) for step in claim.steps]

    def step(self, action: Json | None) -> tuple[Json, float, bool, Info]:
        with self._lock:
            return super().step(action)

    def call(self, call: Any, arguments: Json | str | None = None) -> str:
        with self._lock:
            return super().call(call, arguments)

    def record(self, response: Any = None, *, usage: Any = None) -> None:
        with self._lock:
            super().record(response, usage=usage)

    def end(self) -> Grade:
        with self._lock:
            return super().end()

    def __exit__(self, kind: object = None, *exception: object) -> None:
        """A program that raises inside `with env` must leave its trial errored, and not graded."""
        if kind is None:
            self.close()

    @property
    def was_stopped(self) -> bool:
        """True once `TrialStopped` has been raised, even if the program caught it."""
        return self._trial.was_stopped

    def detach(self) -> Usage | None:
        """Refuse any further step, and return the usage that no step has stored."""
        self._trial.was_stopped = True
        return self._usage
