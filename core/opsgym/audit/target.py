"""One task under audit, with the episodes and figures that its checks share."""

from dataclasses import dataclass, field

from opsgym.audit.report import NotChecked, Replay, Scores
from opsgym.audit.rollouts import Outcome, Run, following
from opsgym.environment import AnyEnvironment, Chance
from opsgym.types import Cause


@dataclass(frozen=True, slots=True)
class Play:
    """What is kept of a finished run for the returns and causes checks."""

    way: str
    outcome: Outcome
    causes: list[Cause]
    replay: Replay


@dataclass
class AuditTarget:
    env: AnyEnvironment
    seeds: int
    played: dict[str, list[Run]] = field(default_factory=dict)
    chance: Chance | None = None
    shortcuts: dict[str, Scores] = field(default_factory=dict)
    plays: dict[int, dict[object, Play]] = field(default_factory=dict)
    """By seed, the first play that ended with each outcome and set of causes."""

    def record(self, way: str, run: Run) -> None:
        assert run.last.progress.grade
        causes = run.last.progress.grade["causes"]
        plays = self.plays.setdefault(run.scenario.seed, {})
        key = (run.outcome, *((cause["code"], cause["step"]) for cause in causes))
        if key not in plays:
            plays[key] = Play(way, run.outcome, causes, run.replay())

    def runs(self, policy: str) -> list[Run]:
        """A built-in policy's episode on each seed."""
        if policy not in self.env.policies:
            raise NotChecked(f"There is no {policy} policy.")
        if policy not in self.played:
            player = following(self.env.policies[policy])
            self.played[policy] = [Run.start(self.env, seed).play(player) for seed in range(self.seeds)]
            for run in self.played[policy]:
                self.record(f"The {policy} policy", run)
        return self.played[policy]

    def turns(self) -> list[tuple[str, int]]:
        """A policy for each seed, and every policy at least once, for the checks that cost too much to try them all."""
        names = list(self.env.policies)
        count = max(self.seeds, len(names)) if names else 0
        return [(names[turn % len(names)], turn % self.seeds) for turn in range(count)]
