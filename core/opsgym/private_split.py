"""The `private` split, whose scenarios depend on a secret of the installation.

Each scenario has a key of its own, derived from the secret. An episode stores that key, so it can be forked and
replayed without the secret, and it tells nothing about any other scenario.
"""

import hmac
import os
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from tempfile import NamedTemporaryFile
from typing import Self

from opsgym.errors import InvalidInput
from opsgym.settings import Settings


@dataclass(frozen=True)
class SplitSecret:
    value: str = field(repr=False)

    @classmethod
    def load(cls, settings: Settings) -> Self:
        """Loads the configured secret. Local mode creates one in the data folder when it first needs one."""
        if settings.split_secret:
            return cls(settings.split_secret.get_secret_value())
        if settings.redis_url:  # each gateway would create its own secret, and disagree about the scenarios
            raise InvalidInput("no_split_secret", "The private split needs OPSGYM_SPLIT_SECRET set on the server.")
        path = settings.data_folder() / "split.secret"
        if not path.exists():
            with NamedTemporaryFile("w", dir=path.parent) as draft:
                draft.write(secrets.token_hex(24))
                draft.flush()
                os.fsync(draft.fileno())
                with suppress(FileExistsError):  # another process made it first
                    path.hardlink_to(draft.name)
        if not (value := path.read_text("utf-8-sig", errors="replace").strip()):
            raise InvalidInput("no_split_secret", f"{path} is empty. Restore it, or delete it to get a new secret.")
        return cls(value)

    @property
    def id(self) -> str:
        """Identifies the secret without revealing it. Results with different ids are never pooled."""
        return "k" + self._digest("id")[:11]

    def scenario_key(self, env: str, task: str, seed: int) -> str:
        return self._digest(f"scenario/{env}/{task}/{seed}")[:32]

    def _digest(self, message: str) -> str:
        return hmac.digest(self.value.encode(), message.encode(), "sha256").hex()
