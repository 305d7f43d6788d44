"""opsgym in someone else's project. `make test-wheel` runs this against a built wheel."""

import json
import re
import subprocess
from pathlib import Path

import httpx

from tests.support.processes import OPSGYM, PLAIN, environment

COMMON = ("services", "worker", "core", "storage", "gateway", "cli", "migrations")


def test_it_installs_no_package_under_a_common_name():
    code = f"from importlib.util import find_spec; print(*filter(find_spec, {('opsgym', *COMMON)}))"
    found = subprocess.check_output([Path(OPSGYM).with_name("python"), "-P", "-c", code], env=environment({}))
    assert found.split() == [b"opsgym"]


def test_it_serves_evaluates_and_answers_beside_packages_with_common_names(cli, serve, tmp_path):
    for name in COMMON:
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text(f"raise SystemExit('opsgym imported my {name}')")
    url = serve(PYTHONPATH=tmp_path).url

    with httpx.Client(base_url=url, **PLAIN) as browser:
        assets = re.findall(r'(?:src|href)="([^"#:]+\.(?:js|css))"', browser.get("/").text)
        assert assets and all(browser.get(each).status_code == 200 for each in assets)
        files = browser.get("/views/supply").json()
        assert "view.css" in files and all(browser.get(f"/views/supply/{each}").status_code == 200 for each in files)

    cli("eval", "logistics", "--task", "order_tracking", "--episodes", "2", "--url", url)
    # Supply is graded in a process of its own, which imports everything again.
    cli("eval", "supply", "--task", "v2_train_easy", "--episodes", "1", PYTHONPATH=tmp_path)
    groups = json.loads(cli("episodes", "aggregates", "--json", "--url", url).stdout)["items"]
    assert {each["group"]["env"]: each["scores"]["episodes"] for each in groups} == {"logistics": 2, "supply": 1}
