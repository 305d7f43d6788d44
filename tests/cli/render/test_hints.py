import shlex

from tests.support.model import completion, in_turn

ONE = ("eval", "logistics", "--task", "order_tracking", "--episodes", "1")


def pasted(text, lead):
    return shlex.split(text.rpartition(f"{lead}: opsgym ")[2])


def test_a_suggested_command_names_the_server_and_not_its_key(cli, deployed):
    said = cli(*ONE, "--url", deployed.url).stdout
    assert deployed.key not in said
    assert "order_tracking" in cli(*pasted(said, "Its episodes"), OPSGYM_API_KEY=deployed.key).stdout


def test_a_404_points_at_the_url_and_not_at_a_resume(cli, model):
    model.script = lambda request: (404, {"detail": "Not Found"})
    done = cli(*ONE, "--model", "tiny", "--base-url", model.url, status=1)
    assert "/v1" in done.stderr.splitlines()[-1] and "resume" not in done.stderr


def test_a_cost_cap_with_no_prices_asks_for_them(cli, model):
    said = cli(*ONE, "--model", "tiny", "--base-url", model.url, "--cost-cap", "1", status=1).stderr
    assert "completed" in cli(*("1" if each == "X" else each for each in pasted(said, "To go on"))).stdout


def test_a_failing_model_is_logged_once_and_a_model_that_never_acts_gets_a_hint(cli, model):
    flags = (*ONE, "--model", "tiny", "--base-url", model.url)
    model.script = in_turn(*[(503, {"error": "loading"})] * 2)
    done = cli(*flags)
    assert done.stderr.count("'tiny' is failing") == 1 and "--actions json" not in done.stdout

    model.script = lambda request: completion("I would rather chat.")
    assert "--actions json" in cli(*flags).stdout


def test_a_shortened_id_is_refused_with_the_full_length(cli, local):
    for group in ("episodes", "evaluations"):
        assert "32" in cli(group, "show", "33884000", status=1, OPSGYM_URL=local.url).stderr
