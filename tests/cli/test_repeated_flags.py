import pytest
import typer
from typer.core import TyperGroup, TyperOption

from opsgym_cli.app import app


def commands(group, path=()):
    for name, command in group.commands.items():
        yield from commands(command, (*path, name)) if isinstance(command, TyperGroup) else [((*path, name), command)]


def test_no_flag_of_any_command_keeps_only_the_last_of_two_values():
    root, tried = typer.main.get_command(app), 0
    for path, command in commands(root):
        for option in command.params:
            if not isinstance(option, TyperOption) or option.multiple or (option.is_flag and not option.secondary_opts):
                continue
            flag = option.opts[0]
            twice = [flag, option.secondary_opts[0]] if option.is_flag else [flag, "1", f"{flag}=2"]
            with pytest.raises(typer.BadParameter) as refusal:
                root.resolve_command(typer.Context(root), [*path, *twice])
            assert flag in refusal.value.format_message()
            tried += 1
    assert tried > 100


def test_two_models_are_refused_before_either_runs_and_a_repeated_value_is_not(cli, model):
    flags = ("eval", "logistics", "--task", "order_tracking", "--episodes", "1", "--base-url", model.url)
    [line] = cli(*flags, "--model", "a", "--model", "b", status=2).stderr.splitlines()
    assert "--model" in line and "`opsgym eval --help`" in line and model.requests == []
    cli(*flags, "--model", "a", "--model=a", "--tag", "--model", "--tag", "b")
    assert {each["model"] for each in model.requests} == {"a"}
