"""Estimates from scenarios, which are independent, and never from episodes, whose repeats are not."""

from opsgym.statistics.intervals import Interval, Sample, spanning
from opsgym.statistics.passes import all_pass, any_pass

__all__ = ["Interval", "Sample", "all_pass", "any_pass", "spanning"]
