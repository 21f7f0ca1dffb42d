"""The dive that an image's URL names, the same under every spelling."""

import re
from typing import NamedTuple
from urllib.parse import unquote

# <vehicle>/images/<dive>/<frame>, or <vehicle>/stills/<year>/<day>/<frame> for MBARI's oldest.
LAYOUT = re.compile(r"(/framegrabs|/staging)?/([^/]+)/(?:images|stills)/([\d/]+)/([^/]+)$")


class Place(NamedTuple):
    dive: str
    file: str
    is_framegrab: bool


def place_of(url: str) -> Place | None:
    if not (found := LAYOUT.search(re.split("[?#]", unquote(unquote(url)))[0].lower())):
        return None
    store, vehicle, numbers, file = found.groups()
    parts = [re.sub(r"[\W_]", "", vehicle), *(part.lstrip("0") for part in numbers.split("/"))]
    return Place("/".join(parts), file, bool(store))
