"""Gives each value of a label column one spelling."""

import re
from collections import Counter, defaultdict

from opsgym.datasets.cells import label_key, word_key
from opsgym.errors import InvalidInput

_WHOLE_NUMBER = re.compile(r"(-?[0-9]+)([.,]00?)?")  # 1.000 may be a thousand
_SCIENTIFIC = re.compile(r"-?[0-9](\.[0-9]+)?e\+0[0-9]")


def _whole_number(text: str) -> str | None:
    """Leading zeros are kept, since 01 is a code."""
    found = _WHOLE_NUMBER.fullmatch(str(float(text)) if _SCIENTIFIC.fullmatch(text) else text)
    return found[1] if found else None


class Spellings:
    """The labels of one column, as the file writes them."""

    def __init__(self, column: str) -> None:
        self._column = column
        self._counts = Counter[str]()
        self._first_places: dict[str, str] = {}
        self.distinct: set[str] = set()

    def add(self, label: str, place: str) -> None:
        if label not in self._counts:
            self._first_places[label] = place
            self.distinct.add(label_key(label))
        self._counts[label] += 1

    def resolve(self) -> tuple[dict[str, str], list[str]]:
        """The spelling to use in place of each, which is the commonest, and a note on each merge."""
        plain, groups = self._plain(), defaultdict[str, Counter[str]](Counter)
        for label, count in self._counts.items():
            groups[label_key(plain[label])][plain[label]] += count
        if len(groups) < 2:
            detail = f"Every row has the same {self._column!r}, so there is nothing to choose between."
            raise InvalidInput("one_label", detail)
        chosen, notes = {}, []
        for label in self._counts:
            group = groups[label_key(plain[label])]
            chosen[label] = best = max(group, key=lambda each: (group[each], -len(each.encode())))
            if word_key(plain[label]) != word_key(best):
                other = next(each for each in self._counts if plain[each] == best)
                both = " and ".join(f"{each!r} at {self._first_places[each]}" for each in (other, label))
                detail = f"{self._column!r} has {both}, which may be one label or two. Write them alike, or rename one."
                raise InvalidInput("ambiguous_spelling", detail)
            if plain[label] != best:
                notes.append(
                    f"In {self._column!r}, {label!r} (first at {self._first_places[label]}) is read as {best!r}."
                )
        return chosen, notes

    def _plain(self) -> dict[str, str]:
        """Programs write a column of whole numbers as 1 or 1.0, and one of booleans as true, True or TRUE."""
        numbers = {label: number for label in self._counts if (number := _whole_number(word_key(label)))}
        if len(numbers) == len(self._counts):
            return numbers
        are_booleans = self.distinct <= {"true", "false"}
        return {label: label.lower() if are_booleans else label for label in self._counts}
