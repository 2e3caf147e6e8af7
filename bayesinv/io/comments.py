"""Units stated in a table's title or comments, such as "mass in M_earth" or "time: date [d]"."""

import re
from collections.abc import Iterable, Iterator, Sequence

from bayesinv.io.numbers import MISSING
from bayesinv.io.tables import Spellings
from bayesinv.io.units import is_unit

_CLAUSES = re.compile(r"[,;\t]|\. | and |(?<=[\])]) +(?=\w+ ?[\[(])")
_ENDS_IN_UNIT = re.compile(
    r"(.*)(?:\b[iI]n (?:units of )?([^:=]+)|\[([^\]]+)\]|\(([^)]+)\)|[:=] *([^:=]+))"
)
_SYSTEM = re.compile(r"(?i)\b(?:SI|cgs|MKS|Earth|Jupiter|solar) units\b|\bunits? ?[:=] ?(SI|cgs)\b")
_OF_EVERYTHING = re.compile(
    r"(?i)\W*(?:units?|all|everything|(?:all )?(?:values|data))(?: \w+)?\W*"
)


def commented_units(comments: Iterable[str], names: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each of ``names`` whose unit a comment states, with that unit; "" stands for all of them.

    >>> list(commented_units(["# Masses in Earth masses, R [km]; seen in May"], ["mass", "r"]))
    [('mass', 'Earth masses'), ('r', 'km')]
    """
    spellings = Spellings(filter(None, names))
    for comment in comments:
        if system := _SYSTEM.search(comment[:1000]):
            yield "", "SI" if re.search(r"\bSI\b", system[0]) else system[0]
        waiting: list[str] = []  # as in "mass and its error in kg"
        for clause in _CLAUSES.split(comment[:1000].strip('#" \n')):
            match = _ENDS_IN_UNIT.fullmatch(clause.strip(' ."'))
            subject = match[1] if match else clause
            named = _names_in(subject, spellings)
            unit = next(filter(None, match.groups()[1:])).strip() if match else ""
            if not match:
                waiting = waiting + named if len(subject.split()) == 1 else []
                continue
            if (
                named or waiting or _OF_EVERYTHING.fullmatch(subject)
            ) and unit.lower() not in MISSING:
                joint = waiting if match[2] else []
                everything = [""] if _OF_EVERYTHING.fullmatch(subject) else []
                yield from ((name, unit) for name in joint + named or everything if is_unit(unit))
            waiting = []


def _names_in(subject: str, spellings: Spellings) -> list[str]:
    """The first name among the words. One of a single letter counts only at the start."""
    words = re.findall(r"\w+", re.sub(r"(?i)^\W*(?:column(?: \d+)?|units?)\b", "", subject))
    for start, word in enumerate(words):
        for length in (3, 2, 1) if start == 0 or len(word) > 1 else ():
            phrase = "_".join(words[start : start + length])
            for form in (phrase, phrase.removesuffix("s"), phrase.removesuffix("es")):
                singular = re.sub("(?i)radii$", "radius", form)
                if name := spellings.get(singular) if len(form) > 1 or form == phrase else None:
                    return [name]
    return []
