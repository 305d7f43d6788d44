"""Builds and writes the files of a Hugging Face Space."""

import math
from importlib.metadata import distribution, entry_points
from importlib.resources import files
from pathlib import Path
from string import Template

import yaml

from opsgym import registry
from opsgym.audit.rollouts import Run, following
from opsgym.errors import InvalidInput
from opsgym.types import Json
from opsgym_cli.space import wheels

_TEMPLATES = ("Dockerfile", "README.md", "__init__.py", "client.py", "openenv.yaml", "pyproject.toml")
_EXPORT_MARKER = "# Written by `opsgym space`"


def contents(env: str, config: Json) -> dict[str, bytes]:
    """Returns each file's content by its path. For an environment from another package, that wheel is included."""
    environment = registry.find(env)
    providers = [each.dist for each in entry_points(group="opsgym.environments", name=env) if each.dist]
    packages = list({each.name: each for each in (distribution("opsgym"), *providers)}.values())
    packed = {f"wheels/{name}": content for name, content in map(wheels.pack, packages)}
    low, high = _reward_range(env, config)
    fields = {
        "env": env,
        "module": "".join(each if each.isalnum() else "_" for each in env),
        "client": "".join(filter(str.isalnum, env.title())) + "Env",
        "version": packages[-1].version,
        "description": environment.description,
        "task": next(iter(environment.tasks)),
        "tasks": "\n".join(f"- `{name}`: {task.description}" for name, task in environment.tasks.items()),
        "wheels": " ".join(f"./{path}" for path in packed),
        "low": low,
        "high": high,
    }
    templates = files(__package__) / "templates"
    texts = {name: Template((templates / f"{name}.in").read_text("utf-8")).substitute(fields) for name in _TEMPLATES}
    texts["constraints.txt"] = "".join(f"{pin}\n" for pin in wheels.pins(packages))
    texts["config.yaml"] = yaml.safe_dump({env: config})
    return {name: text.encode() for name, text in texts.items()} | packed


def write(folder: Path, contents: dict[str, bytes]) -> None:
    """The folder must be new, empty or an earlier export, so that a user's own files are never replaced."""
    manifest = folder / "openenv.yaml"
    try:
        is_earlier_export = manifest.is_file() and manifest.read_bytes().startswith(_EXPORT_MARKER.encode())
        if folder.exists() and any(folder.iterdir()) and not is_earlier_export:
            raise InvalidInput("folder_in_use", f"{folder} holds other files. Name a new or empty folder.")
        (folder / "wheels").mkdir(parents=True, exist_ok=True)
        for name, content in contents.items():
            (folder / name).write_bytes(content)
    except OSError as error:
        raise InvalidInput("unwritable_folder", f"Cannot write to {folder}: {error.strerror}.") from None


def _reward_range(env: str, config: Json) -> tuple[int, int]:
    """The manifest needs a range, and environments declare none. So this is the range that built-in policies get."""
    environment, rewards = registry.find(env), [0.0, 1.0]
    for instance in (environment(task, config) for task in environment.tasks):
        for policy in instance.policies.values():
            run = Run.start(instance, 0, "train").play(following(policy))
            rewards += [episode.progress.last_reward for episode in run.episodes]
    return math.floor(min(rewards)), math.ceil(max(rewards))
