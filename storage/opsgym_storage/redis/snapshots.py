"""An episode as of one commit, and how its state is rebuilt from the last one that was stored.

A `desk` shift's state is thirty times the size of a step, so an environment may have it stored only every few steps.
Each step is stored with its action and its service calls' results, which are all that the next state depends on.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from opsgym.api.episodes import EpisodeMetadata
from opsgym.episode import Episode, run_calls
from opsgym.errors import Conflict
from opsgym.replay import env_for
from opsgym.types import Json, Progress
from opsgym_services.tool import ToolCall, ToolError, ToolResult


class Snapshot(NamedTuple):
    """A loaded `state` stays JSON, so that episodes of older versions still load."""

    metadata: EpisodeMetadata
    progress: Progress
    state: Any  # None once it is committed, and in a commit that leaves the stored state as it is
    lease: int | None
    token: str
    steps_size: int  # as JSON that a reader gets, so before compaction and compression
    size: int = 0  # of the state as JSON, known once that is written
    checked_at: float = 0  # the connection's `connected_at` when this was last checked for a rollback
    state_step: int = 0  # the step after which the state was last stored
    later_steps: Sequence[bytes] = ()  # in a loaded snapshot, the stored steps since then

    def at(self, episode: Episode) -> "Snapshot":
        """This snapshot with the episode's progress and state."""
        progress = episode.progress
        return self._replace(progress=progress, state=episode.state, state_step=progress.step_count, later_steps=())

    def stepped(self, after: Episode, action: Json | None, steps_size: int) -> "Snapshot":
        """What to commit with a step. An episode that was just loaded may be loaded again, so its state is included."""
        metadata, _, state, lease, token, _, size, checked_at, state_step, _ = self
        progress = after.progress
        if progress.done or state is not None or progress.step_count - state_step >= after.env.checkpoint_steps:
            state, state_step = after.state, progress.step_count
        else:
            size += len(to_json(action))  # an estimate of how much the state has grown
        return Snapshot(metadata, progress, state, lease, token, steps_size, size, checked_at, state_step)

    def restore(self) -> Episode:
        """The episode of a loaded snapshot. It calls no service and grades nothing."""
        env = env_for(self.metadata)
        episode = Episode(env, env.state_type.model_validate(self.state), Progress(step_count=self.state_step))
        for step in map(from_json, self.later_steps):
            episode = _replayed(episode, step)
        return Episode(env, episode.state, self.progress)


def _replayed(episode: Episode, step: Json) -> Episode:
    """Raises `Conflict` if the step comes out differently, as it may if the rules changed and their version did not."""
    recorded = iter(step["service_calls"])

    def recorded_result(call: ToolCall) -> ToolResult:
        outcome = next(recorded)
        if "error" in outcome:
            return ToolError(outcome["error"])
        return call.tool.output.validate_json(to_json(outcome["result"]))

    drift = Conflict("drift", f"Step {step['step']} now comes out differently, so the episode cannot be rebuilt.")
    try:
        action, calls = episode.prepare(step["action"])
        after, info, _ = episode.advance(action, run_calls(calls, recorded_result))
    except Exception as fault:
        raise drift from fault
    if from_json(to_json(info)) != step["info"]:
        raise drift
    return after
