"""What the manual's sentences name exists."""

import ast
import os
import re

from opsgym.settings import Settings
from tests.docs import commands
from tests.support.manual import DOCS, FENCED, PAGES
from tests.support.programs import ROOT

PROSE = {page: FENCED.sub("", text) for page, text in PAGES.items()}


def test_every_setting_is_documented():
    text = PAGES["deployment.md"] + PAGES["rest-api.md"]
    assert [name for name in Settings.model_fields if f"{name.upper()}`" not in text] == []


def test_every_link_leads_to_a_page_and_a_heading():
    def headings(page):
        return {
            re.sub(r"[^\w -]", "", each).lower().replace(" ", "-")
            for each in re.findall(r"^#+ (.*)", PROSE[page], re.M)
        }

    for page, text in (PROSE | {"../CHANGELOG.md": (ROOT / "CHANGELOG.md").read_text("utf-8")}).items():
        for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = os.path.relpath((DOCS / page).parent / path, DOCS) if path else page
            assert (DOCS / target).exists(), (page, path)
            assert not heading or heading in headings(target), (page, heading)


def test_every_command_flag_and_make_target_in_a_sentence_exists():
    for program, words in re.findall(r"`(opsgym|make) ([^`]+)`", "".join(PROSE.values())):
        if program == "make":
            commands.check(program, *words.split())
        else:
            commands.check_names(words.split())


def test_every_path_of_the_repository_exists():
    folders = "|".join(each.name for each in ROOT.iterdir() if each.is_dir() and each.name[0] != ".")
    paths = re.findall(rf"[` ]((?:{folders})/[\w./-]*)[` ]", "".join(PROSE.values()))
    assert [path for path in paths if not (ROOT / path).exists() and not path.startswith("k8s/mine")] == []


def test_every_function_on_the_architectures_paths_is_in_the_file_beside_it():
    page = PROSE["architecture.md"]
    places = re.findall(r"\]\(\.\./(\S+\.py)\) `([\w.]+)`", page)
    assert len(places) == page.count(".py)") > 0
    for file, name in places:
        found = ast.parse((ROOT / file).read_text())
        for part in name.split("."):
            found = next((each for each in found.body if getattr(each, "name", None) == part), None)
            assert found, f"{file} has no {name}"
