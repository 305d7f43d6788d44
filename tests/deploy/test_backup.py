import re
import shlex
import subprocess

from tests.support import programs
from tests.support.api import TELL, TRACK, Api, ok


def documented(program, url, **streams):
    """Runs the command as the operations page has it, on this database."""
    [flags] = re.findall(rf"postgres {program} (.*) [<>]", (programs.ROOT / "docs/operations.md").read_text())
    flags = shlex.split(flags.replace("--dbname opsgym", f"--dbname {url}"))
    return subprocess.run([programs.find(program), *flags], check=True, stdout=subprocess.PIPE, **streams).stdout


def test_a_dump_restored_into_an_empty_database_gives_the_same_history(stack, another, cli):
    key = stack.new_key("--project", "backed-up")["key"]

    def client(url):
        return Api(re.sub("//(.*@)?", f"//:{key}@", url))

    def history(api):
        reads = ["/v1/episodes?tag=kept", "/v1/evaluations", f"/v1/evaluations/{evaluation}", "/v1/leaderboard"]
        return [api.episode(each["id"]) for each in api.episodes()], [ok(api.get(path)) for path in reads]

    with client(stack.url) as api:
        episode = api.start(tags=["kept"])
        ok(api.step(episode, TRACK, turn={"content": "Suivi: ñ 貨 \\ \t 😀"}))
        ok(api.step(episode, TELL))
        api.wait_stored(episode)
        api.finished(evaluation := api.submit("baseline", episodes=2))
        before = history(api)
    assert len(before[0]) == 9 and len(before[1][0]["items"]) == 1

    source = stack.variables("migrate")["OPSGYM_DATABASE_URL"]
    stack.sql("CREATE DATABASE restored")
    target = re.sub("/opsgym$", "/restored", source)
    documented("pg_restore", target, input=documented("pg_dump", source))
    cli("migrate", OPSGYM_DATABASE_URL=target)
    with client(another("gateway", OPSGYM_DATABASE_URL=target).url) as api:
        assert history(api) == before
    # The identity is kept, so the same Redis can go on archiving into the restored database.
    assert stack.sql("SELECT id FROM identity", database="restored") == stack.sql("SELECT id FROM identity")
