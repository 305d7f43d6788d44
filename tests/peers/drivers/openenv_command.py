"""Runs the `openenv` command with each list of arguments on standard input, and prints its status and output.

Its imports take seconds, so one process serves them all.
"""

import json
import sys
from contextlib import redirect_stdout
from importlib.metadata import entry_points
from io import StringIO

[command] = entry_points(group="console_scripts", name="openenv")


def run(arguments):
    sys.argv = ["openenv", *arguments]
    with redirect_stdout(StringIO()) as output:
        try:
            status = command.load()()
        except SystemExit as stop:
            status = stop.code
    return [status or 0, output.getvalue()]


print(json.dumps([run(arguments) for arguments in json.load(sys.stdin)]))
