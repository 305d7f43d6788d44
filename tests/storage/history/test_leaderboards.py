from opsgym.wire.history import LeaderboardQuery
from opsgym_storage.leaderboards import leaderboard
from opsgym_storage.ranking import Competitor, Result, rank
from tests.storage.history.records import EASY, HARD, record


def boards(store, **query):
    return leaderboard(store.database, "p", LeaderboardQuery(**query), 100).items


def player(score=1.0, **seeds):
    return Competitor({task: dict.fromkeys(each, Result(score, 0)) for task, each in seeds.items()})


def test_no_agent_gains_by_easy_tasks_or_other_seeds(store):
    both = {"tasks": (EASY, HARD), "episodes": 4}
    store.evaluate("steady", lambda trial: 0.6, **both)
    store.evaluate("wide", lambda trial: 0.5 if trial.seed < 4 else 1, **both | {"episodes": 8})
    store.evaluate("picky", tasks=(EASY,), episodes=4)
    store.evaluate("elsewhere", **both, seed=100)
    store.evaluate("down", lambda trial: None, episodes=1)
    store.evaluate("practised", episodes=1, split="train")
    store.add(record(agent="by hand"), record(agent="steady"))

    [board] = boards(store)
    assert board.tasks == {EASY: 4, HARD: 4}
    assert [(each.rank, each.agent, each.mean_score, each.scenarios, each.note) for each in board.entrants] == [
        (1, "steady", 0.6, 8, None),
        (2, "wide", 0.5, 16, None),
        (None, "down", None, 0, "It has no graded episode."),
        (None, "elsewhere", 1, 8, "It has played only 0 of the board's 8 scenarios."),
        (None, "picky", 1, 4, f"It has no grade in {HARD}."),
    ]
    assert board.entrants[2].errored == 1
    assert boards(store, task=EASY)[0].entrants[0].agent == "picky"
    assert [each.agent for each in boards(store, split="train")[0].entrants] == ["practised"]


def test_one_name_with_another_model_prompt_sampling_or_config_is_kept_apart(store):
    same = [store.evaluate(model="m", episodes=1, token_cap=cap) for cap in (None, 5)]
    for change in ({"model": "n"}, {"system_prompt": "Hurry."}, {"sampling": {"top_p": 0.5}}, {"config": {"a": 1}}):
        store.evaluate(score=lambda trial: 0, **{"model": "m"} | change, episodes=1)
    usual, other = sorted(boards(store), key=lambda board: -len(board.entrants))
    assert ([each.rank for each in usual.entrants], len(other.entrants)) == ([1, 2, 2, 2], 1)
    assert usual.entrants[0].evaluations == same
    assert {(each.models["a"], each.system_prompt, each.sampling.top_p) for each in usual.entrants[1:]} == {
        ("n", None, None),
        ("m", "Hurry.", None),
        ("m", None, 0.5),
    }
    assert len(store.ids(setup=usual.entrants[1].setup, rules=usual.rules)) == 1


def test_a_brief_try_cannot_shrink_the_board_but_an_errored_scenario_drops_out_for_all():
    tasks, standings = rank([player(a=[0]), player(a=range(20)), player(a=range(1, 20)), player(a=range(1000))])
    assert (tasks, [each["rank"] for each in standings]) == ({"a": 19}, [None, 1, 1, 1])


def test_the_largest_field_is_ranked_and_not_the_widest_agent():
    tasks, standings = rank([player(a=range(100, 900)), player(a=range(20)), player(0.5, a=range(20))])
    assert (tasks, [each["rank"] for each in standings]) == ({"a": 20}, [None, 1, 2])


def test_nobody_is_ranked_unless_somebody_has_played_every_task():
    assert [each["rank"] for each in rank([player(a=[0]), player(b=[0])])[1]] == [None, None]


def test_a_gap_is_clear_only_if_its_interval_says_so():
    standings = rank([player(score, a=range(20)) for score in (1, 0.99, 0.2)])[1]
    assert [each["clearly_behind"] for each in standings] == [False, False, True]
