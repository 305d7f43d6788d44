"""What to do next, with commands that work when they are pasted."""

import re
import shlex

from opsgym.api.evaluations import Evaluation, Judging
from opsgym_cli.options import OpenEnvUrl

_CREDENTIALS = re.compile(r"(?<=//)[^/]*@")
_FLAGS_TO_RESUME = {"token_cap_reached": " --token-cap N", "cost_cap_reached": " --cost-cap N"}


def command(words: str, url: str | None) -> str:
    """A key in the URL is left out, since this may go to a log."""
    if not url or isinstance(url, OpenEnvUrl):  # as --url, that server would be sent OPSGYM_API_KEY
        return f"opsgym {words}"
    return f"opsgym {words} --url {shlex.quote(_CREDENTIALS.sub('', url))}"


def resume(evaluation: Evaluation | Judging, url: str | None) -> str:
    flags = _FLAGS_TO_RESUME.get(evaluation.error_code or "", "")
    if evaluation.error_code == "cost_unknown" and not url:
        flags += " --input-price X --output-price X"
    return command(f"{_kind(evaluation)}s resume {evaluation.id}{flags}", url)


def after_stop(evaluation: Evaluation | Judging, url: str | None) -> str:
    if evaluation.error_code == "endpoint_not_found" and not url:  # a resume would ask the same endpoint again
        return f"Then start a new {_kind(evaluation)}."
    return f"To go on: {resume(evaluation, url)}"


def why_stopped(run: Evaluation | Judging, url: str | None) -> str:
    """For one that did not complete: its status, the cause, and how to go on."""
    cause = f" {run.error.strip().rstrip('.')}." if run.error else ""
    return f"The {_kind(run)} is {run.status}.{cause} {after_stop(run, url)}"


def after_leaving(evaluation: Evaluation, url: str | None) -> str:
    """For one that another process plays."""
    stop = f"To stop it: {command(f'evaluations cancel {evaluation.id}', url)}"
    if url:
        return f"It goes on. {stop}"
    return f"It goes on, unless its process was killed. {stop}\nTo take it over: {resume(evaluation, url)}"


def _kind(run: Evaluation | Judging) -> str:
    return "judging" if isinstance(run, Judging) else "evaluation"
