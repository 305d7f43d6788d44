"""Who a request acts for."""

from dataclasses import dataclass

from opsgym.wire.episodes import Origin


@dataclass(frozen=True, slots=True)
class Caller:
    project: str
    key: str = ""  # the key's id
    play_only: bool = False
    rate_limit: int | None = None
    lease: int | None = None  # a worker's. It acts for the project of whichever trial it plays
    env: str | None = None  # set under one environment's routes
    local: bool = False  # it has no key, on a server that only this machine can reach

    def sees(self, origin: Origin) -> bool:
        if self.lease is not None:
            return origin.evaluation is not None
        if self.play_only and origin.evaluation:
            return False
        return origin.project == self.project and self.env in (None, origin.env)

    @property
    def scope(self) -> str:
        """Names that callers choose, such as labels, never meet those of another scope."""
        return f"{self.project} {self.key} {self.env}"
