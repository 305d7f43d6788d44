"""Counts the tokens that a model reads in supply, over baseline play. Needs `pip install 'tokenizers>=1'`."""

import argparse
import json
from collections import defaultdict
from random import Random
from statistics import fmean

from tokenizers import Tokenizer

from opsgym.envs.supply import Supply
from opsgym.episode import Episode


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=["v2_train_easy", "hard"])
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    arguments = parser.parse_args()
    tokenizer = Tokenizer.from_pretrained(arguments.tokenizer).compile()

    def count(text: str) -> int:
        return len(tokenizer.encode(text).ids)

    print("| Task | Reader | View: mean, most | Rules | Tool schema |\n|---|---|---|---|---|")
    for task in arguments.tasks:
        env = Supply(task)
        seats, sizes = env.seats(), defaultdict(list)
        everyone = Supply(task, options={"role": "warehouse"})
        for seed in range(30):
            episode = Episode.start(env, "test", seed)
            while not episode.progress.done:
                observation = episode.observe()
                for seat in seats.values():
                    sizes[seat.role].append(count(seat.describe(observation, None)))
                sizes["all"].append(count(everyone.describe({"warehouses": observation["warehouses"]}, None)))
                episode, _ = episode.step(env.policies["baseline"](observation, Random()))
        for reader, key, interface in (
            ("The center", "center", seats["center"]),
            ("One warehouse", "warehouse", seats["north"]),
            ("All the warehouses at once", "all", everyone),
        ):
            fixed = f"{count(interface.rules())} | {count(json.dumps(interface.tools()))}"
            print(f"| `{task}` | {reader} | {fmean(sizes[key]):.0f}, {max(sizes[key])} | {fixed} |")


if __name__ == "__main__":
    main()
