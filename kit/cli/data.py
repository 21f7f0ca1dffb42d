"""`kit data`."""

from dataclasses import asdict
from typing import Annotated

from cyclopts import Parameter

from kit.cli.console import out, print_json, print_table
from kit.cli.options import Data, Json, Where
from kit.cli.progress import Bars
from kit.data.competition import DEFAULT, load_competition
from kit.pipelines.fetch import Fetcher, require
from kit.runtime.machine import Machine


def data(
    *,
    data: Data = DEFAULT,
    skip_failed: Annotated[
        bool, Parameter(help="Let runs go on without the training and view images that fail.")
    ] = False,
    json: Json = False,
    machine: Where = None,
) -> None:
    competition = load_competition(data)
    with Bars() as bars:
        fetcher = Fetcher(machine or Machine(), bars)
        fetcher.files(competition)
        absent = fetcher.images(competition, retry=True)
    if skip_failed:
        absent = fetcher.give_up(absent)
    splits = {
        name: {
            "images": len(split.paths),
            "missing": sum(image.split == name for image in absent),
            "folder": str(split.folder),
        }
        for name, split in competition.splits
    }
    if json:
        print_json({"splits": splits, "failures": [asdict(image) for image in absent]})
    else:
        rows = ([name, *facts.values()] for name, facts in splits.items())
        print_table(["Split", "Images", "Missing", "Folder"], rows)
        for image in absent:
            out.print(f"{image.file}: {image.reason}. {image.url or ''}")
    require(absent)
