"""Decides whether B is worse than A by more than a margin, or says why the comparison cannot tell."""

from opsgym.api.scores import Difference, Gate, Side
from opsgym.statistics import Sample

MOST_UNGRADED = 0.05  # the share of a side's paired trials that may lack a grade


def decide(a: Side, b: Side, overall: Difference, worst_case: Sample, margin: float) -> Gate:
    """`worst_case` has B minus A for each scenario, as if every ungraded trial had scored 1 for A and 0 for B."""

    def cannot_tell(code: str, reason: str) -> Gate:
        return Gate(margin=margin, outcome="cannot_tell", code=code, reason=reason)

    sides = {"A": a, "B": b}
    if a.evaluation == b.evaluation:
        return cannot_tell("same_evaluation", "A and B are the same evaluation. Give two ids, or two agents.")
    for letter, side in sides.items():
        if side.status != "completed":
            return cannot_tell("unfinished", f"{letter} has not completed: its status is {side.status}.")
    if overall.interval.high < -margin:
        reason = f"With 97.5% confidence, B is worse than A by at least {-overall.interval.high:.3g}."
        return Gate(margin=margin, outcome="failed", code="regression", reason=reason)
    for letter, side in sides.items():
        if side.ungraded > MOST_UNGRADED * side.trials:
            reason = f"{side.ungraded:,} of {letter}'s {side.trials:,} trials errored, which is over"
            return cannot_tell("errored_trials", f"{reason} {MOST_UNGRADED:.0%}. Fix the cause, and resume it.")
    if _would_fail(worst_case, margin):
        return cannot_tell("errored_trials", "The errored trials could hide a regression. Resume their evaluation.")
    if not _would_fail(Sample.of([-1] * overall.scenarios), margin):
        reason = f"No result could fail with only {overall.scenarios:,} shared scenarios. Evaluate more episodes."
        return cannot_tell("too_few_scenarios", reason)
    if overall.interval.low >= -margin:
        reason = "With 97.5% confidence, B is not worse than A by more than the margin."
        return Gate(margin=margin, outcome="passed", code="within_margin", reason=reason)
    reason = f"No regression was shown, but these scenarios cannot rule out a drop of {-overall.interval.low:.3g}."
    return Gate(margin=margin, outcome="passed", code="not_shown", reason=reason)


def _would_fail(differences: Sample, margin: float) -> bool:
    interval = differences.interval(least=-1)
    return interval is not None and interval.high < -margin
