"""Support tickets and replies, for any environment that has a support desk.

`draw_case` draws facts and writes a ticket from them, and `label` applies the support policy to the facts. A reply is
typed fields and an optional note. `render` makes the customer's message from them, and `field_faults` and
`note_faults` check them.
"""

from opsgym.envs.tickets.models import Case, Facts, Labels, Remedy
from opsgym.envs.tickets.phrase_banks import Measure
from opsgym.envs.tickets.reply_checks import DESK_CAUSES, ReplyFault, field_faults, note_faults
from opsgym.envs.tickets.reply_fields import FIELD_SCHEMAS, ReplyFields, example_note, read_fields, render, right_fields
from opsgym.envs.tickets.support_policy import DEPARTMENTS, URGENCIES, label, written_policy
from opsgym.envs.tickets.ticket_generator import draw_case, with_other_figure

__all__ = [
    "DEPARTMENTS",
    "DESK_CAUSES",
    "FIELD_SCHEMAS",
    "URGENCIES",
    "Case",
    "Facts",
    "Labels",
    "Measure",
    "Remedy",
    "ReplyFault",
    "ReplyFields",
    "draw_case",
    "example_note",
    "field_faults",
    "label",
    "note_faults",
    "read_fields",
    "render",
    "right_fields",
    "with_other_figure",
    "written_policy",
]
