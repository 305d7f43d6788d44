"""Loads `.env`, and warns of misspelled `OPSGYM_` variables."""

import io
import logging
import os
import re
import sys
from difflib import get_close_matches
from pathlib import Path

from dotenv import dotenv_values

from opsgym.errors import InvalidInput

# Only a line with one of these names can be an error, since other programs may keep other syntax in the file.
_OUR_NAMES = re.compile(
    r"\b(OPSGYM_\w+|(?:AZURE_)?OPENAI_\w+|ANTHROPIC_API_KEY|LH360_\w+|\w*_BASE_URL|MODEL_NAME|HF_TOKEN|ENV_SEED|BASELINE_SEED)\b",
    re.I,
)
_SHELL_PREFIX = re.compile(r"^[ \t]*(?:set[ \t]+|\$env:)(?=\w+[ \t]*=)", re.IGNORECASE | re.MULTILINE)
_CURLY_QUOTES = str.maketrans("\u201c\u201d\u2018\u2019", "\"\"''")
# These would make libraries send API keys to a host that was chosen for another program.
_NEVER_LOADED = {"HTTP_PROXY", "ALL_PROXY", "HF_ENDPOINT"}

_in_file: dict[str, str] = {}
_added: set[str] = set()


def in_file(name: str) -> str:
    """Returns the value in `.env`, even if the shell overrides it."""
    return _in_file.get(name, "").strip()


def in_shell(name: str) -> str:
    """Returns the value from before `.env` was loaded."""
    return "" if name in _added else os.environ.get(name, "").strip()


def load_dotenv(path: Path) -> None:
    """Sets the variables that the shell has not set. An error never shows a value, which may be secret."""
    from opsgym_cli.config_files import errors_name_file, read_text

    logging.getLogger("dotenv").setLevel(logging.ERROR)  # it warns of lines that are meant for other programs
    with errors_name_file(path):
        text = _SHELL_PREFIX.sub("", read_text(path)).translate(_CURLY_QUOTES)
        found = _parse(text)
        _check_lines(text, found)
    _in_file.update({name: value for name, value in found.items() if value and name.upper() not in _NEVER_LOADED})
    _added.update(name for name in _in_file if not os.environ.get(name))
    try:
        os.environ.update({name: _in_file[name] for name in _added})
    except UnicodeEncodeError:
        detail = f"{path}: It has characters that this locale lacks. Use a UTF-8 one, such as LC_ALL=C.UTF-8."
        raise InvalidInput("malformed_dotenv", detail) from None


def _parse(text: str) -> dict[str, str]:
    return {
        name.upper() if _OUR_NAMES.fullmatch(name) else name: value
        for name, value in dotenv_values(stream=io.StringIO(text, newline=None)).items()
        if value is not None and name.isidentifier()
    }


def _check_lines(text: str, found: dict[str, str]) -> None:
    """python-dotenv skips a line that it cannot parse, which would leave a setting at its default."""
    multiline = " ".join(f"{name} {value}" for name, value in found.items() if "\n" in value).upper()
    for number, line in enumerate(text.splitlines(), 1):
        if not (ours := _OUR_NAMES.search(re.split("[=#]", line)[0])) or (name := ours[0].upper()) in multiline:
            continue
        if name not in found or name not in _parse(line):
            raise InvalidInput("malformed_dotenv", f"Line {number} must read {ours[0]}=value, with any quotes closed.")


_PREFIX = "OPSGYM_"
_CLIENT_VARIABLES = ("URL", "API_KEY")
_MIN_SIMILARITY = 0.88  # a typo of one or two letters. A less similar name may hold a model's key


def warn_of_misspellings() -> None:
    """A misspelled setting is ignored, and its default could go unnoticed for a long time."""
    if not (given := sorted(name.removeprefix(_PREFIX) for name in os.environ if name.startswith(_PREFIX))):
        return
    from opsgym.settings import Settings

    known = [*map(str.upper, Settings.model_fields), *_CLIENT_VARIABLES]
    known += [each.removeprefix(_PREFIX) for each in Settings.service_variables().values()]
    for name in given:
        anagrams = [each for each in known if sorted(each) == sorted(name.upper())]
        if name.upper() not in known and (
            meant := anagrams or get_close_matches(name.upper(), known, 1, _MIN_SIMILARITY)
        ):
            print(f"Warning: {_PREFIX}{name} is not a setting. Did you mean {_PREFIX}{meant[0]}?", file=sys.stderr)
