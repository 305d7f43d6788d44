import pytest

from opsgym import registry
from opsgym.audit import check_env

WITHOUT_PROSE = ("urgency_classification", "department_routing", "email_triage", "data_cleaning")


@pytest.mark.slow
@pytest.mark.parametrize("name", registry.names())
def test_every_registered_environment_declares_enough_and_passes(name):
    env = registry.find(name)
    shortest = min(env.tasks, key=lambda task: env.tasks[task].max_steps)
    report = check_env(name, tasks=[shortest] if env.slow_grade else None, seeds=4, processes=2)
    assert report.failures() == []
    for task, found in report.tasks.items():
        excused = ["farming"] * (not env.reference_is_best) + ["prose"] * (name == "supply" or task in WITHOUT_PROSE)
        assert [check for check, verdict in found.checks.items() if verdict.status != "passed"] == excused
