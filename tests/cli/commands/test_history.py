import json
import re

from opsgym.api.history import EpisodeFilter, PlayedFilter
from opsgym_cli import options
from tests.support.api import Api


def test_the_command_line_has_every_filter():
    assert list(vars(options.RunFilters())) == list(PlayedFilter.model_fields)
    assert list(vars(options.EpisodeFilters())) == list(EpisodeFilter.model_fields)


def test_reports_and_episodes_name_the_causes_of_lost_score(cli, local):
    def said(*command, **more):
        return " ".join(cli(*command, OPSGYM_URL=local.url, **more).stdout.split())

    with Api(local.url) as api:
        a, b = (api.submit(each, env="supply", tasks=["v2_train_easy"], episodes=1) for each in ("noop", "naive"))
        cause = api.finished(a)["summary"]["overall"]["causes"][0]
        api.finished(b)
    line = f"{cause['code']}: 1 episode, {cause['lost']:.3f} of the score. {cause['message']}"
    for report in (said("evaluations", "show", a), said("episodes", "failures", "--evaluation", a)):
        assert line in report and cause["example"] in report
    assert f"{cause['code']} {cause['message']}" in said("compare", a, b)
    assert cause["example"] in said("episodes", "list", "--evaluation", a, "--cause", cause["code"])
    assert f"{cause['message']} ({cause['code']})" in said("episodes", "show", cause["example"])

    played = said("play", "supply", "--task", "v2_train_easy", input="quit\n")
    shown = said("episodes", "show", re.search(r"episodes show (\w+)", played)[1])
    assert all("settlement of" in each and "Lost " in each for each in (played, shown))


def test_the_history_commands_print_the_stored_results(cli, serve, tmp_path):
    api = Api(url := serve().url)
    three = ["order_tracking", "shipment_rerouting", "stockout_crisis"]
    for agent, tasks in (("reference", three), ("random", three), ("baseline", three[:1])):
        api.finished(api.submit(agent, tasks=tasks, episodes=2))

    def said(command):
        return " ".join(cli(*command.split(), OPSGYM_URL=url).stdout.split())

    board = said("leaderboard")
    assert "- reference 1.000" in board and "add --episodes 2" in board
    board = said("leaderboard --episodes 2 --task stockout_crisis")
    assert "1 reference 1.000" in board and "2 random" in board
    assert "Not ranked: baseline" in said("leaderboard --episodes 2")
    assert re.search(r"test split .* reference s\w+ 6 6 1.000", said("episodes aggregates --by agent --min-score 1"))
    assert re.search(r"agent random, setup \w+: 6 of 6 failed", said("episodes failures --by agent"))
    assert json.loads(said("export --agent baseline --seed 1"))["agent"] == "baseline"
    said("export --output rows.csv --tool get_tracking --tool update_crm --agent reference")
    assert len((tmp_path / "rows.csv").read_text().splitlines()) == 7

    assert ".xlsx" in cli("export", "--output", "rows.xlsx", status=1, OPSGYM_URL=url).stderr
    assert not (tmp_path / "rows.xlsx").exists()

    assert "--all" in cli("episodes", "delete", "--yes", status=1, OPSGYM_URL=url).stderr
    assert "would delete 2 episodes and 1 evaluation." in said("episodes delete --task order_tracking")
    assert "1 evaluation. Kept: 4 episodes" in said("episodes delete --task order_tracking --yes")
    assert len(api.episodes()) == 12
