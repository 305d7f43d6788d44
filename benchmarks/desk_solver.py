"""Measures how long HiGHS takes to prove a region of the desk, and how far simple planners are from its optimum.

It exits with 1 if the median solve takes 5 s of CPU or more, or if any solve takes a minute.

    python benchmarks/desk_solver.py --seeds 500
"""

import argparse
import statistics
import sys
import time
from random import Random

from opsgym.envs.desk.planning import PlanningConfig, generate_regions, greedy, optimum
from opsgym.envs.desk.planning.heuristics import improvements

MEDIAN_TARGET_S = 5
LONGEST_TARGET_S = 60


def measure(seed: int, orders: int) -> dict[str, float]:
    (region,) = generate_regions(Random(seed), 1, orders)
    start = time.process_time()
    best = optimum(region).cost()
    seconds = time.process_time() - start
    first = greedy(region)
    improved = min([first.cost(), *(plan.cost() for _, plan in improvements(first))])
    return {
        "solve, CPU seconds": seconds,
        "optimum, dollars": best,
        "greedy, % over": 100 * (first.cost() / best - 1),
        "greedy and local search, % over": 100 * (improved / best - 1),
        "booking nothing, % over": 100 * (region.cost() / best - 1),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=500, help="how many regions to solve, at least 2")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--orders", type=int, default=PlanningConfig().orders, help="in each region")
    args = parser.parse_args()

    rows = []
    for seed in range(args.first_seed, args.first_seed + args.seeds):
        rows.append(measure(seed, args.orders))
        print(seed, *(f"{value:.2f}" for value in rows[-1].values()), file=sys.stderr)

    print(f"{args.seeds} regions of {args.orders} orders")
    print(f"{'':32}{'least':>9}{'5%':>9}{'median':>9}{'95%':>9}{'most':>9}")
    for name in rows[0]:
        values = [row[name] for row in rows]
        low, *_, high = statistics.quantiles(values, n=20, method="inclusive")
        figures = (min(values), low, statistics.median(values), high, max(values))
        print(f"{name:32}" + "".join(f"{figure:9.1f}" for figure in figures))
    seconds = [row["solve, CPU seconds"] for row in rows]
    return int(statistics.median(seconds) >= MEDIAN_TARGET_S or max(seconds) >= LONGEST_TARGET_S)


if __name__ == "__main__":
    sys.exit(main())
