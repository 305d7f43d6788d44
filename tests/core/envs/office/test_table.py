import re

import pytest

from opsgym.envs.office import Office
from opsgym.envs.office.policies import clean_value, correct, next_correction
from opsgym.types import Scenario
from tests.support.programs import ROOT

FORMATS = {
    "email": r"[a-z0-9]+([._+-][a-z0-9]+)*@([a-z-]+\.)*(example|example\.(com|net|org))",
    "phone": r"\+[1-9]\d{9,12}",
    "date": r"20\d\d-(0[1-9]|1[0-2])-[0-3]\d",
}


@pytest.fixture(scope="module")
def cells():
    env = Office("data_cleaning")
    tables = [env.generate(Scenario("office", env.task, "test", seed)).work for seed in range(300)]
    return [
        (row.model_dump(), column, table.answers.get(f"{row.row_id}.{column}"))
        for table in tables
        for row in table.rows
        for column in FORMATS
    ]


def test_a_cell_is_dirty_exactly_when_it_breaks_its_format(cells):
    for row, column, answer in cells:
        assert bool(re.fullmatch(FORMATS[column], row[column].strip())) == (answer is None), row
        assert re.fullmatch(FORMATS[column], answer or row[column])


def test_the_right_value_follows_from_the_row(cells):
    assert [(row, column) for row, column, answer in cells if clean_value(row, column) != (answer or row[column])] == []


def test_the_country_decides_many_dates(cells):
    dates = [(row, answer) for row, column, answer in cells if column == "date" and answer and row["country"] == "GB"]
    assert sum(clean_value(row | {"country": "US"}, "date") != answer for row, answer in dates) > len(dates) / 2


@pytest.mark.parametrize(
    ("country", "column", "dirty", "right"),
    [
        ("US", "date", "3/4/21", "2021-03-04"),
        ("GB", "date", "3/4/21", "2021-04-03"),
        ("SE", "date", "21-03-04", "2021-03-04"),
        ("GB", "date", "2021/3/4", "2021-03-04"),
        ("DE", "date", "4. März 2021", "2021-03-04"),
        ("FR", "date", "Thu, 4 Mar 2021", "2021-03-04"),
        ("AU", "date", "2021-03-04T23:10:00", "2021-03-04"),
        ("GB", "phone", "+44 (0)20 7946 0123 ext. 12", "+442079460123"),
        ("GB", "phone", "1134960123", "+441134960123"),
        ("US", "phone", "1 (202) 555 0143 x20", "+12025550143"),
        ("US", "phone", "0033 1 99 00 12 34", "+33199001234"),
        ("US", "email", '"Li, Jo" <Jo.Li+news@example.com>', "jo.li+news@example.com"),
        ("US", "email", "pat dot kat at example dot org", "pat.kat@example.org"),
        ("US", "email", "jo_li@example,net", "jo_li@example.net"),
    ],
)
def test_the_written_formats(country, column, dirty, right):
    assert clean_value({"country": country, column: dirty}, column) == right


@pytest.mark.parametrize("seed", range(10))
def test_observations_are_enough_for_a_full_score(start, seed):
    env, observation, _ = start("data_cleaning", seed)
    while observation["status"] == "in_progress":
        observation, *_ = env.step(next_correction(observation, clean_value))
    assert (observation["step_index"], observation["info"]["final_score"]) == (10, 1)


def test_the_sample_episode_in_the_docs_is_real(start):
    sample = (ROOT / "docs/environments" / "office.md").read_text().split("```")[1]
    env, observation, _ = start("data_cleaning")
    assert sample.strip().split("\n\n")[0] in Office("data_cleaning").describe(observation, None)
    steps = re.findall(r"> correct_cell (\S+) (\S+) (\S+)\n(.*)", sample)
    replies = [env.step(correct({"row_id": row_id}, column, value)) for row_id, column, value, _ in steps]
    assert [info["explanation"] for *_, info in replies] == [step[-1] for step in steps]
    assert ([reward for _, reward, *_ in replies], env.end()["score"]) == ([1, 0, 0], 0)
