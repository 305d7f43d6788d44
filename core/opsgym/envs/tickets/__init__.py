"""Support tickets and the checker of replies to them, for any environment with a support desk.

`draw_case` draws facts and writes a ticket from them, `label` applies the written policy to the facts, and
`check_reply` holds a text against the `points` that the caller chooses.
"""

from opsgym.envs.tickets import points
from opsgym.envs.tickets.bank import Measure
from opsgym.envs.tickets.cases import draw_case, with_other_figure
from opsgym.envs.tickets.models import Case, Facts, Remedy
from opsgym.envs.tickets.points import Point
from opsgym.envs.tickets.policy import DEPARTMENTS, URGENCIES, label, written_policy
from opsgym.envs.tickets.replies import check_reply, example_reply

__all__ = [
    "DEPARTMENTS",
    "URGENCIES",
    "Case",
    "Facts",
    "Measure",
    "Point",
    "Remedy",
    "check_reply",
    "draw_case",
    "example_reply",
    "label",
    "points",
    "with_other_figure",
    "written_policy",
]
