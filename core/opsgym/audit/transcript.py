"""An episode as plain JSON, so that two tellings of it can be compared."""

from opsgym.audit.play import Run
from opsgym.types import Json


def entry(run: Run, step: int) -> Json:
    episode = run.episodes[step]
    return {
        "action": run.moves[step - 1] if step else None,
        **run.view(step),
        "state": episode.state.model_dump(mode="json"),
    }


def transcript(run: Run) -> list[Json]:
    """An entry for the opening and for each step, and then how it ended."""
    return [*(entry(run, step) for step in range(len(run.moves) + 1)), run.last.progress.model_dump(mode="json")]
