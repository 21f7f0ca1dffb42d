import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def make(tmp_path):
    """Runs make in a folder whose `kit` only prints its arguments."""
    shutil.copy(Path(__file__).parents[1] / "Makefile", tmp_path)
    (tmp_path / ".venv/bin").mkdir(parents=True)
    for name in ("pyproject.toml", "constraints.txt", "my recipe.yaml", ".venv/.installed"):
        (tmp_path / name).touch()
    echo = "import json, sys; print(json.dumps(sys.argv[1:]))"
    kit = tmp_path / ".venv/bin/kit"
    kit.write_text(f"#!/bin/sh\nexec '{sys.executable}' -c '{echo}' \"$@\"")
    kit.chmod(0o755)
    outside = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    return lambda *words, **env: subprocess.run(
        ["make", *words], cwd=tmp_path, env=outside | env, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    ("words", "arguments"),
    [
        (["RECIPE=paper cpu", "SET=a=1 b=[x,y]"], ["paper", "cpu", "a=1", "b=[x,y]"]),
        (["STUDY=a b.yaml", "RECIPE=cpu", "TRIALS=9"], ["a b.yaml", "cpu", "--trials=9"]),
        (["RECIPE=my recipe.yaml"], ["my recipe.yaml"]),
        (["DATA=o'clock é/$(x) `y`;.yaml"], ["--data=o'clock é/$(x) `y`;.yaml"]),
        (["RUN=last", "ARGS=--dry-run --json"], ["--run=last", "--dry-run", "--json"]),
    ],
)
def test_variables_reach_the_command_as_text(make, words, arguments):
    assert json.loads(make("submit", *words).stdout) == ["submit", *arguments]


def test_the_environment_is_ignored(make):
    assert json.loads(make("submit", DATA="other", RUN="last", ARGS="x").stdout) == ["submit"]


@pytest.mark.parametrize("word", ["RECIPES=cpu", "data=x", "VERBOSE=1", "cpu", "RUN="])
def test_a_typo_stops_make_before_it_submits(make, word):
    done = make("submit", word)
    assert (done.returncode, done.stdout) == (2, "")
    assert word.partition("=")[0] in done.stderr


def test_make_alone_lists_the_targets(make):
    assert "make submit" in make().stdout
