"""If an environment gives causes, they account for all the score that any play lost."""

from opsgym.audit.findings import Breach, NotChecked, brief
from opsgym.audit.subject import Subject


def check_causes(subject: Subject) -> str:
    """Reads the plays that the earlier checks recorded. `Episode.end` has checked the sums."""
    plays = [play for of_seed in subject.plays.values() for play in of_seed.values()]
    codes = {cause["code"] for play in plays for cause in play.causes}
    if not codes:
        raise NotChecked("No grade gives causes.")
    for play in plays:
        if play.outcome.score < 1 and not play.causes:
            raise Breach(f"{play.way} scores {play.outcome.score:g}, and its grade gives no cause.", play.replay)
        for cause in play.causes:
            if not (cause["code"].strip() and cause["message"].strip()):
                raise Breach(f"A cause has no code or no message: {brief(cause, 200)}.", play.replay)
            if cause["step"] is not None and not 1 <= cause["step"] <= len(play.replay.actions):
                raise Breach(f"A cause names a step that was not played: {brief(cause, 200)}.", play.replay)
    return f"Causes with {len(codes)} codes account for all the score that {len(plays):,} unlike plays lost."
