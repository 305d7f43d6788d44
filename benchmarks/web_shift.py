"""How quickly the web app opens a long stored shift, scrolls it and steps through it: python -m benchmarks.web_shift

The reference plays a shift of the default size on a local server, with extra reads that bring it to 150 calls.
"""

import argparse
import os
import tempfile
from collections import defaultdict
from pathlib import Path
from random import Random
from statistics import median

from opsgym.envs.desk import Desk
from opsgym.envs.desk.policies import reference
from opsgym.episode import Episode
from tests.support.api import Api, act, ok
from tests.support.local import LocalServer
from tests.web.chromium import chromium

CALLS = 150
# From the start of the navigation, which loads the whole app, until the frame that has every step.
OPEN = """new Promise((done) => {
    const look = () => {
        if (document.querySelector("main")?.ariaBusy !== "false") return requestAnimationFrame(look);
        setTimeout(() => done([document.querySelectorAll(".step").length, performance.now()]));
    };
    look();
})"""
# The length of each frame, while each scrolls the list of steps by a 150th, or shows the next step.
FRAMES = """async ([kind, count]) => {
    const [log, lengths] = [document.querySelector(".log"), []];
    let last = await new Promise(requestAnimationFrame);
    for (let number = 1; number <= count; number++) {
        if (kind === "scroll") log.scrollTop = (log.scrollHeight * number) / count;
        else document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "j", bubbles: true }));
        const now = await new Promise(requestAnimationFrame);
        lengths.push(now - last);
        last = now;
    }
    return lengths;
}"""


def store_shift(api: Api) -> str:
    episode, actions = Episode.start(Desk("shift"), "train", 0), []
    while not episode.progress.done:
        actions.append(reference(episode.state, Random(0)))
        episode, _ = episode.step(actions[-1])
    reads = [act("view_region", region_id="north")] * (CALLS - len(actions))  # the largest answer
    stored = api.start("shift", env="desk")
    for action in (*actions[:-1], *reads, actions[-1]):
        ok(api.step(stored, action))
    api.wait_stored(stored)
    return stored


def measure(address: str, rounds: int) -> tuple[dict, dict]:
    """By kind of work, the ms that passed, and the ms of CPU that the page's main thread used."""
    passed, used = defaultdict(list), defaultdict(list)
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        devtools = page.context.new_cdp_session(page)
        devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

        def cpu() -> float:
            metrics = devtools.send("Performance.getMetrics")["metrics"]
            return 1000 * next(each["value"] for each in metrics if each["name"] == "TaskDuration")

        for _ in range(rounds):
            page.goto("about:blank")
            page.goto(address)  # the count of CPU starts again with each document
            steps, taken = page.evaluate(OPEN)
            assert steps >= CALLS, steps
            passed["open"].append(taken)
            used["open"].append(cpu())
            for kind in ("scroll", "step"):
                before = cpu()
                # The last step would start the solver, which takes a core from the browser.
                passed[kind] += page.evaluate(FRAMES, [kind, steps - 1])
                used[kind].append((cpu() - before) / (steps - 1))
            assert f"step={steps - 1}" in page.url, page.url
    print(f"A shift of {steps} calls, opened {rounds} times")
    return passed, used


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        server = LocalServer(Path(folder)).start().wait_ready()
        try:
            passed, used = measure(f"{server.url}/#/episodes/{store_shift(Api(server.url))}?step=0", rounds)
        finally:
            server.stop()
    print(f"{'ms':20}{'median':>8}{'longest':>9}{'CPU':>6}")
    for kind, name in (("open", "opening"), ("scroll", "a scrolled frame"), ("step", "a stepped frame")):
        print(f"{name:20}{median(passed[kind]):8.0f}{max(passed[kind]):9.0f}{median(used[kind]):6.0f}")
    print(f"{os.cpu_count()} cores. Load: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
