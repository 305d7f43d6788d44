"""The client's methods for judgings, in which a model rates the prose of an evaluation's episodes."""

from typing import Any
from urllib.parse import quote

from opsgym.client.call import Call, Sent
from opsgym.validation import parse
from opsgym.wire.evaluations import Caps, Judging, NewJudging


class JudgingCalls:
    @Sent
    def judge(self, evaluation_id: str, /, model: str, *, rubric: str | None = None, **settings: Any) -> Call[Judging]:
        """Queue a judging, or resume the one with this model and rubric text. `settings` are `sampling` and caps."""
        body = parse(NewJudging, {"model": model, "rubric": rubric, **settings}, "request")
        path = f"/v1/evaluations/{quote(evaluation_id, safe='')}/judge"
        return Call(Judging.model_validate_json, "POST", path, body, sparse=True)

    @Sent
    def judging(self, judging_id: str, /) -> Call[Judging]:
        """A judging's status, counts and mean ratings so far."""
        return Call(Judging.model_validate_json, "GET", _path(judging_id))

    @Sent
    def cancel_judging(self, judging_id: str, /) -> Call[Judging]:
        """Stop a judging. Its verdicts so far stay."""
        return Call(Judging.model_validate_json, "POST", f"{_path(judging_id)}/cancel")

    @Sent
    def resume_judging(self, judging_id: str, /, **caps: float | None) -> Call[Judging]:
        """Ask about the episodes that have no ratings yet. A cap replaces the old one, and None lifts it."""
        body = parse(Caps, caps, "request")
        return Call(Judging.model_validate_json, "POST", f"{_path(judging_id)}/resume", body, sparse=True)


def _path(judging_id: str) -> str:
    return f"/v1/judgings/{quote(judging_id, safe='')}"
