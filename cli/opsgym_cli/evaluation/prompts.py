"""Reads a system prompt or a rubric. A system prompt is given as text, or as the name of a file."""

import re
from pathlib import Path

from opsgym.errors import InvalidInput
from opsgym.paths import expanded
from opsgym_cli.config_files import errors_name_file, read_text

# Text that looks like this is a file's name even if no such file exists. `/no_think` is a real prompt, so it is not.
_FILE_NAME = re.compile(
    r"""(?ix)
    (?a: [\w.~@:=+/\\-]+ \. [a-z][a-z0-9]{0,7} )  # one word with an extension
    | (\S+[ ]){0,3} \S+ \. (txt|md)               # a text file's name, which may have spaces
    | (?a: [\w.-]+ ([/\\] [\w.-]+)+ )             # one word with a slash inside
    | (\.\.? | ~ | [a-z]:) [/\\] \S* | -
    """
)
_LONGEST_NAME = 1000


def system_prompt(given: str, folder: Path) -> str:
    """Returns the text itself, or the content of the file that it names, relative to `folder`."""
    if not 0 < len(name := given.strip()) <= _LONGEST_NAME:
        return given
    path = folder / (expanded(name) if name.isprintable() else name)
    try:
        exists = path.exists()
        is_in_a_folder = " " not in name and path.parent not in (folder, Path(path.anchor)) and path.parent.is_dir()
    except OSError:  # it is too long for a file's name, or in a folder that may not be read
        exists = is_in_a_folder = False
    if not (exists or is_in_a_folder or _FILE_NAME.fullmatch(name)):
        return given
    return read_prompt_file(path, "system prompt")


def read_prompt_file(path: Path, kind: str) -> str:
    with errors_name_file(path):
        text = re.sub(r"\r\n?", "\n", read_text(path)).strip()
        if not text:
            raise InvalidInput("empty_prompt", f"The {kind}'s file is empty.")
        if text.startswith(("%PDF", "{\\rtf")):
            raise InvalidInput("unreadable_file", "This is not a plain text file. Save it as UTF-8.")
    return text
