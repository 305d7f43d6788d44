"""Scenarios seldom repeat, and none is in two splits."""

import json
from typing import Any

from opsgym.audit.findings import Breach
from opsgym.audit.play import Run
from opsgym.audit.subject import Subject
from opsgym.choices import OPEN_SPLITS
from opsgym.types import Scenario

LEAST_DISTINCT = 0.95


def check_variety(subject: Subject) -> str:
    first: dict[str, Scenario] = {}
    for split in OPEN_SPLITS:
        repeats = []
        for seed in range(subject.seeds):
            run = Run.start(subject.env, seed, split)
            content = json.dumps(_unlabelled(run.last.state.model_dump(mode="json"), run.scenario))
            twin = first.setdefault(content, run.scenario)
            if twin.split != split:
                raise Breach(f"Seed {twin.seed} of the {twin.split} split is also seed {seed} of the {split} split.")
            if twin.seed != seed:
                repeats.append(f"seeds {twin.seed} and {seed}")
        if (distinct := subject.seeds - len(repeats)) < LEAST_DISTINCT * subject.seeds:
            raise Breach(f"Only {distinct} of {subject.seeds} {split} scenarios are distinct: {repeats[0]} are alike.")
    return f"{len(first):,} of {subject.seeds * len(OPEN_SPLITS):,} scenarios are distinct, and none is in two splits."


def _unlabelled(value: Any, scenario: Scenario) -> Any:
    """A state may record its own seed and split, which would make every copy of one scenario look new."""
    if isinstance(value, dict):
        labels = (("seed", scenario.seed), ("split", scenario.split))
        return {key: _unlabelled(each, scenario) for key, each in value.items() if (key, each) not in labels}
    return value
