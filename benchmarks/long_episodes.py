"""How an episode's stored size, its prompts and the server's CPU time grow with its length. Linux only.

python -m benchmarks.long_episodes [STEPS ...]
"""

import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.stack import cpu_seconds
from opsgym import registry
from tests.support.api import Api, act, ok
from tests.support.local import LocalServer

# For each environment that a config can make long, a task and a different action for every step, which never ends it.
PLAYS = {
    "logistics": ("order_tracking", lambda n: act("update_crm", order_id="ORD-88421", message=f"This is note {n}.")),
    "office": ("email_triage", lambda n: None),
    "spatial": (None, lambda n: {"answer": f"none {n}"}),
    "triage": (None, lambda n: None),
}


def measure(server: LocalServer, folder: Path, name: str, steps: int) -> str:
    task, action_at = PLAYS[name]
    config = {"max_steps": steps}
    env, api = registry.find(name)(task, config), Api(server.url)
    episode, started, prompts = api.start(task, env=name, config=config), cpu_seconds(server.child.pid), 0
    for number in range(steps):
        reply = ok(api.step(episode, action_at(number), turn="A model's reply."))
        prompts += len(env.describe(reply["observation"], reply["info"]))
        if reply["done"]:
            break
    played, seconds = reply["step"], cpu_seconds(server.child.pid) - started
    api.wait_stored(episode)
    with closing(sqlite3.connect(folder / "history.sqlite")) as history:
        [size] = history.execute("SELECT length(steps) FROM episodes WHERE id = ?", [episode]).fetchone()
    cpu = 1000 * seconds / played
    return (
        f"{name}, {played} steps: {size:,} bytes stored, {prompts:,} characters of prompts, {cpu:.1f} ms of CPU a step"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        server = LocalServer(Path(folder))
        try:
            server.start().wait_ready()
            for name in PLAYS:
                measure(server, Path(folder), name, 1)  # the first episode also pays for imports
                for steps in map(int, sys.argv[1:] or (20, 200)):
                    print(measure(server, Path(folder), name, steps))
        finally:
            server.stop()


if __name__ == "__main__":
    main()
