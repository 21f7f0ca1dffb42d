"""Stand-ins for an image host, FathomNet and its name server, and a competition that uses them."""

import hashlib
import io
import json
import os
import threading
import uuid
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import patch
from urllib.parse import unquote

import numpy as np
import PIL.Image
from fathomnet.api import EndpointManager
from fathomnet.api.worms import Worms
from kaggle_standin import HOST, OTHER_PORT, kaggle_standin

from kit.demo.scenes import SPECIES, draw_scene

SLUG = "fathomnet-2026"
ROOT = Path("data") / SLUG
SIZE = (256, 192)
EMAIL = "someone@example.org"
FAULTS = ["disconnect", 429, 503, "truncated", "html", "cut short"]
CATEGORIES = [{"id": s.id, "name": s.name.replace("fish", "bony fish")} for s in SPECIES]
LINEAGES = {
    1: ["Animalia", "Actinopterygii", "Sebastes"],
    2: ["Animalia", "Scyphozoa", "Poralia"],
    5: ["Animalia", "Asteroidea", "Mediaster"],
    7: ["Animalia", "Echinoidea", "Strongylocentrotus fragilis"],
    11: ["Animalia", "Porifera", "Farrea"],
    None: ["Animalia", "Ctenophora", "Beroe"],
}


def encoded(pixels, kind="PNG", size=None, resample=None, **options):
    image = PIL.Image.fromarray(pixels)
    (image.resize(size, resample) if size else image).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def box(concept, xywh=(10, 10, 20, 20), **more):
    sides = dict(zip(("x", "y", "width", "height"), xywh, strict=True))
    return {"concept": concept, **sides, "observer": EMAIL, **more}


class Ocean(ThreadingHTTPServer):
    def __init__(self):
        super().__init__((HOST, 0), Handler)
        self.address = f"http://{HOST}:{self.server_port}"
        self.random = np.random.default_rng(0)
        self.images, self.records, self.synonyms = {}, [], {}
        self.lineages = {names[-1]: names for names in LINEAGES.values()}
        self.fault = lambda path: None  # one of FAULTS, any status, or None
        self.retry_after = "0"
        self.longest_page = 7
        self.requests = []  # (path, body)
        self.delivered = Counter()

    def host(self, place, content):
        path = f"/static/m3/{place}"
        self.images[unquote(path)] = content
        return self.address + path

    def scene(self):
        return draw_scene(self.random, SIZE, 0.55, (8, 22))

    def new_uuid(self):
        return str(uuid.UUID(bytes=self.random.bytes(16)))

    def publish(self, place=None, content=None, boxes=None, **fields):
        """Add a FathomNet record. By default it is a new frame, on a dive of its own."""
        pixels, xywh, classes = self.scene()
        content = content or encoded(pixels)
        place = place or f"framegrabs/Ventana/images/{3000 + len(self.records)}/01_00_00_00.png"
        drawn = [
            box(LINEAGES[c][-1], b.astype(int).tolist()) for b, c in zip(xywh, classes, strict=True)
        ]
        record = {
            "uuid": self.new_uuid(),
            "url": self.host(place, content),
            "width": SIZE[0],
            "height": SIZE[1],
            "sha256": hashlib.sha256(content).hexdigest(),
            "contributorsEmail": EMAIL,
            "boundingBoxes": drawn if boxes is None else boxes,
        }
        self.records.append(record | fields)
        return self.records[-1]

    def split(self, count, place):
        """A labelled COCO document whose images this server hosts."""
        images, notes = [], []
        for id in range(1, count + 1):
            pixels, xywh, classes = self.scene()
            url = self.host(place.format(id), encoded(pixels))
            record = {"id": id, "file_name": f"{self.new_uuid()}.png", "coco_url": url}
            images.append(record | {"width": SIZE[0], "height": SIZE[1], "date_captured": None})
            notes += [
                {"image_id": id, "category_id": category, "bbox": bbox}
                for bbox, category in zip(xywh.tolist(), classes.tolist(), strict=True)
            ]
        return {"images": images, "annotations": notes, "categories": CATEGORIES}

    def stock(self, train=4, test=4):
        """Put a competition on Kaggle's stand-in."""
        self.train = self.split(train, "framegrabs/Tiburon/images/{}/02_00_00_00.png")
        self.test = self.split(test, "framegrabs/Doc%20Ricketts/images/077{}/07_03_27_10.png")
        self.kaggle.answers.write_text(json.dumps(self.test))
        self.kaggle.files = {
            "train_dataset.json": json.dumps(self.train),
            "test_dataset.json": json.dumps(self.test | {"annotations": []}),
        }

    def path_of(self, image):
        return unquote(image["coco_url"].removeprefix(self.address))

    def content_of(self, image):
        return self.images[self.path_of(image)]

    def answer(self, path, body):
        name = path.partition("/worms//")[2].partition("/")[2]
        if path == "/api/images/query":
            start = body["offset"]
            return self.records[start : start + min(body["limit"], self.longest_page)]
        if path == "/api/images/query/uuids":
            return [record for record in self.records if record["uuid"] in body]
        if path.startswith("/worms//ancestors/"):
            return self.lineages.get(name, [])
        return self.synonyms.get(name) if name else self.images.get(path)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, unquote(self.path.partition("?")[0])
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        server.requests.append((path, body))
        fault, reply = server.fault(path), server.answer(path, body)
        if fault == "disconnect":
            return
        content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        half = content[: len(content) // 2]
        spoilt = {"html": b"<html>Busy</html>", "cut short": half, "empty": b"", "null": b"null"}
        content = spoilt.get(fault, content)
        with suppress(ConnectionError):  # The caller may have been killed.
            self.send_response(fault if isinstance(fault, int) else 404 if reply is None else 200)
            self.send_header("Content-Length", str(len(content)))
            if fault == 429:
                self.send_header("Retry-After", server.retry_after)
            self.end_headers()
            server.delivered[path] += fault is None
            self.wfile.write(half if fault == "truncated" else content)

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


@contextmanager
def ocean_standin(answers):
    """This process, and those that `ocean.kaggle.kit` starts, can reach only the stand-ins."""
    with kaggle_standin(answers, SLUG) as kaggle, Ocean() as ocean:
        ocean.kaggle = kaggle
        api, worms = f"{ocean.address}/api", f"{ocean.address}/worms"
        variables = {"FATHOMNET_API_URL": api, "FATHOMNET_WORMS_API_URL": worms}
        threading.Thread(target=ocean.serve_forever, args=(0.01,), daemon=True).start()
        try:
            with (
                patch.dict(os.environ, variables | {OTHER_PORT: str(ocean.server_port)}),
                patch.object(EndpointManager, "ROOT", api),
                patch.object(Worms, "ROOT", worms),
            ):
                yield ocean
        finally:
            ocean.shutdown()
