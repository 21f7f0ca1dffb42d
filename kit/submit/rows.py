"""A file of predictions as rows of numbers, each with its place in the file."""

import io
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kit.data.boxes import Array
from kit.data.documents import read_json
from kit.errors import UserError, some

BOX = ("bbox_x", "bbox_y", "bbox_width", "bbox_height")
IDS = ("image_id", "category_id")
COLUMNS = ("annotation_id", *IDS, *BOX, "score")
HEADER = ",".join(COLUMNS)

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
HEADER_WITHIN = 20  # lines, which leaves room for a spreadsheet's title rows
NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


@dataclass(frozen=True, eq=False)
class Rows:
    """cells:  the text of each column in COLUMNS.
    places: [N] the line or entry, as `unit` says, that each row comes from.
    quirks: what was forgiven in reading, but would defeat Kaggle's reader.
    """

    cells: dict[str, pa.Array]
    places: Array
    unit: str
    quirks: list[str]

    def __len__(self) -> int:
        return len(self.places)

    @cached_property
    def numbers(self) -> dict[str, Array]:
        """Each column as float64, with NaN where a cell holds no number."""
        return {
            name: pc.if_else(pc.match_substring_regex(text, NUMBER), text, "nan")
            .cast(pa.float64())
            .to_numpy()
            for name, text in self.cells.items()
        }

    @property
    def xywh(self) -> Array:
        return np.stack([self.numbers[name] for name in BOX], axis=1)

    def ids(self, name: str) -> Array:
        """A column as int64. Cells that `refusals` objects to come out as arbitrary ids."""
        try:  # Straight from the text, because a float cannot hold every id above 2**53.
            return self.cells[name].cast(pa.int64()).to_numpy()
        except pa.ArrowInvalid:
            with np.errstate(invalid="ignore"):
                return self.numbers[name].astype(np.int64)

    def refusals(self) -> list[str]:
        """The values for which the official scorer refuses the whole file."""
        found = []
        for name, values in self.numbers.items():
            finite = np.isfinite(values)
            found += self.blame(name, ~finite, "It must be a finite number, written like 1234.5.")
            if name in IDS:
                whole = (values == np.floor(values)) & (np.abs(values) <= 2.0**63)
                found += self.blame(name, finite & ~whole, "It must be a whole number.")
            elif name in BOX[2:]:
                found += self.blame(name, finite & (values <= 0), "It must be above 0.")
            elif name == "score":
                outside = finite & ((values < 0) | (values > 1))
                found += self.blame(name, outside, "It must be from 0 to 1.")
        return found

    def blame(self, name: str, wrong: Array, rule: str) -> list[str]:
        """One message that quotes the first wrong cell of a column, or none if all are right."""
        rows = np.flatnonzero(wrong)
        if not len(rows):
            return []
        text = self.cells[name][rows[0]].as_py()
        value = f"{text!r:.40}" if text else "empty"
        others = f" The same goes for {count(len(rows) - 1, 'more row')}." if len(rows) > 1 else ""
        return [f"{self.unit} {self.places[rows[0]]}: {name} is {value}. {rule}{others}"]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def require_file(path: Path) -> None:
    if not path.is_file():
        raise UserError(f"There is no file {path}.")


def is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def read_csv_rows(path: Path) -> Rows:
    import pandas as pd

    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from None
    above, header = _find_header(text, path)
    separator = max(SEPARATORS, key=header.count)
    try:
        table = pd.read_csv(
            io.StringIO(text.split("\n", len(above))[-1]),
            sep=separator,
            header=None,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        raise UserError(_ragged(path, str(error), len(above))) from None

    columns = [pc.utf8_trim_whitespace(pa.array(table[key], pa.string())) for key in table]
    spellings = table.iloc[0].tolist()
    positions = _find_columns(spellings, path)
    filled = np.any([np.asarray(pc.not_equal(column, "")) for column in columns], axis=0)
    rows = np.flatnonzero(filled)[1:]
    cells = {name: columns[position].take(rows) for name, position in positions.items()}

    quirks = []
    if any(line.strip() for line in above):
        quirks.append(f"The header is on line {len(above) + 1}. Remove the lines above it.")
    if odd := [repr(spellings[at]) for name, at in positions.items() if spellings[at] != name]:
        quirks.append(f"The header has {some(odd)}. Kaggle needs exactly: {HEADER}")
    if separator != ",":
        quirks.append(f"Columns are separated by {SEPARATORS[separator]}. Kaggle needs commas.")
        # Beside decimal points a comma could as well mark thousands, and stays an error.
        if not any(pc.any(pc.match_substring(cell, ".")).as_py() for cell in cells.values()):
            cells = {name: pc.replace_substring(cell, ",", ".") for name, cell in cells.items()}
    return Rows(cells, rows + len(above) + 1, "Line", quirks)


def read_json_rows(path: Path) -> Rows:
    """A COCO results list."""
    entries = read_json(path)
    fields = "image_id, category_id, a bbox of four numbers and score"
    if not isinstance(entries, list):
        raise UserError(
            f"{path} is not a COCO results list. Predictions are a list of objects with {fields}."
        )
    records = []
    for place, entry in enumerate(entries, 1):
        match entry:
            case {
                "image_id": image,
                "category_id": category,
                "bbox": [x, y, width, height],
                "score": score,
            }:
                records.append((place, image, category, x, y, width, height, score))
            case _:
                raise UserError(f"{path}: entry {place} must have {fields}.")
    cells = {
        name: pa.array([str(record[at]) for record in records], pa.string())
        for at, name in enumerate(COLUMNS)
    }
    return Rows(cells, np.arange(len(records)) + 1, "Entry", [])


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _find_header(text: str, path: Path) -> tuple[list[str], str]:
    """The lines above the header, and the header: the first line that names most columns."""
    lines = list(islice(io.StringIO(text), HEADER_WITHIN))
    named = [sum(_plain(name) in _plain(line) for name in COLUMNS) for line in lines]
    if not any(named):
        raise UserError(f"{path} has no header. Its first line must be: {HEADER}")
    at = named.index(max(named))
    return lines[:at], lines[at]


def _find_columns(spellings: list[str], path: Path) -> dict[str, int]:
    names = [_plain(spelling) for spelling in spellings]
    if missing := [name for name in COLUMNS if _plain(name) not in names]:
        raise UserError(f"{path} has no column {some(missing)}. Its header must be: {HEADER}")
    if twice := [name for name in COLUMNS if names.count(_plain(name)) > 1]:
        raise UserError(f"{path} has more than one column {some(twice)}. Keep one.")
    return {name: names.index(_plain(name)) for name in COLUMNS}


def _ragged(path: Path, complaint: str, skipped: int) -> str:
    if found := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", complaint):
        return (
            f"{path}: line {int(found[2]) + skipped} has {found[3]} values, but the header has "
            f"{found[1]}. Look for a decimal comma or a stray separator."
        )
    return f"{path} is not a well-formed CSV file: {complaint.strip()}"
