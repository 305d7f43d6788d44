"""Datasets over REST: adding, evaluating, exporting and deleting them, and who may see what."""

import csv
import io
import json
import zipfile
from statistics import fmean

import pytest

import opsgym
from opsgym import Conflict, InvalidInput, NotFound, replay
from tests.gateway.marks import local_only
from tests.support.api import Api, ok, problem
from tests.support.model import call, completion
from tests.support.tables import delimited, excel

# Each ticket's text is what the scripted model does with it.
ROWS = [
    ("say a", "a"),
    ("say a again", "a"),
    ("say b", "a"),
    ("=say b", "b"),
    ("say c", "b"),
    ("say z", "b"),
    ("fail", "c"),
]
FIELDS = {"text": "message", "label": "team"}


def answering(request):
    words = request["messages"][1]["content"].partition("\n")[2].split()
    if words == ["fail"]:
        return 400, {"error": {"message": "No."}}
    return completion(calls=[call("classify", json.dumps({"team": words[1]}))])


@pytest.fixture
def add(client, tmp_path):
    def add(name, rows=ROWS, **fields):
        (path := tmp_path / "rows.csv").write_bytes(delimited([("message", "team"), *rows]))
        return client.add_dataset(path, name, **FIELDS | fields)

    yield add
    for name in {each.name for each in client.datasets().items}:
        client.delete_dataset(name)


def evaluate(api, dataset, agent="baseline", **fields):
    return api.finished(api.submit(agent, env="triage", dataset=dataset, **fields))


def test_every_row_is_scored_as_in_the_export_and_episodes_outlive_the_dataset(api, client, add, model):
    model.script = answering
    dataset = add("tickets", policy="Be fair.")
    evaluation = evaluate(api, "tickets", "priced", seed=3)
    assert evaluation["dataset"] == f"tickets@{dataset.version}"
    assert "Be fair." in model.requests[0]["messages"][0]["content"]
    assert client.delete_dataset("tickets").versions == [dataset.version]
    problem(api.post(f"/v1/evaluations/{evaluation['id']}/resume"), 404, "unknown_dataset")

    scores = client.evaluation(evaluation["id"]).summary.labels["team"]
    assert (scores.episodes, scores.unanswered, evaluation["counts"]["errored"]) == (7, 2, 1)
    expected = (3 / 7, fmean((4 / 5, 2 / 5, 0)), 3 / 7)
    assert (scores.accuracy, scores.macro_f1, scores.majority_accuracy) == pytest.approx(expected, abs=1e-6)
    assert {(each.label, each.answer) for each in scores.confusions} == {
        ("a", "b"),
        ("b", "c"),
        ("b", None),
        ("c", None),
    }

    client.export(file := io.BytesIO(), evaluation=evaluation["id"], format="rows")
    lines = sorted(csv.DictReader(io.StringIO(file.getvalue().decode("utf-8-sig"))), key=lambda each: each["row"])
    assert [(each["label"], each["answer"]) for each in lines] == [
        (label, answer) for (_, label), answer in zip(ROWS, [*"aabbc", "", ""], strict=True)
    ]
    assert lines[3]["text"] == "'=say b"
    for line in lines[:-1]:
        replay.verify(client.episode(line["episode"]))
    [fork] = client.fork(lines[2]["episode"], step=0)
    assert client.episode(fork.id).dataset_row is None
    assert client.step(fork, {"labels": {"team": "a"}}).grade["success"]


@local_only
def test_versions_are_never_pooled(api, client, add):
    old, new = add("changing", ROWS[1:]), add("changing", ROWS[2:])
    assert [each.version for each in client.datasets().items] == [new.version, old.version]
    first, second = (evaluate(api, name, tags=["versions"]) for name in (f"changing@{old.version}", "changing"))
    with pytest.raises(Conflict, match=f"{old.version}.*{new.version}"):
        client.compare(first["id"], second["id"])
    assert len(client.aggregates(tag="versions").items) == 2
    boards = client.leaderboard(tag="versions").items
    assert sorted((board.tasks["dataset"], board.entrants[0].rank) for board in boards) == [(5, 1), (6, 1)]
    assert client.delete_dataset(f"changing@{new.version}").versions == [new.version]
    with pytest.raises(NotFound, match=old.version):
        client.dataset(f"changing@{new.version}")


def test_the_splits_share_no_row_and_seeds_go_round_them(api, add):
    dataset = add("split", holdout=0.5)

    def texts(split, seeds):
        with opsgym.make("triage", dataset="split", split=split, url=str(api.base_url)) as env:
            assert "- c" in env.rules()
            return [env.reset()["text"] for _ in range(seeds)]

    train, test = texts("train", dataset.splits["train"] + 1), texts("test", dataset.splits["test"])
    assert (sorted(train[1:] + test), train[-1]) == (sorted(text for text, _ in ROWS), train[0])
    request = {"env": "triage", "agent": "noop", "dataset": "split"}
    for code, fields in {
        "too_few_rows": {"episodes": 7},
        "unknown_split": {"split": "validation"},
        "no_dataset_task": {"env": "spatial"},
        "invalid_request": {"tasks": ["full_triage"]},
    }.items():
        problem(api.post("/v1/evaluations", json=request | fields), 422, code)


@local_only
def test_a_refused_upload_stores_nothing(api, client, add):
    with pytest.raises(InvalidInput, match="line 9"):
        add("broken", [*ROWS, ("No label", "")])
    problem(api.post("/v1/datasets", json=FIELDS), 422, "invalid_request")
    problem(api.post("/v1/datasets", data=FIELDS | {"name": "a b"}, files={"file": b"x"}), 422, "invalid_request")
    assert client.datasets().items == []


@pytest.mark.slow
def test_a_file_past_a_limit_is_refused_and_the_server_goes_on(serve):
    api = Api(serve(OPSGYM_MAX_DATASET_BYTES=16 << 20).url)
    with zipfile.ZipFile(io.BytesIO(excel(Tickets=ROWS))) as book, zipfile.ZipFile(file := io.BytesIO(), "w") as wide:
        for name in book.namelist():
            data = book.read(name).replace(b"<c ", b"<c/>" * (25 << 20) * ("sheet1" in name) + b"<c ", 1)
            wide.writestr(name, data, zipfile.ZIP_DEFLATED)
    for data in (b"x" * ((16 << 20) + 1), file.getvalue()):  # the second is small, and unpacks to gigabytes of objects
        problem(api.post("/v1/datasets/preview", files={"file": data}), 413, "file_too_large")
    assert ok(api.post("/v1/datasets/preview", files={"file": delimited(ROWS)}))["sampled"] == 6


@pytest.mark.slow
def test_the_commands_add_evaluate_and_print_rows_as_text(cli, tmp_path):
    (tmp_path / "rows.csv").write_bytes(delimited([("message", "team"), *ROWS, ("x", "[red]\x1b[2J")]))
    (tmp_path / "policy.txt").write_text("Be fair.", "utf-16")
    flags = "--name", "mine", "--text", "message", "--label", "team"
    cli("datasets", "add", "rows.csv", *flags, "--policy", "policy.txt")
    shown, report = cli("datasets", "show", "mine").stdout, cli("eval", "triage", "--dataset", "mine").stdout
    assert "Be fair." in shown and "0.375" in report
    assert all("[red]\\x1b[2J" in each for each in (shown, report))
    (tmp_path / "large.csv").write_bytes(b"x" * 5000)
    assert "5,000" in cli("datasets", "add", "large.csv", *flags, status=1, OPSGYM_MAX_DATASET_BYTES=4096).stderr
