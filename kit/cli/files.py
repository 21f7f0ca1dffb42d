"""`kit score` and `kit check`, which take any file."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from kit.cli.console import err, out, print_json, print_table
from kit.cli.options import Data, Json
from kit.data.coco import read_coco
from kit.data.competition import DEFAULT, load_competition
from kit.errors import UserError
from kit.stages.detection.score import figures_of
from kit.submit.check import check_submission
from kit.submit.file import read_predictions


def score(
    truth: Annotated[Path, Parameter(help="A COCO file with the true boxes.")],
    predictions: Annotated[Path, Parameter(help="A submission CSV, or a COCO results list.")],
    /,
    *,
    data: Annotated[
        str | None, Parameter(help="The competition whose category ids the predictions use.")
    ] = None,
    json: Json = False,
) -> None:
    coco = read_coco(truth)
    if coco.labels["crowd"].all():
        raise UserError(f"{truth} has no true boxes to score against.")
    if data is not None:
        coco = coco.in_categories(load_competition(data).categories)
    boxes, notes = read_predictions(predictions, coco)
    for note in notes:
        err.print(note)
    figures = figures_of(coco, boxes)
    if json:
        print_json(figures)
        return
    print_table(["Class", "AP"], figures["per_class"].items())
    if absent := figures["absent_classes"]:
        out.print(f"Left out of the mean, for lack of true boxes: {', '.join(absent)}.")
    out.print(
        "mAP {score:.4f}  AP50 {AP50:.4f}  AP75 {AP75:.4f}  AR@100 {AR100:.4f}".format(**figures)
    )


def check(
    submission: Annotated[Path, Parameter(help="A submission CSV.")],
    /,
    *,
    data: Data = DEFAULT,
    json: Json = False,
) -> None:
    findings = check_submission(submission, load_competition(data))
    if json:
        print_json(asdict(findings))
    else:
        for warning in findings.warnings:
            out.print(f"Warning: {warning}")
    if findings.errors:
        raise UserError("\n".join([f"{submission} is unfit to send.", *findings.errors]))
    if not json:
        out.print(f"Fit to send: {findings.rows:,} rows on {findings.images:,} images.")
