"""Plays a recorded episode again, to fork it, to check it, or to grade it under another config."""

from dataclasses import replace
from itertools import islice

from opsgym import registry
from opsgym.api.episodes import EpisodeMetadata, EpisodeRecord, Step
from opsgym.environment import AnyEnvironment
from opsgym.episode import Episode, errored
from opsgym.errors import Conflict, InvalidInput
from opsgym.types import Info, Json, Progress
from opsgym.validation import merged


def env_for(metadata: EpisodeMetadata, overrides: Json | None = None) -> AnyEnvironment:
    """The environment that an episode was played in. Raises `Conflict` if another version is installed."""
    environment = registry.find(metadata.env)
    if metadata.version != environment.version:
        detail = f"This episode has version {metadata.version} of {metadata.env}, which is now {environment.version}."
        raise Conflict("version_mismatch", detail)
    return registry.create(metadata.env, metadata.task, merged(metadata.config, overrides or {}), metadata.options)


def rebuild(record: EpisodeRecord, steps: int) -> Episode:
    """The episode as it stood after this many steps. Raises `Conflict` if any of them comes out differently."""
    episode = _start(record)
    _compare("The start", {"observation": record.first_observation}, {"observation": episode.observe()})
    for step in islice(record.steps, steps):
        if step.done and record.error_code == "environment":  # the step raised, so it changed nothing
            return replace(episode, progress=errored(episode.progress.after(0), "environment", record.error))
        episode, info = _step(episode, step)
        progress = episode.progress
        now = {"reward": progress.last_reward, "done": progress.done, "info": info, "observation": episode.observe()}
        _compare(f"Step {step.step}", dict(step), now)
    return episode


def verify(record: EpisodeRecord) -> None:
    """Raises `Conflict` unless a finished episode's actions give its steps, state and grade again."""
    episode = _finished(rebuild(record, record.step_count), record)
    progress = episode.progress.model_dump(exclude={"error", "error_code"})
    _compare("The end", dict(record), progress | {"state": episode.state.model_dump(mode="json")})


def regrade(record: EpisodeRecord, overrides: Json) -> Progress:
    """The result of the same actions under other config overrides. If it now ends earlier, the rest are skipped."""
    episode = _start(record, overrides)
    if episode.state != _start(record).state:
        raise InvalidInput("invalid_config", "That config changes the scenario, so the stored actions do not apply.")
    for step in record.steps:
        if not episode.progress.done:
            episode, _ = _step(episode, step)
    return _finished(episode, record).progress


def _start(record: EpisodeRecord, overrides: Json | None = None) -> Episode:
    if record.seed is None:
        raise Conflict("episode_live", "This episode is still live, so its seed is hidden. End it first.")
    return Episode.start(env_for(record, overrides), record.split, record.seed, record.scenario_key, record.dataset_row)


def _step(episode: Episode, step: Step) -> tuple[Episode, Info]:
    try:
        return episode.step(step.action)
    except InvalidInput as error:
        raise Conflict("drift", f"Step {step.step} is now refused. {error}") from None
    except Exception as fault:
        raise Conflict("drift", f"The environment raises {type(fault).__name__} in step {step.step}.") from fault


def _finished(episode: Episode, record: EpisodeRecord) -> Episode:
    if episode.progress.done:
        return episode
    ended_by_step = bool(record.steps) and record.steps[-1].done
    return episode.end("ended_by_caller" if ended_by_step or not record.ending else record.ending)


def _compare(place: str, stored: Json, now: Json) -> None:
    """The message names the field and not its value, which may be hidden from the caller."""
    for name, value in now.items():
        if (was := stored[name]) != value:
            if isinstance(was, dict) and isinstance(value, dict):
                name += "." + next(key for key in was | value if was.get(key, ...) != value.get(key, ...))
            raise Conflict("drift", f"{place} comes out with another {name} than the stored one.")
