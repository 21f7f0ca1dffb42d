"""Stage outputs on disk, each in a folder named after everything that it depends on."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import FileLock

from kit.runtime.digests import FileDigests, digest, recall_json, remember_json
from kit.runtime.items import ItemStore
from kit.runtime.outputs import Output

MANIFEST = "manifest.json"
Ingredients = Mapping[str, object]


@dataclass(frozen=True)
class Entry:
    ingredients: dict[str, object]
    files: dict[str, str]  # path in the output folder: SHA-256
    made_by: str  # the id of the stage's tracked run


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.expanduser().resolve()
        self.digests = FileDigests(self.folder / "digests.json")

    def output(self, stage: str, ingredients: Ingredients) -> Path:
        return self._home(stage, ingredients) / "output"

    def find(self, stage: str, ingredients: Ingredients) -> Entry | None:
        """The committed entry, if all of its files are intact."""
        entry = _read(self._home(stage, ingredients) / MANIFEST)
        with suppress(FileNotFoundError):
            if entry and entry.files == self.contents(self.output(stage, ingredients)):
                return entry
        return None

    def entries(self, stage: str) -> list[Entry]:
        """Everything that is cached for a stage, newest first."""
        manifests = (self.folder / "stages" / stage).glob(f"[!.]*/{MANIFEST}")
        ordered = sorted(manifests, key=lambda path: path.stat().st_mtime, reverse=True)
        return [entry for entry in map(_read, ordered) if entry]

    def lock(self, stage: str, ingredients: Ingredients) -> FileLock:
        return FileLock(self.folder / "locks" / f"{stage}-{digest(ingredients)}.lock")

    @contextmanager
    def work(self, stage: str, ingredients: Ingredients) -> Iterator[Path]:
        """A scratch folder that is kept unless the block succeeds. Hold the lock."""
        folder = self.folder / "work" / f"{stage}-{digest(ingredients)}"
        folder.mkdir(parents=True, exist_ok=True)
        yield folder
        shutil.rmtree(folder, ignore_errors=True)

    def commit(self, stage: str, ingredients: Ingredients, output: Output, made_by: str) -> Entry:
        """Save an output, which appears whole or not at all. Hold the lock."""
        home = self._home(stage, ingredients)
        draft = home.with_name(f".{home.name}")
        for folder in (draft, home):
            shutil.rmtree(folder, ignore_errors=True)
        (draft / "output").mkdir(parents=True)
        output.save(draft / "output")
        entry = Entry(dict(ingredients), self.contents(draft / "output"), made_by)
        (draft / MANIFEST).write_text(json.dumps(asdict(entry), indent=1))
        draft.rename(home)
        return entry

    def items(self, name: str, depends_on: object) -> ItemStore:
        return ItemStore(self.folder / "items" / name / digest(depends_on), self.digests)

    def contents(self, folder: Path) -> dict[str, str]:
        """The digest of each file under a folder."""
        paths = sorted(path for path in folder.rglob("*") if path.is_file())
        names = [path.relative_to(folder).as_posix() for path in paths]
        return dict(zip(names, self.digests(paths), strict=True))

    def remember_files(self, input_digest: str, files: Mapping[str, str]) -> None:
        """Keep the files behind an input's digest, so that a later change can be named."""
        if not (path := self._listing(input_digest)).exists():
            remember_json(path, files)

    def recall_files(self, input_digest: str) -> dict[str, str]:
        return recall_json(self._listing(input_digest)) or {}

    def _listing(self, input_digest: str) -> Path:
        return self.folder / "listings" / f"{input_digest}.json"

    def _home(self, stage: str, ingredients: Ingredients) -> Path:
        return self.folder / "stages" / stage / digest(ingredients)


def _read(manifest: Path) -> Entry | None:
    with suppress(TypeError):
        return Entry(**recall_json(manifest))
    return None
