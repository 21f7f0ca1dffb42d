"""From FathomNet's fine concepts to the competition's classes, by lineage."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from kit.data.documents import read_yaml
from kit.data.fathomnet.records import NAMELESS
from kit.errors import UserError, suggest

TABLE = Path(__file__).with_name("classes.yaml")
OUT_OF_SCOPE, UNRESOLVED = "none", "unresolved"
# The leading taxa of `Paralomis cf. papillata` or `Funiculina-Halipteris complex`.
LEADING_TAXA = re.compile(r"(?:cf\.? )?([A-Z][a-z]+(?:[-/][A-Z][a-z]+)*)(?: |$)")
NOT_THE_ANIMAL = re.compile(
    r"\b(egg|case|shell|tube|house|filter|sinker|carcass|molt|dead|test|burrow|track|cast)s?\b"
)


@dataclass(frozen=True)
class Match:
    category: str  # a class, OUT_OF_SCOPE or UNRESOLVED
    reason: str


def fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def class_named(name: str, classes: Collection[str], where: str) -> str:
    known = {fold(known): known for known in (*classes, OUT_OF_SCOPE)}
    if fold(name) not in known:
        raise UserError(f"{where}: {name!r} is not a class. {suggest(fold(name), known.values())}")
    return known[fold(name)]


def read_table(path: Path | None, classes: Collection[str]) -> dict[str, str]:
    """Each taxon's class. The shipped table's classes that the competition lacks are `none`."""
    table: dict[str, str] = {}
    own = {fold(name): name for name in classes}
    for name, taxa in read_yaml(path or TABLE).items():
        if not isinstance(taxa, list) or not all(isinstance(taxon, str) for taxon in taxa):
            raise UserError(
                f"{path}: {name} must list its taxa, as in `{name}: [Caridea, Munida]`."
            )
        category = class_named(str(name), classes, str(path)) if path else own.get(name)
        for taxon in taxa:
            if fold(taxon) in table:
                raise UserError(f"{path} lists {taxon} twice. Keep it under one class.")
            table[fold(taxon)] = category or OUT_OF_SCOPE
    if not table:
        raise UserError(f"{path} lists no taxa. Start from a copy of {TABLE}.")
    return table


def match(
    concept: str,
    table: Mapping[str, str],
    classes: Collection[str],
    lineage: Callable[[str], list[str]],
) -> Match:
    def by_lineage(name: str) -> Match | None:
        ancestors = [name] if fold(name) in table else lineage(name)
        for taxon in reversed(ancestors):
            if fold(taxon) in table:
                return Match(table[fold(taxon)], f"under {taxon}")
        return Match(OUT_OF_SCOPE, "no ancestor is in the table") if ancestors else None

    if same := [name for name in classes if fold(name) == fold(concept)]:
        return Match(same[0], "the class's own name")
    if concept == NAMELESS or not re.search(r"\w", concept):
        return Match(UNRESOLVED, "the box has no name")
    if found := by_lineage(concept):
        return found
    leading = LEADING_TAXA.match(concept)
    if leading and not NOT_THE_ANIMAL.search(concept.lower()):
        first, *rest = map(by_lineage, re.split("[-/]", leading[1]))
        if first and all(other and other.category == first.category for other in rest):
            return Match(first.category, f"read as {leading[1]}: {first.reason}")
    return Match(UNRESOLVED, "the name server does not know this name")
