"""Units stated in a table's title or comments, such as "mass in M_earth" or "time: date [d]".

A clause that starts with a quantity's name states its unit. Any other mention, as in "converted
from radius in km", only casts doubt: it is marked `DOUBTED`, and converts nothing.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from bayesinv.io.numbers import MISSING
from bayesinv.io.tables import Spellings
from bayesinv.io.units import DOUBTED, is_unit

_CLAUSES = re.compile(r"[,;\t]|\. | and |(?<=[\])]) +(?=\w+ ?[\[(])")
_ENDS_IN_UNIT = re.compile(
    r"(.*)(?:\b[iI]n (?:units of )?([^:=]+)|\[([^\]]+)\]|\(([^)]+)\)|[:=] *([^:=]+))"
)
_FILLER = re.compile(
    r"(?i)\b(?:column(?: \d+)?|units?|all|the|is|are|given|measured|expressed|of|for|its|their)\b"
)
_EVERYTHING = {"", "value", "values", "data", "everything", "numbers"}
_SYSTEM = re.compile(r"(?i)\b(?:SI|cgs|MKS|Earth|Jupiter|solar) units\b|\bunits? ?[:=] ?(SI|cgs)\b")
_OF_A_BODY = re.compile(
    r"(?i)(?<!\d )\b(earth|jupiter|solar) (masses|radii)(?: and (masses|radii))?"
)


def commented_units(comments: Iterable[str], names: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each of ``names`` whose unit a comment states, with that unit; "" stands for all of them.

    >>> list(commented_units(["# Times in days, R [km]; seen in May"], ["time", "r"]))
    [('time', 'days'), ('r', 'km')]
    """
    spellings = Spellings(filter(None, names))
    for comment in (comment[:1000].strip('#" \n') for comment in comments):
        if system := _SYSTEM.search(comment):
            yield "", "SI" if re.search(r"\bSI\b", system[0]) else system[0]
        yield from _in_clauses(comment, spellings)
        for body, *sizes in _OF_A_BODY.findall(comment):
            for size in sizes:
                if name := _named(size, spellings):
                    yield name, f"{body} {size}{DOUBTED}"


def _in_clauses(comment: str, spellings: Spellings) -> Iterator[tuple[str, str]]:
    waiting: list[str] = []  # as in "flux and error in mJy"
    for clause in _CLAUSES.split(comment):
        if not (match := _ENDS_IN_UNIT.fullmatch(clause.strip(' ."'))):
            name = _named(clause, spellings)
            waiting = [*waiting, name] if name else []
            continue
        subject, unit = match[1], next(filter(None, match.groups()[1:])).strip()
        label = re.sub(r"(?i)^\W*(?:column \d+|units?) ?:", "", subject).partition(":")[0]
        stated = [*(waiting if match[2] else ()), _named(label, spellings)]
        words = re.findall(r"\w\w+", subject)
        found = [(name, unit) for name in stated if name]
        if subject.strip() and _FILLER.sub("", subject).strip(" :").lower() in _EVERYTHING:
            found = found or [("", unit)]
        found = found or [(n, unit + DOUBTED) for word in words if (n := _named(word, spellings))]
        if found and unit.lower() not in MISSING and is_unit(unit):
            yield from found
        waiting = []


def _named(phrase: str, spellings: Spellings) -> str | None:
    """The name that a phrase such as "all the masses are" consists of."""
    words = _FILLER.sub("", phrase).strip(" :")
    forms = [words, re.sub("(?i)radii$", "radius", words)]
    forms += [words.removesuffix(ending) for ending in ("s", "es") if len(words) > 3]
    return next(filter(None, map(spellings.get, forms)), None)
