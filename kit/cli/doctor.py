"""`kit doctor`."""

import sys
from dataclasses import asdict

from kit.cli.console import print_json, print_table
from kit.cli.options import Data, Json, Where, Words
from kit.data.competition import DEFAULT
from kit.pipelines.diagnosis import diagnose
from kit.runtime.machine import Machine


def doctor(*words: Words, data: Data = DEFAULT, json: Json = False, machine: Where = None) -> None:
    findings = diagnose(words, data, machine or Machine())
    if json:
        print_json({"checks": [asdict(finding) for finding in findings]})
    else:
        print_table(["Check", "State", "Detail"], ([f.name, f.state, f.detail] for f in findings))
    sys.exit(any(finding.state == "problem" for finding in findings))
