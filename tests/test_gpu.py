import pytest
import torch
from helpers import Recorder

from kit.data.competition import load_competition
from kit.pipelines.recipe import load_recipe
from kit.pipelines.run import run_pipeline
from kit.runtime.machine import Machine

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("precision", ["fp32", "auto"])
def test_the_whole_pipeline_on_a_gpu_scores_like_the_cpu(demo, tmp_path, monkeypatch, precision):
    (tmp_path / "data").symlink_to(demo.folder / "data")
    monkeypatch.chdir(tmp_path)
    request = load_recipe(["paper-validity", "data/demo/small.yaml"])
    machine = Machine(device="cuda", precision=precision)
    ours = run_pipeline(request, load_competition("data/demo"), machine, Recorder()).views["proxy"]
    on_cpu = demo.runs[1]["views"]["proxy"]
    assert ours["detector_mAP"] == pytest.approx(on_cpu["detector_mAP"], abs=0.01)
    assert ours["score"] == pytest.approx(on_cpu["score"], abs=0.08)  # Its dropout differs.
