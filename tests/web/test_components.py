"""Web components that the built-in environments and the other tests do not exercise."""

from typing import Literal

import pytest
from playwright.sync_api import Error, expect
from pydantic import BaseModel


class Line(BaseModel):
    amount: float
    parts: list["Line"] = []


class Cash(BaseModel):
    kind: Literal["cash"]


class Card(BaseModel):
    kind: Literal["card"]
    last_digits: int


class Rich(BaseModel):
    level: Literal[1, 2]
    urgent: bool
    note: str | None
    skipped: str = "default"
    lines: list[Line]
    spare: Line | None = None
    counts: dict[str, int]
    payment: Cash | Card
    anything: dict


def test_a_form_is_made_for_each_kind_of_field(tab):
    tab.open("key")
    draw = """async (schema) => {
        const { schemaForm } = await import("./static/components/schema-form.js");
        window.made = schemaForm(schema);
        document.querySelector("main").replaceChildren(made.node);
    }"""
    tab.page.evaluate(draw, Rich.model_json_schema())
    tab.field("Level").select_option(label="2")
    tab.field("Urgent").select_option(label="false")
    for name in ("Add lines", "Add lines", "Add counts"):
        tab.press(name)
    tab.button("Remove from lines").first.click()
    tab.field("Kind").select_option(label="Card")
    for name, text in {"Amount": "0.5", "Name": "a", "Value": "0", "Last digits": "42", "Anything": '{"x": 1}'}.items():
        tab.field(name).fill(text)
    assert tab.page.evaluate("JSON.parse(JSON.stringify(made.read()))") == {
        "level": 2,
        "urgent": False,
        "note": None,
        "lines": [{"amount": 0.5}],
        "counts": {"a": 0},
        "payment": {"kind": "card", "last_digits": 42},
        "anything": {"x": 1},
    }


def test_the_policy_refuses_to_parse_markup(tab):
    tab.open("key")
    tab.will_be_refused("TrustedHTML")
    with pytest.raises(Error, match="TrustedHTML"):
        tab.page.evaluate("document.body.innerHTML = '<b>text</b>'")


def test_the_theme_is_the_systems_until_another_is_chosen(tab):
    body = tab.page.locator("body")
    tab.open("key")
    tab.page.emulate_media(color_scheme="dark")
    expect(body).to_have_css("background-color", dark := "rgb(15, 17, 24)")
    tab.page.get_by_role("button", name="Light theme").click()
    tab.page.reload()
    expect(body).to_have_css("background-color", "rgb(245, 246, 250)")
    tab.page.get_by_role("button", name="Dark theme").click()
    expect(body).to_have_css("background-color", dark)


@pytest.mark.parametrize(
    ("path", "route", "texts"),
    [
        ("/docs", "/v1/episodes/{id}/steps", ["retry safe", "Turn"]),
        ("/envs/office/docs", "/step", ["email_id"]),
    ],
)
def test_the_reference_opens_a_route(tab, path, route, texts):
    tab.page.goto(tab.url + path)
    tab.main.locator("summary", has_text=route).first.click()
    tab.shows(*texts)
