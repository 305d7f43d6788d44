"""How long the web app's History takes to open, on a small and a large history: python -m benchmarks.web_history

It starts two of the deployments that the tests use, and fills them as benchmarks.history does. Chromium opens each
view on one and then on the other, so that a busy moment falls on both. It needs about 1 GB of disk.
"""

import argparse
import os
import statistics
from collections import defaultdict
from contextlib import ExitStack

from benchmarks.history.data import fill, play_templates
from benchmarks.stack import deployment
from tests.support.api import Api
from tests.web.chromium import chromium

SIZES = (1_000, 100_000)
VIEWS = {
    "no filter": "",
    "task": "env=logistics&task=stockout_crisis",
    "agent and tag": "agent=agent0&tag=run0",
    "failures, worst first": "success=false&sort=worst",
}
# From the start of the navigation, which loads the whole app, until the frame that has the rows.
DRAWN = """new Promise((done) => {
    const look = () => {
        if (document.querySelector("main")?.ariaBusy !== "false") return requestAnimationFrame(look);
        const query = performance.getEntriesByType("resource").find(({ name }) => name.includes("v1/episodes"));
        done([document.querySelectorAll("tbody tr").length, performance.now(), query.duration]);
    };
    look();
})"""


def measure(urls: dict[int, str], keys: dict[int, str], rounds: int) -> dict:
    times = defaultdict(list)
    with chromium() as browser:
        pages = {size: browser.new_page() for size in SIZES}
        for size, page in pages.items():
            page.goto(f"{urls[size]}/#/key")
            page.get_by_label("Key", exact=True).fill(keys[size])
            page.get_by_role("button", name="Use this key").click()
            page.get_by_role("heading", name="Play").wait_for()
        for number in range(rounds + 1):
            for name, query in VIEWS.items():
                for size in SIZES[:: 1 if number % 2 else -1]:
                    pages[size].goto("about:blank")
                    pages[size].goto(f"{urls[size]}/#/history?{query}")
                    rows, *taken = pages[size].evaluate(DRAWN)
                    assert rows == 50, (name, size, rows)
                    if number:  # the first round warms the caches
                        times[name, size].append(taken)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    rounds, urls, keys = parser.parse_args().rounds, {}, {}
    with ExitStack() as stacks:
        for size in SIZES:
            stack = stacks.enter_context(deployment())
            play_templates(stack, Api(stack.url))
            fill(stack, size)
            assert stack.sql("SELECT count(*) FROM episodes") == [(size,)]
            urls[size], keys[size] = stack.bare_url, stack.key
            print(f"{size:,} episodes are stored.", flush=True)
        times = measure(urls, keys, rounds)

    print(f"Median ms of {rounds} openings, at {SIZES[0]:,} and at {SIZES[1]:,} episodes")
    print(f"{'view':24}{'page drawn':>16}{'ratio':>7}{'its query':>16}{'ratio':>7}")
    for name in VIEWS:
        small, large = (map(statistics.median, zip(*times[name, size], strict=True)) for size in SIZES)
        pairs = zip(small, large, strict=True)
        print(f"{name:24}" + "".join(f"{few:8.0f}{many:8.0f}{many / few:7.2f}" for few, many in pairs))
    print(f"{os.cpu_count()} cores. Load: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
