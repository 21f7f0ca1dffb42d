"""FathomNet and its name server, through the `fathomnet` package."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any
from urllib.parse import quote

import requests
from fathomnet import api, dto
from fathomnet.api import images, worms

from kit.data import web
from kit.data.fathomnet.records import Candidate, label_of
from kit.data.origins import origin_of
from kit.errors import UserError

PAGE = 500
UUIDS_PER_REQUEST = 100

web.make_strict(api.SESSION)


def mbari_pages() -> Iterator[list[Candidate]]:
    """Pages until one brings nothing new, as a server may send fewer records than asked for."""
    seen: set[tuple[str, str]] = set()
    offset = 0
    while True:
        query = dto.GeoImageConstraints(ownerInstitutionCodes=["MBARI"], limit=PAGE, offset=offset)
        page = _ask("FathomNet", images.find, query)
        new = {key: record for record in page if (key := (record.uuid, record.url)) not in seen}
        if not new:
            return
        seen.update(new)
        offset += len(page)
        yield list(map(_candidate, new.values()))


def pages_by_uuid(uuids: Sequence[str]) -> Iterator[list[Candidate]]:
    for start in range(0, len(uuids), UUIDS_PER_REQUEST):
        batch = list(uuids[start : start + UUIDS_PER_REQUEST])
        yield list(map(_candidate, _ask("FathomNet", images.find_by_uuid_in_list, batch)))


def lineage(name: str) -> list[str]:
    """Root first. Empty if the server knows the name neither as accepted nor as a synonym."""
    if found := _names(worms.get_ancestors_names, name):
        return found
    accepted = _names(_synonyms, name)
    return _names(worms.get_ancestors_names, accepted[0]) if accepted else []


def _names(call: Callable[[str], list[str]], name: str) -> list[str]:
    names = _ask("FathomNet's name server", call, quote(name, safe=""))
    return [str(name).strip() for name in names]


def _synonyms(name: str) -> list[str]:
    try:
        return worms.get_synonyms_for_name(name)
    except requests.HTTPError as error:
        if web.status_of(error) == 404:
            return []
        raise


def _ask(service: str, call: Callable[[Any], Any], argument: object) -> list[Any]:
    def attempt() -> list[Any]:
        try:
            reply = call(argument)
        except requests.RequestException:
            raise
        except (TypeError, ValueError):  # Their text may quote a record, with its addresses.
            reply = None
        if not isinstance(reply, list):
            raise web.BadReply("the reply is not in the expected form")
        return reply

    try:
        return web.patiently()(attempt)
    except requests.RequestException as error:
        raise UserError(
            f"No usable answer came from {service} ({web.describe(error)}). "
            "Check the network, or try again later."
        ) from None


def _candidate(record: Any) -> Candidate:
    return Candidate(
        origin_of(record.url, record.uuid or "", taken=record.timestamp),
        [
            label_of(box.concept, (box.x, box.y, box.width, box.height), vars(box))
            for box in record.boundingBoxes or ()
        ],
        (record.width, record.height) if record.width and record.height else None,
        record.uuid and record.uuid.lower(),
        record.timestamp,
        record.sha256 and record.sha256.lower(),
    )
