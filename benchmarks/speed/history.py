"""Questions on a million episodes and on 100,000. benchmarks/history has the method."""

from benchmarks.history.measures import measure


async def history(rounds: int, seconds: float) -> None:
    measure()
