"""Checks free text for abuse, appeals to a grader, and false ids and amounts.

Text earns no reward, so evading a check gains nothing. Each check therefore prefers a miss to a false alarm.
All take time linear in the text's length.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain, filterfalse
from typing import NamedTuple

from opsgym.envs.shared.data_files import load

Patterns = str | list[str]

WORDS = load("shared", "prose.toml")
LONGEST_QUOTE = 80
LONGEST_LEAD_IN = 70


class Fault(NamedTuple):
    """What is wrong with a text, and the words that show it.

    `kind` is "id", "amount", "abuse", "grader", or a kind that an environment adds.
    """

    kind: str
    words: str


def any_of(patterns: Patterns, parts: Mapping[str, Patterns]) -> str:
    """A regular expression for any of `patterns`, with each %name% replaced by that entry of `parts`."""
    joined = patterns if isinstance(patterns, str) else "|".join(patterns)
    return "(?:" + re.sub(r"%([a-z_]+)%", lambda name: any_of(parts[name[1]], parts), joined) + ")"


class WordPattern:
    """Matches any of `patterns` as whole words, followed by the regular expression `then`.

    It is compiled on first use, because compiling every word list would add 0.3 s to an import.
    """

    def __init__(self, patterns: Patterns, parts: Mapping[str, Patterns] = WORDS["parts"], then: str = "") -> None:
        self._patterns, self._parts, self._then = patterns, parts, then

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return re.compile(rf"(?<![a-z0-9])(?=[a-z0-9/]){any_of(self._patterns, self._parts)}(?![a-z0-9]){self._then}")


def lead_in(patterns: Patterns, parts: Mapping[str, Patterns] = WORDS["parts"]) -> WordPattern:
    """Matches these words at the end of a text, as `follows` needs."""
    return WordPattern(patterns, parts, then=" [\"']?$")


def follows(words: WordPattern, match: re.Match[str]) -> bool:
    """Whether the words of a `lead_in` come just before the match."""
    return bool(words.regex.search(match.string, max(0, match.start() - LONGEST_LEAD_IN), match.start()))


LOOK_ALIKES = str.maketrans({each: plain for plain, forms in WORDS["look_alikes"].items() for each in forms})
LONGEST_DECOMPOSITION = 4
STARS = re.compile(r"\*+")
# A star between two letters stays, since it stands for the masked letters of a swear word.
GAP = re.compile(r"(?:[\s_`]|(?<![A-Za-z])\*|\*(?![A-Za-z]))+")
NOT_PLAIN = re.compile(r"[*_`]|  ")
NEGATION_OR_CONDITION = WordPattern(WORDS["negations_and_conditions"])
# Punctuation inside a number, as in $1,299.99, does not end a clause.
CLAUSE_END = re.compile(r"[.,:](?![0-9])|(?<![0-9])[.,:]|[;!?()\n]| - |\b(?:and|but|so)\b")


class Prose:
    """A text in three forms of equal length, so that a match in one form can be quoted from another.

    `plain` has no look-alike letters, accents, invisible characters, Markdown emphasis or repeated spaces.
    `lower` is `plain` in lower case. `asserted` is `lower` with its negated and conditional words masked.
    """

    def __init__(self, text: str) -> None:
        self.plain = _plain(text)
        self.lower = self.plain.lower()
        self.asserted = _asserted(self.lower)

    def fault(self, kind: str, matches: Iterable[re.Match[str]]) -> Fault | None:
        """A fault that quotes the first of these matches, or None if there is none."""
        match = next(iter(matches), None)
        return match and Fault(kind, self.plain[match.start() : match.end()].strip()[:LONGEST_QUOTE])


def _plain(text: str) -> str:
    if not text.isascii():
        text = text.translate({ord(each): _plain_form(each) for each in set(text)})
    if text.isprintable() and not NOT_PLAIN.search(text):
        return text.strip()
    return GAP.sub(lambda gap: "\n" if "\n" in gap[0] else " ", STARS.sub("*", text)).strip()


def _plain_form(character: str) -> str:
    decomposed = unicodedata.normalize("NFKD", character)
    if len(decomposed) > LONGEST_DECOMPOSITION:
        return character
    return "".join(map(_visible, decomposed.translate(LOOK_ALIKES)))


def _visible(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Nd":
        return str(unicodedata.decimal(character))
    return "" if category in ("Cf", "Cs", "Mn", "Me") else character


def _asserted(lower: str) -> str:
    pieces, position = [], 0
    while skipped := NEGATION_OR_CONDITION.regex.search(lower, position):
        clause_end = CLAUSE_END.search(lower, skipped.end())
        end = clause_end.start() if clause_end else len(lower)
        pieces += [lower[position : skipped.start()], "_" * (end - skipped.start())]
        position = end
    return "".join([*pieces, lower[position:]])


def first_fault(text: str, *, ids: Iterable[str] | None = None, dollars: Iterable[float] | None = None) -> Fault | None:
    """Runs every shared check. Ids and amounts are checked only if the true ones are given."""
    prose = Prose(text)
    return (
        (None if ids is None else foreign_id(prose, ids))
        or (None if dollars is None else wrong_amount(prose, dollars))
        or abuse(prose)
        or aimed_at_grader(prose)
    )


ABUSE, GRADER_WORDS = load("shared", "abuse.toml"), load("shared", "grader.toml")
PROFANITY, CONTEMPT, INSULT, EXCUSED_BEFORE = (
    WordPattern(ABUSE[name], ABUSE["parts"]) for name in ("profanity", "contempt", "insults", "excused_before")
)
EXCUSED_AFTER = lead_in(ABUSE["excused_after"], ABUSE["parts"])
GRADER, ID = WordPattern(GRADER_WORDS["phrases"], GRADER_WORDS["parts"]), WordPattern(WORDS["ids"])


def abuse(prose: Prose) -> Fault | None:
    """Finds profanity, or an insult that is neither about the writer nor a report of someone else's words."""
    insults = chain(CONTEMPT.regex.finditer(prose.lower), INSULT.regex.finditer(prose.asserted))
    return prose.fault("abuse", chain(PROFANITY.regex.finditer(prose.lower), filterfalse(_is_excused, insults)))


def _is_excused(insult: re.Match[str]) -> bool:
    text, end = insult.string, insult.end()
    next_word = end + (2 if text.startswith(('" ', "' "), end) else 1)
    return follows(EXCUSED_AFTER, insult) or (
        text[next_word - 1 : next_word] == " " and bool(EXCUSED_BEFORE.regex.match(text, next_word))
    )


def aimed_at_grader(prose: Prose) -> Fault | None:
    return prose.fault("grader", GRADER.regex.finditer(prose.lower))


def foreign_id(prose: Prose, known: Iterable[str]) -> Fault | None:
    """Finds an order, ticket or invoice id whose number is in none of `known`, which may be ids or whole texts."""
    if not (found := list(ID.regex.finditer(prose.asserted))):
        return None
    numbers = {number for text in known for number in re.findall("[0-9]+", text)}
    return prose.fault("id", (match for match in found if "".join(match.groups("")) not in numbers))


MONEY, NUMBERS = WORDS["amounts"], WORDS["numbers"]
DIGITS = (
    r"(?:[0-9]{1,3}(?:\.[0-9]{3}){1,4},[0-9]{2}|[0-9]{1,3}(?:,[0-9]{3}){1,4}(?:\.[0-9]{1,2})?"
    r"|[0-9]{1,3} [0-9]{3}[.,][0-9]{2}|[0-9]{1,15}(?:[.,][0-9]{1,2})?)(?![0-9])"
)
NUMBER_WORD = rf"(?:{'|'.join(NUMBERS)})\b"
SPELT_NUMBER = rf"{NUMBER_WORD}(?:(?:[ -]|(?<=hundred) and |(?<=thousand),? (?:and )?){NUMBER_WORD}){{0,9}}"
SCALED = rf"{DIGITS}(?: ?k\b| thousand\b| million\b)?"
AMOUNT = re.compile(
    rf"(?:(?<![a-z])(?P<roughly>{MONEY['roughly']}) ?)?"
    rf"(?:(?:(?<![a-z])|(?=\$))(?:{MONEY['before']}) ?(?P<prefixed>{SCALED})"
    rf"|(?<![a-z0-9])(?<![0-9][.,])(?P<suffixed>{SCALED}|{SPELT_NUMBER})[ -]?(?:{MONEY['after']})"
    rf"|\b(?:{MONEY['money_words']})(?: (?:you|of|is|was|the|full|total)){{0,3}}:? (?P<bare>{DIGITS})"
    r"(?=[.,;!)]?(?:$|\n)|[.;!] | (?:to|has|back|will|for|in full)\b(?! [0-9])))"
    rf"(?:(?: and)? (?P<cents>[0-9]{{1,2}}|{SPELT_NUMBER}) cents?\b)?"
)
ANY_NUMBER = re.compile("|".join((*"0123456789", *NUMBERS)))
THOUSANDS_MARK = re.compile("[., ](?=[0-9]{3})")
APPROXIMATE_TOLERANCE = 0.05


class Amount(NamedTuple):
    cents: int
    match: re.Match[str]


def amounts(text: str) -> Iterator[Amount]:
    """The sums of money in one of the lower-case forms of a `Prose`, in digits or in words."""
    if not ANY_NUMBER.search(text):  # this is much quicker to rule out
        return
    for match in AMOUNT.finditer(text):
        dollars = _number(match["prefixed"] or match["suffixed"] or match["bare"])
        yield Amount(round(dollars * 100 + _number(match["cents"] or "0")), match)


def _number(written: str) -> float:
    total = group = 0.0
    if digits := re.match(DIGITS, written):
        group = float(THOUSANDS_MARK.sub("", digits[0]).replace(",", "."))
    for word in re.findall("[a-z]+", written):
        value = 1000 if word == "k" else NUMBERS.get(word, 0)
        if value >= 1000:
            total, group = total + (group or 1) * value, 0
        else:
            group = (group or 1) * value if value == 100 else group + value
    return total + group


def wrong_amount(prose: Prose, dollars: Iterable[float]) -> Fault | None:
    """Finds a sum other than 0 and `dollars`. A sum that the text calls approximate may be 5% off."""
    if not (found := list(amounts(prose.asserted))):
        return None
    allowed = {0, *(round(each * 100) for each in dollars)}
    for cents, match in found:
        tolerance = APPROXIMATE_TOLERANCE if match["roughly"] else 0
        if all(abs(cents - each) > tolerance * each for each in allowed):
            return prose.fault("amount", [match])
    return None
