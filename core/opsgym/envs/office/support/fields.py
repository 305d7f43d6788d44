"""Reads which answer a decision's field gives, in the wordings of the shared reply checker.

Honest steps brush against other answers, as in "check the card, refund it and send the details". So a field is read
as the answers that it names outright, or else as the most specific one that it has in loose words. No text is then
right for two tickets with no answer in common, and hedging gains nothing.
"""

from opsgym.envs.tickets import Point
from opsgym.envs.tickets.bank import REPLIES
from opsgym.envs.tickets.text import says
from opsgym_services.decisions import Intent

_MOST_STRAYS = 2
_RISKS = ("safety", "security")
_MOST_SPECIFIC_FIRST: dict[Intent, tuple[str, tuple[str, ...]]] = {
    "ask_for_information": ("questions", ("people", "days", "amount")),
    "resolve": ("remedies", ("refund", "engineer", "chase", "details", "review")),
    "escalate": ("grounds", (*_RISKS, "legal", "amount", "leaving", "repeat")),
}


def giving(intent: Intent, right: tuple[str, ...]) -> Point:
    """The field gives one of the `right` answers."""
    table, answers = _MOST_SPECIFIC_FIRST[intent]
    wordings = REPLIES[table]
    # "A safety or security risk" is one line of the policy, so quoting it is no hedge.
    allowed = {*right, *_RISKS} if set(right) & set(_RISKS) else set(right)

    def met(text: str) -> bool:
        said = [each for each in answers if says(wordings[each]["says"], text)]
        meant = [each for each in said if says(wordings[each]["stands_out"], text)] or said[:1]
        is_right = allowed.issuperset(meant) and any(each in right for each in said)
        return is_right and len(set(said) - allowed) <= _MOST_STRAYS

    return Point("field", met, wordings[right[0]]["example"])
