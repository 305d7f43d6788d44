"""Reads the files in an environment's `data` folder."""

import tomllib
from importlib.resources import files
from typing import Any


def read(env: str, name: str) -> str:
    return (files("opsgym.envs") / env / "data" / name).read_text("utf-8")


def load(env: str, name: str) -> dict[str, Any]:
    return tomllib.loads(read(env, name))
