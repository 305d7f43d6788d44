import re

import pytest

from opsgym.settings import ModelEndpoint, Settings
from opsgym_cli.wishes import read_wish
from opsgym_gateway.plans import rules_for
from tests.support.programs import ROOT

PAGES = {page.name: page.read_text() for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))}


@pytest.mark.parametrize("page", ["README.md", "python.md", "history.md"])
def test_the_python_examples_run(page, local):
    examples = re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL)
    assert examples
    for example in examples:
        exec(example.replace("http://localhost:8000", local.url), {})


def test_every_setting_is_documented():
    text = PAGES["deployment.md"] + PAGES["rest-api.md"]
    assert [name for name in Settings.model_fields if f"{name.upper()}`" not in text] == []


def test_every_link_leads_to_a_page_and_a_heading():
    def headings(page):
        return {
            re.sub(r"[^\w -]", "", each).lower().replace(" ", "-")
            for each in re.findall(r"^#+ (.*)", PAGES[page], re.M)
        }

    for page, text in PAGES.items():
        for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            assert (ROOT / ("." if page == "README.md" else "docs") / path).exists(), (page, path)
            assert not heading or heading in headings(path.rpartition("/")[2] or page), (page, heading)


def test_the_evaluation_file_example_is_valid(tmp_path):
    (file := tmp_path / "night.yaml").write_text(re.search(r"```yaml\n(.*?)```", PAGES["evaluations.md"], re.DOTALL)[1])
    wish = read_wish(str(file), {}, None)
    assert len(rules_for(wish.request, {})) == 7 and ModelEndpoint(**wish.endpoint).input_price == 0.5
