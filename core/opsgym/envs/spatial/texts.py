"""The names and sentences that scenes are written with."""

import tomllib
from importlib.resources import files

_DATA = files(__package__) / "data"
_TEXTS = tomllib.loads((_DATA / "texts.toml").read_text("utf-8"))

RULES = (_DATA / "rules.md").read_text("utf-8").strip()
WORDING = tomllib.loads((_DATA / "wording.toml").read_text("utf-8"))
NAMES: list[str] = _TEXTS["names"]
PLACINGS: list[str] = _TEXTS["placings"]
LAYOUT: str = _TEXTS["layout"]
MOVING: str = _TEXTS["moving"]
TASKS: dict[str, str] = _TEXTS["tasks"]
QUESTIONS: dict[str, str] = _TEXTS["questions"]
FORMATS: dict[str, str] = _TEXTS["formats"]
