"""No GPU is at hand, so a stand-in for the runtime records what it is asked."""

import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
from samples import save

from cad import runtime, threads
from cad.errors import UsageError


@pytest.fixture
def gpu(monkeypatch):
    seen = SimpleNamespace(events=[], providers=None, running=0, most_running=0)

    class Session:
        def __init__(self, content, options, providers, enable_fallback):
            seen.events.append("open")
            seen.providers = providers

        def get_providers(self):
            return [seen.providers[0][0]]

        def get_inputs(self):
            return [SimpleNamespace(name="image")]

        def get_outputs(self):
            return [SimpleNamespace(name="twice"), SimpleNamespace(name="negated")]

        def run(self, names, inputs):
            seen.running += 1
            time.sleep(0.005)
            seen.most_running = max(seen.most_running, seen.running)
            seen.running -= 1
            return [2 * inputs["image"], -inputs["image"]]

    def preload_dlls():
        seen.events.append("preload")
        print("Failed to load a library")

    providers = ["CUDAExecutionProvider", "DmlExecutionProvider", "CoreMLExecutionProvider"]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: providers)
    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(onnxruntime, "preload_dlls", preload_dlls)
    runtime._load_cuda_libraries.cache_clear()
    return seen


def test_a_call_gives_the_first_output_and_outputs_gives_all(gpu):
    network = runtime.open_onnx(b"", "model", device="cuda")
    assert network(np.ones(1)) == 2
    assert network.outputs(np.ones(1)) == {"twice": 2, "negated": -1}
    assert (network.input_names, network.output_names) == (["image"], ["twice", "negated"])


def test_cudas_libraries_load_first_and_silently(gpu, capsys):
    runtime.open_onnx(b"", "model", device="cuda:1")
    assert gpu.events == ["preload", "open"]
    assert gpu.providers[0][1] == {"use_tf32": 0, "device_id": 1}
    assert not capsys.readouterr().out


def test_directml_gets_one_call_at_a_time(gpu):
    network = runtime.open_onnx(b"", "model", device="directml")
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(network, np.ones((8, 1))))
    assert gpu.most_running == 1


def test_coreml_keeps_full_precision_and_takes_no_number(gpu):
    runtime.open_onnx(b"", "model", device="coreml")
    assert gpu.providers[0][1] == {"ModelFormat": "MLProgram", "MLComputeUnits": "CPUAndGPU"}
    with pytest.raises(UsageError, match="coreml:0"):
        runtime.check_device_name("coreml:0")


def test_a_wrong_or_missing_device_is_named(cad, scan, monkeypatch):
    cad("run", scan, "--device", "tpu").assert_one_line_error(2, "cuda:N", "'tpu'")
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CPUExecutionProvider"])
    cad("run", scan, "--device", "cuda:1").assert_one_line_error(1, "cannot use cuda:1", "onnxruntime-gpu")


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_a_containers_quota_limits_the_cores(monkeypatch, tmp_path, files, cores):
    for name, content in files.items():
        save(content, tmp_path / name)
    monkeypatch.setattr(threads, "_CONTROL_GROUP", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    assert threads.available_cores() == cores
