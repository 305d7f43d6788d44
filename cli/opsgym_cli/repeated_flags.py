"""Refuses a flag that takes one value and is given several, where Typer would keep only the last."""

from copy import copy
from typing import Any

import typer
from typer.core import TyperGroup, TyperOption


class CheckedGroup(TyperGroup):
    """The root group of commands. It checks the flags of every command below it."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        resolved = _, command, rest = super().resolve_command(ctx, args)
        path = args[:1]
        while isinstance(command, TyperGroup) and rest:
            path, command, rest = [*path, rest[0]], command.get_command(ctx, rest[0]), rest[1:]
        if command and not isinstance(command, TyperGroup):
            _check(command, typer.Context(command, ctx, " ".join(path)), rest)
        return resolved


def _check(command: Any, context: typer.Context, args: list[str]) -> None:
    """Parses the arguments with a copy of the command in which every flag collects its values."""
    collecting = copy(command)
    collecting.params = [copy(each) for each in command.params]
    single = [each for each in collecting.params if isinstance(each, TyperOption) and not each.multiple]
    for option in single:
        option.multiple = True
    given, _, _ = collecting.make_parser(context).parse_args(list(args))
    for option in single:
        if len(set(given.get(option.name, ()))) > 1:  # the values are not shown, since a URL may hold a key
            raise typer.BadParameter("it takes one value, and was given several", context, option)
