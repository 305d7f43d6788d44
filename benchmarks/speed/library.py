"""Steps a second in process, beside the last release. benchmarks/in_process has the method."""

from benchmarks.in_process.comparison import compare


async def in_process(rounds: int, seconds: float) -> None:
    compare(["logistics", "office"], episodes=200, rounds=rounds)
