"""The desk's speed and size: python -m benchmarks.desk

It times `ticket` in process, and plays 150-call shifts of the default size against a local deployment. It exits with 1
if a target is missed. With --tokens it counts what a model reads and writes instead, which needs `tokenizers>=1`.
"""

import argparse
import json
import statistics
import sys
import time

import httpx

from benchmarks.in_process.player import record, seconds_to_play
from benchmarks.stack import deployment
from opsgym.agents.messages import system
from opsgym.audit.rollouts import Run, following
from opsgym.envs.desk import Desk
from opsgym.envs.desk.tools import action
from opsgym.types import Json

STEPS_PER_SECOND, SLOWDOWN, STORED_BYTES, CALLS = 3000, 2, 1_000_000, 150


def ticket_speed() -> float:
    """Steps for each second of CPU, with every reset and grade included."""
    scripts = record("desk", "ticket", 500)
    return sum(map(len, scripts)) / min(seconds_to_play("desk", "ticket", scripts) for _ in range(3))


def long_shift(seed: int) -> list[Json] | None:
    """The baseline's calls, padded to 150 with reads of whole regions, which have the largest answers.

    The tenth call and the last are the same read, so that only the episode's length differs between them.
    """
    env = Desk("shift")
    run = Run.start(env, seed)
    state = run.last.state
    for move in following(env.policies["baseline"])(run):
        if move["tool"] == "close_shift":
            break
        run.step(move)
    read = action("get_order", order_id=next(iter(state.orders)))
    spare = CALLS - 2 - len(run.actions)
    views = [action("view_region", region_id=state.regions[each % 2].region_id) for each in range(min(spare, 20))]
    calls = [*run.actions[:9], read, *run.actions[9:], *views, *[read] * (spare - len(views)), read]
    return calls if len(calls) == CALLS else None


def play_shift(client: httpx.Client, seed: int, calls: list[Json]) -> tuple[float, float, float, int]:
    """The seconds of the tenth step, the last and the ending, and the size of the stored episode as JSON."""
    start = {"env": "desk", "task": "shift", "split": "test", "seed": seed}
    path = f"/v1/episodes/{client.post('/v1/episodes', json=start).raise_for_status().json()['id']}"
    seconds = []
    for route, body in [*(("steps", {"action": each}) for each in calls), ("end", None)]:
        started = time.perf_counter()
        client.post(f"{path}/{route}", json=body).raise_for_status()
        seconds.append(time.perf_counter() - started)
    return seconds[9], seconds[-2], seconds[-1], len(client.get(path).raise_for_status().content)


def count_tokens(name: str) -> None:
    """The reference's whole chat, with each action as JSON in a message. The chat template's tokens are left out."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained(name).compile()
    for task, seeds in {"ticket": 200, "conversation": 200, "dispatch": 2, "shift": 2}.items():
        env, sizes, calls = Desk(task), [], []
        for seed in range(seeds):
            run = Run.start(env, seed).play(following(env.policies["reference"]))
            texts = [system(env, native_tools=False)["content"], *map(json.dumps, run.actions)]
            texts += [run.view(step)["describe"] for step in range(len(run.actions))]
            sizes.append(sum(len(tokenizer.encode(text).ids) for text in texts))
            calls.append(len(run.actions))
        tokens = f"{statistics.fmean(sizes):,.0f} tokens (at most {max(sizes):,})"
        print(f"{task}: {tokens}, {statistics.fmean(calls):.1f} calls ({min(calls)} to {max(calls)})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shifts", type=int, default=7)
    parser.add_argument("--tokens", nargs="?", const="HuggingFaceTB/SmolLM2-135M-Instruct", metavar="TOKENIZER")
    arguments = parser.parse_args()
    if arguments.tokens:
        count_tokens(arguments.tokens)
        return

    speed = ticket_speed()
    print(f"ticket: {speed:,.0f} steps/s, for a target of {STEPS_PER_SECOND:,}", flush=True)
    scripts = {seed: calls for seed in range(arguments.shifts) if (calls := long_shift(seed))}
    with deployment() as stack, httpx.Client(base_url=stack.url, timeout=120, trust_env=False) as client:
        tenths, lasts, endings, sizes = zip(*(play_shift(client, *each) for each in scripts.items()), strict=True)
    tenth, last, ending = map(statistics.median, (tenths, lasts, endings))
    print(f"shift, median of {len(sizes)}: step 10 takes {tenth * 1000:.1f} ms and step {CALLS} {last * 1000:.1f} ms")
    print(f"  the ending, which waits for the solver, takes {ending:.1f} s")
    print(f"  the largest stored episode is {max(sizes) / 1000:,.0f} kB, for a limit of {STORED_BYTES // 1000:,}")
    sys.exit(speed < STEPS_PER_SECOND or last > SLOWDOWN * tenth or max(sizes) >= STORED_BYTES)


if __name__ == "__main__":
    main()
