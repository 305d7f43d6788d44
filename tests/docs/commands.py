"""Holds a command that is not run against the real CLI and the repository."""

import re

import typer

from opsgym_cli.app import app
from tests.support.programs import ROOT


def _resolve(words):
    """The subcommand that these words name, its context, and the words that are left."""
    command, words = typer.main.get_command(app), list(words)
    context = command.context_class(command)
    while hasattr(command, "get_command") and words and not words[0].startswith("-"):
        command = command.get_command(context, name := words.pop(0))
        assert command, f"there is no command {name}"
        context = command.context_class(command, parent=context)
    return command, context, words


def check_names(words):
    """For a command in a sentence, which may have placeholders for its values, or none."""
    command, context, words = _resolve(words)
    flags = {flag for each in command.get_params(context) for flag in (*each.opts, *each.secondary_opts)}
    assert {word for word in words if word.startswith("--")} <= flags, words


def check(program, *words):
    if program == "opsgym":
        command, context, words = _resolve(words)
        command.parse_args(context, words)
    elif inner := re.search(r"\bexec (?:-\S+ )*\S+ (?:-- )?opsgym (.*)", " ".join(words)):
        check("opsgym", *inner[1].split())
    elif program == "make":
        assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text(), f"there is no target {words[0]}"
    elif program == "python":
        assert (ROOT / words[0]).is_file(), words[0]
