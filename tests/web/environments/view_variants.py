"""The example environment with no view, and with views that are broken."""

from pathlib import Path

from opsgym_expenses import Expenses


class Plain(Expenses):
    name, web_view = "plain", None


class Unloadable(Expenses):
    name, web_view = "unloadable", Path(__file__).with_name("unloadable")


class Throwing(Expenses):
    name, web_view = "throwing", Path(__file__).with_name("throwing")


class Missing(Expenses):
    name, web_view = "missing", Path(__file__).with_name("missing")
