"""Opens ONNX models, on the CPU or a GPU."""

import os
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from cad.errors import CadError, UsageError, first_line
from cad.threads import useful_cores

# Float32 arrays in, one array out: an ONNX session here, a torch module during training.
Network = Callable[..., np.ndarray]

_CPU = "CPUExecutionProvider"
# The runtime's provider, and the package that has it.
_GPUS = {
    "cuda": ("CUDAExecutionProvider", "onnxruntime-gpu"),
    "directml": ("DmlExecutionProvider", "onnxruntime-directml, on Windows"),
    "coreml": ("CoreMLExecutionProvider", "onnxruntime, on macOS"),
}


def providers_for(device: str) -> list[Any]:
    """`device` is cpu, or a kind of GPU with an optional number, as in cuda:1."""
    available = _runtime().get_available_providers()
    if device == "cpu":
        return [_CPU]
    named = re.fullmatch(rf"({'|'.join(_GPUS)})(?::(\d+))?", device)
    if not named:
        raise UsageError(f"expected the device cpu, {', '.join(_GPUS)} or cuda:N; got {device!r}")
    provider, package = _GPUS[named[1]]
    if provider not in available:
        raise CadError(f"cannot use {device}: the installed ONNX Runtime lacks it; that takes the package {package}")
    options = {"device_id": int(named[2])} if named[2] else {}
    # TF32 would move the scores away from the CPU's.
    return [(provider, options | ({"use_tf32": 0} if named[1] == "cuda" else {})), _CPU]


def open_onnx(content: bytes, name: str, threads: int | None = None, device: str = "cpu") -> Network:
    runtime, providers = _runtime(), providers_for(device)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads or useful_cores()
    options.log_severity_level = 4
    # Planning the memory for each size of frame only touches more of it.
    options.enable_mem_pattern = False
    # A thread that spins while it waits takes the core from the next model, or from the opening of it.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        session = runtime.InferenceSession(content, options, providers=providers, enable_fallback=False)
    except Exception as error:  # the runtime's errors share no base class
        problem = f"{name}: the weights file is not a usable model" if device == "cpu" else f"cannot use {device}"
        raise CadError(f"{problem}: {first_line(error)}") from error
    if device != "cpu" and session.get_providers() == [_CPU]:
        raise CadError(f"cannot use {device}: the runtime found no such GPU, or not its driver and libraries")
    input_names = [given.name for given in session.get_inputs()]
    return lambda *inputs: session.run(None, dict(zip(input_names, inputs, strict=True)))[0]


def _runtime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime
