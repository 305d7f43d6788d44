import os
import sys

import pytest

from opsgym_cli.render import terminal
from opsgym_cli.render.terminal import number, percent, signed


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (0, ("0.00", "0%", "+0.000")),
        (1, ("1.00", "100%", "+1.000")),
        (0.99, ("0.99", "99%", "+0.990")),
        (0.998, ("0.998", "99.8%", "+0.998")),
        (0.9999, ("0.9999", "99.99%", "+0.9999")),
        (0.004, ("0.004", "0.4%", "+0.004")),
        (-0.0001, ("-0.0001", "-0.01%", "-0.0001")),
        (1e-6, ("0.000001", "0.0001%", "+0.000001")),
        (1e-9, ("0.00", "0%", "+0.000")),
        (1.001, ("1.00", "100%", "+1.001")),
    ],
)
def test_a_value_near_0_or_1_is_not_rounded_to_it(value, shown):
    assert (number(value, 2), percent(value), signed(value)) == shown


def test_a_table_is_split_to_fit_a_terminal_and_whole_in_a_pipe(capsys, monkeypatch):
    def lines():
        terminal.table(["task"], list("abcde"), [["first", *(letter * 20 for letter in "ABCDE")]])
        return [line for line in capsys.readouterr().out.splitlines() if "first" in line]

    [whole] = lines()
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for room, count in ((len(whole), 1), (len(whole) - 1, 2), (60, 3), (10, 5)):
        monkeypatch.setitem(os.environ, "COLUMNS", str(room))
        parts = lines()
        assert len(parts) == count and [cell for part in parts for cell in part.split()[1:]] == whole.split()[1:]
