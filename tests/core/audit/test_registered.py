import pytest

from opsgym import registry
from opsgym.audit import check_env


@pytest.mark.parametrize("name", registry.names())
def test_every_registered_environment_declares_enough_and_passes(name):
    env = registry.find(name)
    shortest = min(env.tasks, key=lambda task: env.tasks[task].max_steps)
    report = check_env(name, tasks=[shortest] if env.slow_grade else None, seeds=4, processes=2)
    assert report.failures() == []
    excused = [] if env.reference_is_best else ["farming"]
    for task in report.tasks.values():
        assert [check for check, verdict in task.checks.items() if verdict.status != "passed"] == excused
