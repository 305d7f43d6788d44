"""The names and sentences that scenes are written with."""

from opsgym.envs.shared.data_files import load, read

_TEXTS = load("spatial", "texts.toml")

RULES = read("spatial", "rules.md").strip()
WORDING = load("spatial", "wording.toml")
NAMES: list[str] = _TEXTS["names"]
PLACINGS: list[str] = _TEXTS["placings"]
LAYOUT: str = _TEXTS["layout"]
MOVING: str = _TEXTS["moving"]
BRIEFS: dict[str, str] = _TEXTS["tasks"]
QUESTIONS: dict[str, str] = _TEXTS["questions"]
FORMATS: dict[str, str] = _TEXTS["formats"]
CAUSES: dict[str, str] = _TEXTS["causes"]
