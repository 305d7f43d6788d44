"""Suggests what to do next, as commands that can be pasted."""

import re
import shlex

from opsgym.api.evaluations import Evaluation, Judging
from opsgym_cli.options import Server

_CREDENTIALS = re.compile(r"(?<=//)[^/]*@")
_FLAGS_TO_RESUME = {"token_cap_reached": " --token-cap N", "cost_cap_reached": " --cost-cap N"}


def command(words: str, server: Server | None) -> str:
    """Leaves any key out of the URL, since the output may go to a log."""
    if not server or server.from_openenv_variable:  # as --url, that server would be sent OPSGYM_API_KEY
        return f"opsgym {words}"
    return f"opsgym {words} --url {shlex.quote(_CREDENTIALS.sub('', server.url))}"


def resume(evaluation: Evaluation | Judging, server: Server | None) -> str:
    flags = _FLAGS_TO_RESUME.get(evaluation.error_code or "", "")
    external = evaluation.external if isinstance(evaluation, Evaluation) else None
    if external and external.program:
        flags = f" --agent {shlex.quote(external.program)}{flags}"
        flags += " --no-caps" if evaluation.error_code in ("usage_unknown", "cost_unknown") else ""
    elif evaluation.error_code == "cost_unknown" and (external or not server):
        flags += " --input-price X --output-price X"
    line = command(f"{_kind(evaluation)}s resume {evaluation.id}{flags}", server)
    return f"{line} (add the model's flags again)" if external and external.models else line


def after_stop(evaluation: Evaluation | Judging, server: Server | None) -> str:
    if evaluation.error_code == "endpoint_not_found" and not server:  # a resume would ask the same endpoint again
        return f"Then start a new {_kind(evaluation)}."
    return f"To go on: {resume(evaluation, server)}"


def why_stopped(run: Evaluation | Judging, server: Server | None) -> str:
    """Gives the status of a run that did not complete, the cause, and how to continue."""
    cause = f" {run.error.strip().rstrip('.')}." if run.error else ""
    return f"The {_kind(run)} is {run.status}.{cause} {after_stop(run, server)}"


def after_leaving(evaluation: Evaluation, server: Server | None) -> str:
    """The hint after Ctrl-C, for an evaluation that another process runs."""
    stop = f"To stop it: {command(f'evaluations cancel {evaluation.id}', server)}"
    if server:
        return f"It is still running. {stop}"
    return f"It is still running, unless its process was killed. {stop}\nTo take it over: {resume(evaluation, server)}"


def _kind(run: Evaluation | Judging) -> str:
    return "judging" if isinstance(run, Judging) else "evaluation"
