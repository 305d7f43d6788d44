"""One task under audit, with the episodes and figures that its checks share."""

from dataclasses import dataclass, field

from opsgym.audit.report import NotChecked, Replay, Scores
from opsgym.audit.rollouts import Run, RunResult, following
from opsgym.environment import AnyEnvironment, Chance
from opsgym.types import Cause


@dataclass(frozen=True, slots=True)
class RecordedRun:
    """What is kept of a finished run for the returns and causes checks."""

    label: str
    result: RunResult
    causes: list[Cause]
    replay: Replay


@dataclass
class AuditTarget:
    env: AnyEnvironment
    seeds: int
    played: dict[str, list[Run]] = field(default_factory=dict)
    chance: Chance | None = None
    shortcuts: dict[str, Scores] = field(default_factory=dict)
    recorded: dict[int, dict[object, RecordedRun]] = field(default_factory=dict)
    """By seed, the first run that ended with each result and set of causes."""

    def record(self, label: str, run: Run) -> None:
        assert run.last.progress.grade
        causes = run.last.progress.grade["causes"]
        recorded = self.recorded.setdefault(run.scenario.seed, {})
        key = (run.result, *((cause["code"], cause["step"]) for cause in causes))
        if key not in recorded:
            recorded[key] = RecordedRun(label, run.result, causes, run.replay())

    def runs(self, policy: str) -> list[Run]:
        """Returns a built-in policy's run on each seed."""
        if policy not in self.env.policies:
            raise NotChecked(f"There is no {policy} policy.")
        if policy not in self.played:
            player = following(self.env.policies[policy])
            self.played[policy] = [Run.start(self.env, seed).play(player) for seed in range(self.seeds)]
            for run in self.played[policy]:
                self.record(f"The {policy} policy", run)
        return self.played[policy]

    def policy_seed_pairs(self) -> list[tuple[str, int]]:
        """Pairs each seed with one policy, using every policy, for checks that are too slow to try every pair."""
        names = list(self.env.policies)
        count = max(self.seeds, len(names)) if names else 0
        return [(names[turn % len(names)], turn % self.seeds) for turn in range(count)]
