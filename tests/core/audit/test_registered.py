import pytest

from opsgym import registry
from opsgym.audit import check_env


@pytest.mark.parametrize("name", registry.names())
def test_every_registered_environment_declares_enough_and_passes(name):
    report = check_env(name, seeds=5, processes=2)
    assert report.failures() == []
    excused = [] if registry.find(name).reference_is_best else ["farming"]
    for task in report.tasks.values():
        assert [check for check, verdict in task.checks.items() if verdict.status != "passed"] == excused
