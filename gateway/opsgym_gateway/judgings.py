"""Validates, queues and resumes judgings, in which a model rates the prose of an evaluation's episodes."""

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
    """Queue a judging and return its id. An evaluation has one for each judge setup, so a repeat resumes it."""
    evaluation, plan = context.reports.plan(project, evaluation_id)
    if evaluation.status in ACTIVE:
        raise Conflict("evaluation_active", "The evaluation is still running. Wait for it to end, or cancel it.")
    if (endpoint := context.settings.models.get(request.model)) is None:
        raise InvalidInput.unknown("model", request.model, context.settings.models)
    if not (rubric := _normalised(default_rubric() if request.rubric is None else request.rubric)):
        raise InvalidInput("empty_rubric", "The rubric is empty. Leave it out to use the default one.")
    judge = identify(request.model, endpoint, request.sampling, rubric)
    work = NewEvaluation(
        **evaluation.model_dump(include={"env", "episodes", "trials", "split", "seed"}),
        **request.model_dump(include={*Caps.model_fields}),
        agent=request.model,
        system_prompt=rubric,
        sampling=request.sampling,
    )
    key, models = f"{evaluation.id} {judge.setup}", {request.model: endpoint}
    columns = {"subject": evaluation.id, "rubric": judge.rubric, "setup": judge.setup}
    judging_id = context.evaluations.add(project, work, plan, models, key, **columns)
    context.evaluations.resume(judging_id, Caps(**request.model_dump(include={*Caps.model_fields}, exclude_unset=True)))
    return judging_id


def resume(context: Context, project: str, judging_id: str, caps: Caps) -> None:
    """Resume a judging, unless the configuration of its model has changed."""
    judging = Judgings(context.database).get(project, judging_id)
    endpoint = context.settings.models.get(judging.judge)
    if not endpoint or identify(judging.judge, endpoint, judging.sampling, judging.rubric_text).setup != judging.setup:
        detail = f"Restore {judging.model!r} as {judging.judge!r} in OPSGYM_MODELS, as it was when the judging began."
        raise Conflict("model_changed", detail)
    context.evaluations.resume(judging.id, caps)


def resolve_judge(context: Context, project: str, query: QueryT) -> QueryT:
    """Set the query's `judge` to the one setup that matches it, since different judges' ratings must not be mixed."""
    if not (isinstance(query, EpisodeFilter) and query.given() & EpisodeFilter.ON_VERDICTS):
        return query
    known = Judgings(context.database).judges(project, query.evaluation)
    matches = [
        each for each in known if query.judge in (None, each.judge, each.setup) and query.rubric in (None, each.rubric)
    ]
    if len(matches) == 1:
        return query.replace(judge=matches[0].setup)
    names = "; ".join(f"{each.setup} ({each.judge}, rubric {each.rubric})" for each in matches or known)
    choices = [each.setup for each in matches or known]
    if matches:
        raise InvalidInput("ambiguous_judge", f"Give one of these setups as `judge`: {names}.", choices)
    advice = f"They were rated by: {names}." if known else "`opsgym judge` runs one."
    raise InvalidInput("unknown_judge", f"No such judge has rated these episodes. {advice}", choices)


def _normalised(rubric: str) -> str:
    """Normalise line endings, trailing spaces and Unicode, so that an editor cannot change a rubric's digest."""
    return "\n".join(line.rstrip() for line in unicodedata.normalize("NFC", rubric).splitlines()).strip("\ufeff \n")
