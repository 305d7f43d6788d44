"""Checks a judging before it is queued, and ties a filter on verdicts to one judge and rubric."""

import unicodedata
from typing import TypeVar

from opsgym.agents.judge import default_rubric
from opsgym.api.evaluations import ACTIVE, Caps, NewEvaluation, NewJudging
from opsgym.api.history import EpisodeFilter, PlayedFilter
from opsgym.errors import Conflict, InvalidInput
from opsgym_gateway.context import Context
from opsgym_storage.sql.judgings import Judgings, identify

QueryT = TypeVar("QueryT", bound=PlayedFilter)


def submit(context: Context, project: str, evaluation_id: str, request: NewJudging) -> str:
    """The judging's id. An evaluation has one for each setup, so a repeat resumes that one."""
    subject, plan = context.reports.plan(project, evaluation_id)
    if subject.status in ACTIVE:
        raise Conflict("evaluation_active", "The evaluation is still running. Wait for it to end, or cancel it.")
    if (endpoint := context.settings.models.get(request.model)) is None:
        raise InvalidInput.unknown("model", request.model, context.settings.models)
    if not (rubric := _normalised(default_rubric() if request.rubric is None else request.rubric)):
        raise InvalidInput("empty_rubric", "The rubric is empty. Leave it out to use the default one.")
    judge = identify(request.model, endpoint, request.sampling, rubric)
    work = NewEvaluation(
        **subject.model_dump(include={"env", "episodes", "trials", "split", "seed"}),
        **request.model_dump(include={*Caps.model_fields}),
        agent=request.model,
        system_prompt=rubric,
        sampling=request.sampling,
    )
    key, models = f"{subject.id} {judge.setup}", {request.model: endpoint}
    columns = {"subject": subject.id, "rubric": judge.rubric, "setup": judge.setup}
    judging_id = context.evaluations.add(project, work, plan, models, key, **columns)
    context.evaluations.resume(judging_id, Caps(**request.model_dump(include={*Caps.model_fields}, exclude_unset=True)))
    return judging_id


def resume(context: Context, project: str, judging_id: str, caps: Caps) -> None:
    """Refused if the new verdicts would not be like the old."""
    judging = Judgings(context.database).get(project, judging_id)
    endpoint = context.settings.models.get(judging.judge)
    if not endpoint or identify(judging.judge, endpoint, judging.sampling, judging.rubric_text).setup != judging.setup:
        detail = f"It needs {judging.model!r} under the name {judging.judge!r} in OPSGYM_MODELS, as it was configured."
        raise Conflict("model_changed", detail)
    context.evaluations.resume(judging.id, caps)


def with_one_judge(context: Context, project: str, query: QueryT) -> QueryT:
    """The query with `judge` set to the one setup that it can mean. Unlike judges' ratings must not be mixed."""
    if not (isinstance(query, EpisodeFilter) and query.given() & EpisodeFilter.ON_VERDICTS):
        return query
    known = Judgings(context.database).judges(project, query.evaluation)
    meant = [
        each for each in known if query.judge in (None, each.judge, each.setup) and query.rubric in (None, each.rubric)
    ]
    if len(meant) == 1:
        return query.replace(judge=meant[0].setup)
    names = "; ".join(f"{each.setup} ({each.judge}, rubric {each.rubric})" for each in meant or known)
    choices = [each.setup for each in meant or known]
    if meant:
        raise InvalidInput("ambiguous_judge", f"Give one of these setups as `judge`: {names}.", choices)
    advice = f"These have: {names}." if known else "`opsgym judge` runs one."
    raise InvalidInput("unknown_judge", f"No such judge has rated these episodes. {advice}", choices)


def _normalised(rubric: str) -> str:
    """The same rubric has the same digest, however an editor has saved it."""
    return "\n".join(line.rstrip() for line in unicodedata.normalize("NFC", rubric).splitlines()).strip("\ufeff \n")
