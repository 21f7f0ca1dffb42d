"""Images from their URLs. A file appears only once it is whole and decodes."""

import os
import shutil
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path

import requests

from kit.data import web
from kit.data.leaks import Guard
from kit.data.likeness import look_at
from kit.data.origins import host_of, origin_of
from kit.data.places import nearest_existing
from kit.errors import UserError
from kit.runtime.digests import write_atomically

WORKERS, PER_HOST = 12, 4
GIVE_UP_AFTER = 8  # images in a row that a host fails to send, each after all of its attempts
GONE = (403, 404, 410)
# FathomNet's PNG frames take 1.2 to 1.7 bytes a pixel.
PNG_BYTES_PER_PIXEL, OTHER_BYTES_PER_PIXEL = 1.5, 0.4


@dataclass(frozen=True)
class Wanted:
    url: str
    path: Path
    pixels: int


@dataclass(frozen=True)
class Failure:
    reason: str
    lasting: bool = False
    leak: bool = False


class Host:
    """What the threads that talk to one host share."""

    def __init__(self) -> None:
        self.slots = threading.Semaphore(PER_HOST)
        self.quiet_until = 0.0
        self.failures: list[Failure] = []  # since its last success


def download(
    images: Sequence[Wanted],
    progress: Callable[[str, int, int], None],
    guard: Guard | None = None,
) -> dict[Wanted, Failure]:
    """Fetch each image, and write it unless it is a leak. One process at a time."""
    _make_room(images)
    queues = defaultdict(list)
    for image in images:
        queues[host_of(image.url)].append(image)
    hosts = {name: Host() for name in queues}
    stopped, local = threading.Event(), threading.local()

    def attempt(image: Wanted, host: Host) -> Failure | None:
        if stopped.wait(max(host.quiet_until - time.monotonic(), 0)):
            raise CancelledError
        if not hasattr(local, "session"):
            local.session = web.make_strict(requests.Session())
        try:
            content = local.session.get(image.url).content
        except requests.HTTPError as error:
            host.quiet_until = max(host.quiet_until, time.monotonic() + web.asked_pause(error))
            raise
        if (look := look_at(content)) is None:
            raise web.BadReply("the reply is not a whole image")
        if guard and (reason := guard.objection(origin_of(None), look=look)):
            return Failure(reason, lasting=True, leak=True)
        write_atomically(image.path, content)
        return None

    def fetch(image: Wanted) -> Failure | None:
        host = hosts[host_of(image.url)]
        with host.slots:
            if len(host.failures) >= GIVE_UP_AFTER:
                return Failure(f"not tried, as its host keeps failing: {host.failures[0].reason}")
            try:
                refusal = web.patiently(stopped.wait)(attempt, image, host)
            except requests.RequestException as error:
                failure = Failure(web.describe(error), web.status_of(error) in GONE)
                if web.may_pass(error) and not isinstance(error, web.BadReply):
                    host.failures = [*host.failures, failure]
                return failure
            host.failures = []
            return refusal

    pool, failures = ThreadPoolExecutor(WORKERS), {}
    try:
        in_turn = filter(None, chain.from_iterable(zip_longest(*queues.values())))
        running = {pool.submit(fetch, image): image for image in in_turn}
        for done, future in enumerate(as_completed(running), start=1):
            if failure := future.result():
                failures[running[future]] = failure
            progress("images", done, len(images))
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)
    return failures


def _make_room(images: Sequence[Wanted]) -> None:
    needs: dict[Path, float] = defaultdict(float)
    homes = {folder: nearest_existing(folder) for folder in {i.path.parent for i in images}}
    for image in images:
        rate = PNG_BYTES_PER_PIXEL if image.path.suffix == ".png" else OTHER_BYTES_PER_PIXEL
        needs[homes[image.path.parent]] += rate * image.pixels
    for home in needs:
        if not os.access(home, os.W_OK):
            raise UserError(
                f"Images are missing or damaged under {home}, which is read-only. Complete that "
                "folder, or link its files into a writable one and name that as `images`."
            )
        needed = sum(n for other, n in needs.items() if other.stat().st_dev == home.stat().st_dev)
        if (free := shutil.disk_usage(home).free) < needed:
            raise UserError(
                f"The missing images need about {needed / 1e9:.1f} GB, and {home} has "
                f"{free / 1e9:.1f} GB free. Free some space, or make data/ a link to a larger disk."
            )
    for folder in homes:
        for draft in folder.glob(f".{'[0-9a-f]' * 32}.draft"):  # left by a killed download
            draft.unlink()
