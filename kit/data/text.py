"""Text files as editors and spreadsheets save them."""

from pathlib import Path

from charset_normalizer import from_bytes

from kit.errors import UserError

ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "cp1252"]


def read_text(path: Path) -> str:
    text = from_bytes(path.read_bytes(), cp_isolation=ENCODINGS, threshold=1).best()
    if text is None:
        raise UserError(f"{path} is not a text file. Save it as CSV or plain text, in UTF-8.")
    return str(text)
