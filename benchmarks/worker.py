"""Evaluates a model that takes 2 s for each of four turns: python -m benchmarks.worker [PART...]

`deployed` and `local` play 2,000 episodes with a max_concurrency of 1,000. `inspect` and `verifiers` play 400 of the
same episodes, 200 at once, and need `make bench-harnesses`. `adaptive` gives no concurrency, to endpoints that allow
200 or 4 requests at once. CPU is that of every process but the model's, less what a run of one episode takes.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import opsgym
from benchmarks.model_server import LATENCY, TURNS, Use, serving, use_of
from benchmarks.stack import cpu_seconds, deployment, peak_megabytes
from tests.support.processes import OPSGYM

ROOT = Path(__file__).parent.parent
PEERS = ROOT / ".venv" / "peers"
Command = Callable[[str, int], list[str]]  # from the endpoint's URL and the number of episodes


class Run(NamedTuple):
    use: Use
    cpu_seconds: float
    megabytes: float
    log: str


def opsgym_eval(flags: str, url: str, episodes: int) -> list[str]:
    model = f"--model scripted --base-url {url} {flags}"
    return [str(OPSGYM), *f"eval logistics --task order_tracking --episodes {episodes} {model} --quiet".split()]


def inspect_eval(url: str, episodes: int) -> list[str]:
    return [f"{PEERS}/inspect-ai/bin/python", "-m", "benchmarks.harnesses.with_inspect", url, str(episodes), "200"]


def verifiers_eval(url: str, episodes: int) -> list[str]:
    flags = f"""with_verifiers --env.taskset.episodes {episodes} --env.agent.harness.id with_verifiers
        --env.agent.runtime.type subprocess --model scripted --client.base-url {url} --client.api-key-var BENCH_API_KEY
        --max-concurrent 200 --no-push --no-rich"""
    return [f"{PEERS}/verifiers/bin/vf-eval", *flags.split()]


def run_command(command: Command, episodes: int, capacity: int = 10**6, *, refuses: bool = False) -> Run:
    paths = os.pathsep.join(str(ROOT / each) for each in ("", "core", "services", "benchmarks/harnesses"))
    with serving(capacity, refuses=refuses) as url, tempfile.TemporaryDirectory() as folder:
        variables = {"PATH": os.environ["PATH"], "HOME": folder, "PYTHONPATH": paths, "BENCH_API_KEY": "none"}
        with (log := Path(folder, "log")).open("w") as output:
            child = subprocess.Popen(command(url, episodes), cwd=folder, env=variables, stdout=output, stderr=output)
            _, status, spent = os.wait4(child.pid, 0)
        if (use := use_of(url)).answered != TURNS * episodes or status:
            raise SystemExit(f"It exited with {status} after {use.answered} answers:\n{log.read_text()[-4000:]}")
        return Run(use, spent.ru_utime + spent.ru_stime, spent.ru_maxrss / 1024, log.read_text())


def report(name: str, run: Run) -> None:
    print(
        f"{name}: {run.cpu_seconds / run.use.answered * 1000:.1f} ms of CPU for each request, {run.megabytes:.0f} MB, "
        f"{run.use.most_in_flight} requests in flight at most and {run.use.steady_rate * LATENCY:.0f} on average, "
        f"{run.use.rate:.0f} requests/s in all",
        flush=True,
    )


def in_one_process(name: str, command: Command, episodes: int) -> Run:
    start_up, run = run_command(command, 1), run_command(command, episodes)
    report(name, run._replace(cpu_seconds=run.cpu_seconds - start_up.cpu_seconds))
    return run


def local(episodes: int) -> None:
    log = in_one_process("local", partial(opsgym_eval, "--max-concurrency 1000"), episodes).log
    print(f"  {len(log.splitlines())} lines of warnings\n{log[:1000]}".rstrip())


def deployed(episodes: int) -> None:
    def evaluate(client: opsgym.Client, model: str, count: int) -> None:
        client.evaluate("logistics", model, tasks=["order_tracking"], episodes=count)
        while (found := client.evaluations(limit=1).items[0]).ended_at is None:
            time.sleep(1)
        if found.counts.completed != count:
            raise SystemExit(f"The evaluation did not complete: {found.counts}")

    with serving() as url, serving() as other_url:
        urls = {"measured": url, "warm-up": other_url}
        models = {name: {"base_url": each, "model": name, "max_concurrency": 1000} for name, each in urls.items()}
        with deployment({"OPSGYM_MODELS": json.dumps(models)}) as stack, opsgym.Client(stack.url) as client:
            parts = {name: each for name, each in stack.processes.items() if each.child.poll() is None}
            evaluate(client, "warm-up", 1)
            before = {name: cpu_seconds(each.child.pid) for name, each in parts.items()}
            evaluate(client, "measured", episodes)
            spent = {name: cpu_seconds(each.child.pid) - before[name] for name, each in parts.items()}
            logs = "".join(parts[name].log.read_text() for name in ("worker", "gateway")).splitlines()
            warnings = [line for line in logs if "warning" in line.lower() or "error" in line.lower()]
            use = use_of(url)
            report("deployed", Run(use, sum(spent.values()), peak_megabytes(stack["worker"].child.pid), ""))
    print("  " + ", ".join(f"{name} {seconds / use.answered * 1000:.2f}" for name, seconds in spent.items()))
    print(f"  {len(warnings)} warnings", *warnings[:5], sep="\n")


def adaptive(episodes: int) -> None:
    for capacity, count in ((200, episodes), (4, 20)):
        for refuses in (True, False):
            use = run_command(partial(opsgym_eval, ""), count, capacity, refuses=refuses).use
            print(
                f"An endpoint that {'refuses' if refuses else 'queues'} past {capacity}: "
                f"{use.rate * LATENCY / capacity:.0%} of its rate in all, {use.steady_rate * LATENCY / capacity:.0%} "
                f"in the middle half, {use.refused} refusals, {use.most_in_flight} in flight at most, no errored trial",
                flush=True,
            )


def main() -> None:
    parts: dict[str, Callable[[int], object]] = {
        "deployed": deployed,
        "local": local,
        "inspect": lambda episodes: in_one_process("Inspect", inspect_eval, episodes // 5),
        "verifiers": lambda episodes: in_one_process("verifiers", verifiers_eval, episodes // 5),
        "adaptive": adaptive,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--episodes", type=int, default=2000)
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments.episodes)


if __name__ == "__main__":
    main()
