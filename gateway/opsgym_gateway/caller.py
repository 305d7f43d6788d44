"""Who a request acts for."""

from dataclasses import dataclass

from opsgym.api.episodes import EpisodeMetadata
from opsgym.errors import Unauthorized
from opsgym_storage.sql.filters import WithoutPrivateSplit


@dataclass(frozen=True, slots=True)
class Caller:
    project: str
    key: str = ""  # the key's id
    play_only: bool = False
    rate_limit: int | None = None
    lease: int | None = None  # a worker's. It acts for the project of whichever trial it plays
    env: str | None = None  # set under one environment's routes
    local: bool = False  # it has no key, on a server that only this machine can reach
    visitor: bool = False  # it has no key, on an open server

    def sees(self, origin: EpisodeMetadata) -> bool:
        if self.lease is not None:
            return origin.evaluation is not None
        if (self.play_only and origin.evaluation) or (self.visitor and origin.split == "private"):
            return False
        return origin.project == self.project and self.env in (None, origin.env)

    def require_key(self, action: str) -> None:
        if self.visitor:
            detail = f"{action} needs an API key, though this server is open. Its operator has one, or can make one."
            raise Unauthorized("key_required", detail)

    def require_split(self, split: str) -> None:
        if split == "private":
            self.require_key("The private split")

    @property
    def history(self) -> str:
        """The project, as far as this caller may read its stored episodes."""
        return WithoutPrivateSplit(self.project) if self.visitor else self.project

    @property
    def player(self) -> str | None:
        """Set if its episodes are kept apart from the project's own, whichever `agent` it names."""
        return "visitor" if self.visitor else self.key if self.play_only else None

    @property
    def scope(self) -> str:
        """Names that callers choose, such as labels, never meet those of another scope."""
        return f"{self.project} {self.key} {self.env}"
