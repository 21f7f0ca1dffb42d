"""Built views, each build in a folder named after its digest. No build is ever changed."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kit.data.places import view_records
from kit.errors import UserError
from kit.runtime.digests import digest, write_atomically

FULL, STRICT = "external_mbari", "external_mbari_strict"
CURRENT = "current.txt"


def freeze(competition: str, views: Mapping[str, Mapping[str, Any]]) -> str:
    """Write COCO documents, make them the views in use, and return their digest."""
    home, build = view_records(competition), digest(views)[:12]
    for name, document in views.items():
        stamped = {"info": {"description": name, "version": build}, **document}
        write_atomically(home / build / f"{name}.json", json.dumps(stamped).encode())
    write_atomically(home / CURRENT, f"{build}\n".encode())
    return build


def current_views(competition: str) -> dict[str, Path]:
    pointer = view_records(competition) / CURRENT
    if not pointer.is_file():
        return {}
    build = pointer.parent / pointer.read_text("utf-8-sig", "replace").strip()
    files = {name: build / f"{name}.json" for name in (FULL, STRICT)}
    if not files[FULL].is_file():
        raise UserError(f"{pointer} names a build that is not there. `kit views` makes a new one.")
    return {name: path for name, path in files.items() if path.is_file()}
