import re

import pytest

from opsgym.settings import Settings
from tests.support.programs import ROOT

PAGES = {page.name: page.read_text() for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))}


@pytest.mark.parametrize("page", ["README.md", "python.md"])
def test_the_python_examples_run(page, local):
    examples = re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL)
    assert examples
    for example in examples:
        exec(example.replace("http://localhost:8000", local.url), {})


def test_every_setting_is_documented():
    text = PAGES["deployment.md"] + PAGES["rest-api.md"]
    assert [name for name in Settings.model_fields if f"{name.upper()}`" not in text] == []
