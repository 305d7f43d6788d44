import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opsgym
from opsgym.envs.office import Office
from opsgym.envs.office.policies import correct, open_cells, triage
from opsgym.errors import InvalidInput


def mend(cell, value):
    row_id, column = cell.split(".")
    return correct({"row_id": row_id}, column, value)


def causes(grade):
    return [(each["code"], each["step"], each["lost"]) for each in grade["causes"]]


def clean_cells(observation, answers):
    return [(row, column) for row, column in open_cells(observation) if f"{row['row_id']}.{column}" not in answers]


@pytest.mark.parametrize(
    ("category", "priority", "credit", "reward"),
    [(True, True, 1, 1), (True, False, 0.6, 0.68), (False, True, 0.4, 0.52), (False, False, 0, 0)],
)
def test_a_mail_is_six_tenths_category_and_four_tenths_priority(start, category, priority, credit, reward):
    env, _, answers = start("email_triage")
    item, right = next(iter(answers.items()))
    other = "other" if right["category"] != "other" else "spam"
    given = triage(item, right["category"] if category else other, (right["priority"] + (not priority)) % 6)
    observation, paid, _, info = env.step(given)
    assert (paid, env.end()["score"]) == (reward, credit / 8)
    assert observation["info"]["reward_breakdown"] == info["reward_breakdown"]
    assert list(observation["triaged"]) == [item] and item not in str(observation["emails"])


def test_the_first_answer_counts_although_the_feedback_gives_the_right_one(start):
    env, _, answers = start("email_triage")
    item, right = next((item, each) for item, each in answers.items() if each["priority"])
    *_, info = env.step(triage(item, "spam", 0))
    assert f"{right['category']}, priority {right['priority']}" in info["explanation"]
    _, reward, _, info = env.step(triage(item, **right))
    assert (reward, info["valid"], env.end()["score"]) == (0, False, 0)


def test_case_and_padding_do_not_matter_in_ids_and_names(start):
    env, _, answers = start("email_triage")
    item, right = next(iter(answers.items()))
    assert env.step(triage(f" #{item.lower()}", f"{right['category'].title()}.", str(right["priority"])))[1] == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"email_id": "M-1"}, "no mail 'M-1'"),
        ({"priority": None}, "needs email_id, category and priority"),
        ({"priority": 6}, "from 0 to 5"),
        ({"category": "billing or spam"}, "no category"),
        ({"type": "correct_cell"}, "not part of email_triage"),
    ],
)
def test_a_refused_action_uses_a_step_and_leaves_the_item_open(start, change, cause):
    env, _, answers = start("email_triage")
    item, right = next(iter(answers.items()))
    observation, reward, _, info = env.step(triage(item, **right) | change)
    assert (observation["step_index"], reward, info["valid"]) == (1, 0, False) and cause in info["explanation"]
    assert env.step(triage(item, **right))[1] == 1


@pytest.mark.parametrize("body", [{}, {"type": "delete"}, {"type": "noop", "mail": 1}, {"type": "noop", "value": {}}])
def test_a_body_that_is_no_action_changes_nothing(start, body):
    env, *_ = start("email_triage")
    with pytest.raises(InvalidInput):
        env.step(body)
    assert env.state()["step_count"] == 0


def test_a_spoilt_cell_cancels_a_mended_one_in_the_score_and_in_the_return(start):
    env, observation, answers = start("data_cleaning")
    row, column = clean_cells(observation, answers)[0]
    env.step(correct(row, column, "x"))
    assert not env.step(correct(row, column, row[column]))[3]["valid"]
    rewards = [env.step(mend(cell, value))[1] for cell, value in answers.items()]
    assert rewards == [0] + [1] * 9
    grade = env.grade()
    assert (grade["score"], grade["success"], grade["breakdown"]) == (0.9, True, {"mended": 1, "spoilt": -0.1})
    assert causes(grade) == [("clean_cell_spoilt", 1, 0.1)]


def test_a_cell_spoilt_last_takes_back_the_reward_of_a_mended_one(start):
    env, observation, answers = start("data_cleaning", max_steps=2)
    assert env.step(mend(*next(iter(answers.items()))))[1] == 1
    observation, reward, _, info = env.step(correct(*clean_cells(observation, answers)[0], "x"))
    assert (reward, env.state()["total_reward"]) == (-1, 0)
    assert observation["info"]["reward_breakdown"] == info["reward_breakdown"] == {"settlement": -1}


@pytest.mark.parametrize(
    ("right", "given", "expected"),
    [
        (("spam", 0), ("billing", 2), [("spam_missed", 1, 0.125)]),
        (("billing", 2), ("spam", 0), [("real_mail_as_spam", 1, 0.125)]),
        (("billing", 2), ("other", 1), [("wrong_category", 1, 0.075), ("priority_too_low", 1, 0.05)]),
        (("billing", 2), ("billing", 3), [("priority_too_high", 1, 0.05)]),
    ],
)
def test_a_misfiled_mail_has_its_cause(start, right, given, expected):
    env, item = next(
        (env, item)
        for env, _, answers in (start("email_triage", seed) for seed in range(50))
        for item, each in answers.items()
        if tuple(each.values()) == right
    )
    env.step(triage(item, *given))
    assert causes(env.end()) == [("mail_unanswered", None, 0.875), *expected]


@pytest.mark.parametrize(("invalid", "code", "step"), [(1, "dirty_cell_missed", None), (13, "invalid_actions", 2)])
def test_work_left_undone_is_put_down_to_invalid_actions_if_they_used_most_of_the_steps(start, invalid, code, step):
    env, _, answers = start("data_cleaning")
    cell = next(iter(answers))
    for action in [mend(cell, "x"), *[None] * invalid, *[{"type": "noop"}] * (14 - invalid)]:
        env.step(action)
    assert causes(env.grade()) == [(code, step, 0.9), (f"wrong_{cell.partition('.')[2]}", 1, 0.1)]


def test_a_table_never_scores_under_zero(start):
    env, observation, answers = start("data_cleaning")
    env.step(correct(*clean_cells(observation, answers)[0], "x"))
    grade = env.end()
    assert grade["score"] == 0 and [code for code, *_ in causes(grade)] == ["dirty_cell_missed", "clean_cell_spoilt"]


def test_writing_a_clean_cell_unchanged_costs_only_the_step(start):
    env, observation, answers = start("data_cleaning")
    row, column = clean_cells(observation, answers)[0]
    assert env.step(correct(row, column, f" {row[column]} "))[1] == 0
    assert sum(env.step(mend(cell, value))[1] for cell, value in answers.items()) == 10


def test_a_dirty_cell_has_one_try(start):
    env, _, answers = start("data_cleaning")
    cell, value = next(iter(answers.items()))
    assert [env.step(mend(cell, each))[1] for each in (f"{value}.", value)] == [0, 0]


def test_the_status_does_not_say_which_cells_are_dirty(start):
    env, *_ = start("data_cleaning")
    assert env.step({"type": "request_status"})[3]["explanation"] == "Dirty cells without an answer: 10."


@pytest.mark.parametrize("task", Office.tasks)
def test_idling_scores_nothing_and_only_the_ends_carry_the_rules_and_the_score(start, task):
    env, first, answers = start(task)
    seen = [env.step({"type": "noop"})[0] for _ in range(first["max_steps"])]
    assert first["max_steps"] == -(-len(answers) * 3 // 2)
    assert first["info"]["rules"] == Office(task).rules() and "settlement" not in Office(task).describe(first, None)
    assert {key for each in seen[:-1] for key in each["info"]} == {"objective", "completion_rule", "reward_breakdown"}
    assert (seen[-1]["status"], seen[-1]["info"]["final_score"], env.state()["total_reward"]) == ("step_limit", 0, 0)


def test_the_config_changes_the_grade_and_the_rules_together(start):
    env, first, answers = start("email_triage", category_weight=1, success_from=0.125, max_steps=1)
    item, right = next(iter(answers.items()))
    env.step(triage(item, right["category"], 5 - right["priority"]))
    grade = env.grade()
    assert (grade["score"], grade["success"], grade["breakdown"]) == (0.125, True, {"category": 0.125, "priority": 0})
    assert "100% for the right category" in first["info"]["rules"] and "at least 0.125" in first["info"]["rules"]
    with pytest.raises(InvalidInput, match="more than 1"):
        Office(config={"rewards": {"progress": 0.5}})


TEXT = st.sampled_from(["spam", "email", "date", "resolve", "escalate", "", "{0}", "é" * 20_000]) | st.text()


@settings(max_examples=40)
@given(st.sampled_from(list(Office.tasks)), st.data())
def test_no_well_formed_action_raises_or_pays_out_of_range_or_swells_the_state(task, data):
    env = opsgym.make("office", task)
    env.reset(0)
    start = env.state()["state"]
    ids = st.sampled_from([each.partition(".")[0] for each in start["work"]["answers"]])
    texts = ("category", "column", "value", "intent", "reply", "escalation_reason", "ground", "next_step", "figure")
    actions = st.fixed_dictionaries(
        {"type": st.sampled_from(["triage_email", "correct_cell", "support_decision"]), "priority": st.integers(-1, 6)}
        | dict.fromkeys(("email_id", "row_id", "ticket_id"), ids)
        | dict.fromkeys(texts, TEXT)
        | {"resolution_steps": st.lists(TEXT, max_size=3)}
    )
    for action in data.draw(st.lists(actions, max_size=4)):
        assert 0 <= env.step(action)[1] <= 1
    assert len(json.dumps(env.state()["state"], ensure_ascii=False)) < len(json.dumps(start)) + 1500
