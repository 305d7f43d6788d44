import pytest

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
def test_only_nothing_reads_as_0_and_only_perfection_as_1(value, shown):
    assert (number(value, 2), percent(value), signed(value)) == shown
