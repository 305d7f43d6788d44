"""`opsgym.make_vec`, which steps many episodes in lockstep. Gymnasium is imported only when it is called."""

from typing import TYPE_CHECKING, Literal

from opsgym.errors import InvalidInput
from opsgym.types import Json, Split

if TYPE_CHECKING:
    from gymnasium.vector import AutoresetMode

    from opsgym.vector.env import VecEnv


def make_vec(
    env: str,
    task: str | None = None,
    *,
    n: int,
    split: Split = "train",
    config: Json | None = None,
    options: Json | None = None,
    url: str | None = None,
    api_key: str | None = None,
    autoreset_mode: 'AutoresetMode | Literal["NextStep", "SameStep", "Disabled"]' = "NextStep",
) -> "VecEnv":
    """A Gymnasium vector environment of `n` episodes, in this process or on the server at `url`.

    It needs the `gym` extra. The other arguments are those of `opsgym.make`.
    """
    try:
        from opsgym.vector.env import VecEnv
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{error}. make_vec needs the gym extra: pip install 'opsgym[gym]'") from None
    from opsgym import registry
    from opsgym.vector.backends import InProcess, OnServer

    if not isinstance(n, int) or n < 1:
        raise InvalidInput("invalid_request", f"n must be a whole number from 1, and not {n!r}.")
    definition = registry.find(env)(task, config, options)
    settings: Json = {"env": env, "task": task, "split": split, "config": config, "options": options}
    backend = InProcess(n, settings) if url is None else OnServer(url, api_key, settings)
    return VecEnv(definition, backend, n, autoreset_mode)
