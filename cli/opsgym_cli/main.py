"""Runs the `opsgym` command, and turns however it ends into a status and at most one line."""

import gc
import io
import os
import sys
import threading
from contextlib import suppress

_INTERRUPTED = 130


class Stopped(Exception):
    """A Ctrl-C, with a hint that is printed last, after the command has cleaned up."""


def main() -> None:
    gc.set_threshold(20_000)  # at the default of 700, collecting slows both start-up and a busy server
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8" and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # Windows gives a pipe its code page
    try:
        status = _run()
        print(end="", flush=True)
    except KeyboardInterrupt:
        status = _INTERRUPTED
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            _complain(": ".join(map(str, filter(None, (error.filename, error.strerror or error)))) + ".")
        with suppress(OSError):
            print(end="", flush=True)
        os._exit(1)  # or Python would try the broken stream again, and report that too
    if threading.active_count() > 1 and isinstance(status, int):
        os._exit(status)  # all is saved, and Python would wait for pool threads, which may sit in a slow model call
    raise SystemExit(status)


def _run() -> object:
    """The imports are here so that a Ctrl-C during them is caught like any other."""
    import logging

    from typer import TyperException

    from opsgym.errors import OpsgymError
    from opsgym_cli.app import app

    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    try:
        return app(standalone_mode=False) or 0
    except TyperException as misuse:
        if message := misuse.format_message():  # a bare `opsgym` has printed its help, and has none
            command = getattr(getattr(misuse, "ctx", None), "command_path", "opsgym")
            _complain(f"{message.rstrip('.')}{'' if message.endswith('?') else '.'} See `{command} --help`.")
        return misuse.exit_code
    except OpsgymError as error:
        _complain(str(error))
        return 1
    except Stopped as hint:
        print(f"\n{hint}", file=sys.stderr)
        return _INTERRUPTED
    except SystemExit as stop:
        return stop.code


def _complain(message: str) -> None:
    from opsgym_cli.render.terminal import plain

    with suppress(OSError):
        print(f"Error: {plain(' '.join(map(str.strip, message.splitlines())))}", file=sys.stderr)
