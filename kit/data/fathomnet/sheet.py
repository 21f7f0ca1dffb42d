"""The crosswalk's review sheet. A row whose `class` differs from `suggested` is a correction."""

import csv
import io
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from kit.data.fathomnet.crosswalk import OUT_OF_SCOPE, UNRESOLVED, Match, class_named, fold
from kit.data.text import read_text
from kit.errors import UserError
from kit.runtime.digests import write_atomically

COLUMNS = ["concept", "boxes", "class", "reason", "suggested"]
CORRECTED = "your correction"
FORMULA = "(?='*[=+@-])"  # What a spreadsheet would run is written behind an apostrophe.


class Sheet:
    """Corrections and the user's own columns outlive each rewrite."""

    def __init__(self, path: Path, classes: Collection[str]) -> None:
        self.path, self._classes = path, [*classes, UNRESOLVED]
        self.read()

    def read(self) -> None:
        """Take in the file as it is now, since the user may save it during a build."""
        path = self.path
        self.corrections: dict[str, Match] = {}  # by folded concept
        self._rows: dict[str, dict[str, str]] = {}
        for line, row in _read_rows(path) if path.exists() else ():
            concept, chosen = fold(row["concept"]), row["class"] or OUT_OF_SCOPE
            if fold(chosen) == fold(row.get("suggested", "")):
                self._rows.setdefault(concept, row)
                continue
            category = class_named(chosen, self._classes, f"{path}, line {line}")
            correction = Match(category, CORRECTED)
            if self.corrections.setdefault(concept, correction) != correction:
                raise UserError(
                    f"{path}, line {line}: {row['concept']} has another class further up. "
                    "Keep one of the rows."
                )
            self._rows[concept] = row

    def write(self, matches: Mapping[str, Match], boxes: Mapping[str, int]) -> None:
        self.read()
        rows = []
        for concept in sorted(boxes, key=lambda concept: (-boxes[concept], concept)):
            row = self._rows.get(fold(concept), {}) | {"boxes": str(boxes[concept])}
            if correction := self.corrections.get(fold(concept)):
                row |= {"class": correction.category, "reason": CORRECTED}
            elif (found := matches[concept]).reason != CORRECTED:
                row |= {"class": found.category, "suggested": found.category}
                row["reason"] = found.reason
            elif "class" not in row:  # a correction whose row was deleted during the build
                continue
            rows.append(row | {"concept": concept})
        current = set(map(fold, boxes))
        rows += [row | {"boxes": "0"} for key, row in self._rows.items() if key not in current]
        columns = list(dict.fromkeys([*COLUMNS, *(column for row in rows for column in row)]))
        text = io.StringIO()
        for cells in [columns, *([row.get(column, "") for column in columns] for row in rows)]:
            csv.writer(text).writerow(re.sub(f"^{FORMULA}", "'", cell) for cell in cells)
        write_atomically(self.path, text.getvalue().encode("utf-8-sig"))  # as Excel expects


def _read_rows(path: Path) -> list[tuple[int, dict[str, str]]]:
    """The rows under the header, with their line numbers."""
    text = read_text(path)
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True)
        try:
            lines = [(reader.line_num, [_cell(cell) for cell in cells]) for cells in reader]
        except csv.Error:
            continue
        for start, (_, cells) in enumerate(lines, start=1):
            header = [fold(cell) if fold(cell) in COLUMNS else cell for cell in cells]
            if header.count("concept") == header.count("class") == 1:
                rows = [(n, _row(header, cells, f"{path}, line {n}")) for n, cells in lines[start:]]
                return [(n, row) for n, row in rows if row and fold(row["concept"]) != "concept"]
    raise UserError(
        f"{path} has no header with one `concept` and one `class` column. Put it back and save "
        "the sheet as CSV, or delete the file to start afresh."
    )


def _row(header: list[str], cells: list[str], where: str) -> dict[str, str]:
    row = {name: cell for name, cell in zip(header, cells, strict=False) if name}
    is_remark = row.get("concept", "").startswith("#") or row.get("suggested") == ""
    if not row.get("concept") or (is_remark and not row.get("class")):
        return {}
    if "class" not in row or any("\n" in row[name] for name in ("concept", "class")):
        raise UserError(
            f"{where}: this row has no readable class. Check its separators and quotes."
        )
    return row


def _cell(text: str) -> str:
    return re.sub(f"^'{FORMULA}", "", text.strip())
