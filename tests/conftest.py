import json
import os
import shutil
from types import SimpleNamespace

import pytest
from helpers import CPU, run_kit

from kit.demo.competition import draw_competition
from kit.runtime.cache import Cache
from kit.runtime.job import Job

for variable in [name for name in os.environ if name.startswith("MLFLOW_TRACKING")]:
    del os.environ[variable]


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """A workspace after `kit demo`. Tests leave it as it is."""
    folder = tmp_path_factory.mktemp("démo space")
    done = run_kit("demo", "--json", "--device", "cpu", "--precision", "fp32", cwd=folder)
    assert done.returncode == 0, done.stderr
    return SimpleNamespace(
        folder=folder,
        runs=json.loads(done.stdout),
        data=folder / "data/demo",
        detector=folder / "data/demo/detector.pt",
    )


@pytest.fixture(scope="session")
def template(demo, tmp_path_factory):
    """A very small competition with the demo's models, after one run of `paper-validity`."""
    folder = tmp_path_factory.mktemp("template")
    draw_competition(folder / "tiny", train=20, proxy=12, test=8)
    with (folder / "tiny/competition.yaml").open("a") as file:
        file.write("slug: tiny-2026\n")
    shutil.copytree(demo.data, folder / "data/demo", ignore=shutil.ignore_patterns("images"))
    (folder / "small.yaml").write_text(
        (demo.data / "small.yaml").read_text()
        + "classifier.epochs: 4\nclassifier.batch_size: 16\nvalidity.epochs: 2\n"
    )
    done = run_kit(
        *("run", "paper-validity", "small.yaml", "--data", "tiny", "--json"),
        *("--device", "cpu", "--precision", "fp32"),
        cwd=folder,
    )
    assert done.returncode == 0, done.stderr
    return SimpleNamespace(folder=folder, run=json.loads(done.stdout))


@pytest.fixture
def workspace(template, tmp_path, monkeypatch):
    """The current directory is a copy of the template."""
    folder = tmp_path / "work space é"
    shutil.copytree(template.folder, folder)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    return folder


@pytest.fixture
def job(tmp_path):
    (work := tmp_path / "work").mkdir()
    cache = Cache(tmp_path / "cache")
    return Job(CPU, work, lambda **key: cache.items("test", key), lambda *_: None, lambda *_: None)
