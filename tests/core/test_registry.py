import sys

import pytest

from opsgym import OpsgymError, registry
from opsgym.settings import Settings

TOOL = """
from opsgym import Record, tool

@tool("{service}")
def {name}() -> Record:
    return Record()
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a package's entry points and modules for this process, until the test ends."""

    def install(group, entry, **modules):
        (info := tmp_path / "mine-1.dist-info").mkdir()
        (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[opsgym.{group}]\n{entry}\n")
        for name, source in modules.items():
            (tmp_path / f"{name}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        forget()

    def forget():
        sys.modules.pop("mine", None)
        registry._environments.cache_clear()
        registry._services.cache_clear()

    yield install
    forget()


@pytest.mark.parametrize("target", ["nowhere:Mine", "json:loads", "opsgym.envs.spatial:Spatial"])
def test_a_faulty_environment_is_named(install, target):
    install("environments", f"mine = {target}")
    with pytest.raises(OpsgymError, match=target) as raised:
        registry.find("mine")
    assert raised.value.code == "broken_environment"


def test_a_package_adds_a_tool_to_a_built_in_service(install):
    built_in = registry.service_tools("crm").keys()
    install("services", "crm = mine", mine=TOOL.format(service="crm", name="merge_customers"))
    assert registry.service_tools("crm").keys() == {*built_in, "merge_customers"}


@pytest.mark.parametrize(
    "source", ["import nowhere", TOOL.format(service="other", name="a"), TOOL.format(service="crm", name="update_crm")]
)
def test_a_service_that_fails_to_load_has_no_tools_or_repeats_a_name_is_refused(install, source):
    install("services", "crm = mine", mine=source)
    with pytest.raises(OpsgymError, match="crm") as raised:
        registry.service_tools("crm")
    assert raised.value.code == "broken_service"


def test_each_service_has_a_variable_for_its_url(install, monkeypatch):
    install("services", "pay-roll = mine")
    monkeypatch.setenv("OPSGYM_PAY_ROLL_URL", "http://payroll:8000/")
    monkeypatch.setenv("OPSGYM_CRM_URL", "")
    assert Settings.service_urls() == {"pay-roll": "http://payroll:8000"}

    monkeypatch.setenv("OPSGYM_CRM_URL", "hunter2@crm")
    with pytest.raises(OpsgymError, match="OPSGYM_CRM_URL") as raised:
        Settings.service_urls()
    assert raised.value.code == "bad_setting" and "hunter2" not in str(raised.value)


def test_a_service_cannot_take_the_variable_of_another_setting(install):
    install("services", "gateway = mine")
    with pytest.raises(OpsgymError, match="OPSGYM_GATEWAY_URL"):
        Settings.service_urls()
