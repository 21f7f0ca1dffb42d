"""Pretrained weights, from a local path or from the Hugging Face hub."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from kit.errors import UserError
from kit.runtime.digests import FileDigests, digest

# A path or owner/repository[/file.pt], then an optional @revision and #sha256=digest.
NAME = re.compile(r"(?P<place>.*?)(?:@(?P<revision>[\w.-]+))?(?:#sha256=(?P<sha256>\w+))?", re.S)
FOLDER_FILES = ["*config.json", "*.safetensors.index.json", "*.safetensors"]


@dataclass(frozen=True)
class Weights:
    """An ultralytics checkpoint file, or a transformers folder."""

    name: str
    path: Path
    files: dict[str, str] = field(hash=False)  # path: SHA-256

    @property
    def digest(self) -> str:
        return digest(sorted(self.files.values()))


def locate(name: str, digests: FileDigests, download: bool) -> Weights | None:
    """The weights on this machine. None if they are not here and may not be downloaded."""
    parts = NAME.fullmatch(name)
    assert parts
    path = next(
        (path for text in (name, parts["place"]) if (path := Path(text).expanduser()).exists()),
        None,
    )
    if path is None:
        path = _from_hub(parts["place"], parts["revision"], download)
        if path is None:
            return None
    files = [path] if path.is_file() else _folder_files(path)
    if not files or (path.is_file() and path.suffix != ".pt"):
        raise UserError(
            f"{path} is neither an ultralytics .pt file nor a transformers folder with "
            "config.json and .safetensors weights."
        )
    found = digests(files)
    if parts["sha256"] and parts["sha256"].lower() not in found:
        raise UserError(
            f"{path} does not have the SHA-256 digest that the recipe names, so it was not loaded. "
            "Delete the file to download it again, or correct the recipe."
        )
    return Weights(name, path.absolute(), dict(zip(map(str, files), found, strict=True)))


def _folder_files(folder: Path) -> list[Path]:
    """A transformers model's files, or none if the folder lacks its configuration or weights."""
    files = sorted(path for pattern in FOLDER_FILES for path in folder.glob(pattern))
    whole = folder / "config.json" in files and any(p.suffix == ".safetensors" for p in files)
    return files if whole else []


def _from_hub(place: str, revision: str | None, download: bool) -> Path | None:
    """A copy that is already here is used without asking the hub, so results do not drift."""
    from huggingface_hub import errors, hf_hub_download, snapshot_download

    found = re.fullmatch(r"(\w[\w.-]*/\w[\w.-]*)(?<!\.pt)(?:/(.+\.pt))?", place)
    if not found:
        raise UserError(
            f"There is no file or folder {place}. A model on the hub is named owner/repository, "
            "or owner/repository/file.pt."
        )
    repository, file = found.groups()

    def fetch(local: bool) -> Path:
        if file:
            return Path(
                hf_hub_download(repository, file, revision=revision, local_files_only=local)
            )
        return Path(
            snapshot_download(
                repository, revision=revision, allow_patterns=FOLDER_FILES, local_files_only=local
            )
        )

    try:
        path = fetch(local=True)
        if file or _folder_files(path):
            return path
    except errors.LocalEntryNotFoundError:
        pass
    try:
        return fetch(local=False) if download else None
    except errors.GatedRepoError:
        raise UserError(
            f"{repository} is gated. Accept its licence at https://huggingface.co/{repository}, "
            "then run `hf auth login` or set HF_TOKEN. The `cpu` recipe needs no account."
        ) from None
    except (OSError, errors.HfHubHTTPError) as error:
        raise UserError(
            f"{place} is not a local path, and could not be downloaded from the Hugging Face hub: "
            f"{str(error).strip().splitlines()[0]}\nCheck the name and the network, or name a "
            "local copy in the recipe. The `cpu` recipe uses small, open models."
        ) from None
