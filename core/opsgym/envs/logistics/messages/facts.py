"""What a message is judged against, and what the judgement can be."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

from opsgym.envs.logistics.models import Fix
from opsgym_services.records import Order

Verdict = Literal["false", "silent", "true", "detailed"]


@dataclass(frozen=True, slots=True)
class Facts:
    """The order now and when the episode began, and the fix it needs (done or not), if any."""

    order: Order
    original: Order
    today: date
    fix: Fix | None
