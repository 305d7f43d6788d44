"""One task under audit, with the episodes and figures that its checks share."""

from dataclasses import dataclass, field

from opsgym.audit.findings import NotChecked
from opsgym.audit.play import Run, following
from opsgym.audit.report import Scores
from opsgym.contract import AnyEnvironment, Chance


@dataclass
class Subject:
    env: AnyEnvironment
    seeds: int
    played: dict[str, list[Run]] = field(default_factory=dict)
    chance: Chance | None = None
    shortcuts: dict[str, Scores] = field(default_factory=dict)

    def runs(self, policy: str) -> list[Run]:
        """A built-in policy's episode on each seed."""
        if policy not in self.env.policies:
            raise NotChecked(f"There is no {policy} policy.")
        if policy not in self.played:
            player = following(self.env.policies[policy])
            self.played[policy] = [Run.start(self.env, seed).play(player) for seed in range(self.seeds)]
        return self.played[policy]

    def sample(self, seeds: int) -> list[Run]:
        """Every built-in policy's episodes on the first few seeds."""
        return [run for policy in self.env.policies for run in self.runs(policy)[:seeds]]
