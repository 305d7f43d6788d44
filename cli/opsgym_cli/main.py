"""The entry point. It turns every failure into an exit status and a message of one line."""

import gc
import io
import os
import sys
import threading
from contextlib import suppress

_INTERRUPTED = 130


class Interrupted(Exception):
    """Ctrl-C stopped a command. The message is a hint, printed after the command has cleaned up."""


def main() -> None:
    gc.set_threshold(20_000)  # the default of 700 slows both start-up and a busy server
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8" and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # Windows gives a pipe its code page
    try:
        status = _run()
        print(end="", flush=True)
    except KeyboardInterrupt:
        status = _INTERRUPTED
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            _print_error(": ".join(map(str, filter(None, (error.filename, error.strerror or error)))) + ".")
        with suppress(OSError):
            print(end="", flush=True)
        os._exit(1)  # a normal exit would flush the broken stream again, and print a second error
    if threading.active_count() > 1 and isinstance(status, int):
        os._exit(status)  # everything is saved, and a normal exit would wait for threads in slow model calls
    raise SystemExit(status)


def _run() -> object:
    """The imports are here so that a Ctrl-C during them is caught like any other."""
    import logging

    from typer import TyperException

    from opsgym.errors import OpsgymError
    from opsgym_cli.app import app
    from opsgym_services import tracing

    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    try:
        return app(standalone_mode=False) or 0
    except TyperException as error:
        if message := error.format_message():  # it is empty when a bare `opsgym` has printed its help
            command = getattr(getattr(error, "ctx", None), "command_path", "opsgym")
            _print_error(f"{message.rstrip('.')}{'' if message.endswith('?') else '.'} See `{command} --help`.")
        return error.exit_code
    except OpsgymError as error:
        _print_error(str(error))
        return 1
    except Interrupted as hint:
        print(f"\n{hint}", file=sys.stderr)
        return _INTERRUPTED
    except SystemExit as stop:
        return stop.code
    finally:
        tracing.flush()


def _print_error(message: str) -> None:
    from opsgym_cli.render.terminal import print_error

    with suppress(OSError):
        print_error(message)
