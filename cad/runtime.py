"""Opens ONNX models, on the CPU or a GPU."""

import io
import os
import re
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from cad.errors import CadError, UsageError, first_line
from cad.threads import useful_cores

# Float32 arrays in, one array out: an ONNX session here, a torch module during training.
Network = Callable[..., np.ndarray]
# Likewise, with its arrays by name.
NamedNetwork = Callable[..., dict[str, np.ndarray]]


class _Gpu(NamedTuple):
    provider: str
    package: str  # that has the provider
    options: dict[str, Any]


_CPU = "CPUExecutionProvider"
# The options keep to 32-bit floats. TF32, and the Neural Engine's 16 bits, would move the scores away from the CPU's.
_GPUS = {
    "cuda": _Gpu("CUDAExecutionProvider", "onnxruntime-gpu", {"use_tf32": 0}),
    "directml": _Gpu("DmlExecutionProvider", "onnxruntime-directml, on Windows", {}),
    "coreml": _Gpu(
        "CoreMLExecutionProvider", "onnxruntime, on macOS", {"ModelFormat": "MLProgram", "MLComputeUnits": "CPUAndGPU"}
    ),
}
# DirectML forbids two calls at once on one session, and is known to stall on two sessions of one GPU.
_DIRECTML_TURN = threading.Lock()


class OnnxNetwork:
    """An open model, which any thread may call. A call gives its first output."""

    def __init__(self, session: Any, turn: AbstractContextManager[Any]) -> None:
        self._session, self._turn = session, turn
        self.input_names: list[str] = [given.name for given in session.get_inputs()]
        self.output_names: list[str] = [made.name for made in session.get_outputs()]

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        return self.outputs(*inputs)[self.output_names[0]]

    def outputs(self, *inputs: np.ndarray) -> dict[str, np.ndarray]:
        """Every output by its name. The inputs come in the order of `input_names`."""
        with self._turn:
            values = self._session.run(None, dict(zip(self.input_names, inputs, strict=True)))
        return dict(zip(self.output_names, values, strict=True))


def check_device_name(device: str) -> None:
    """Checks the spelling alone, for a device that another machine has."""
    # Core ML picks the GPU itself, and refuses a number.
    if not re.fullmatch(r"cpu|coreml|(cuda|directml)(:\d+)?", device):
        raise UsageError(f"expected the device cpu, {', '.join(_GPUS)}, cuda:N or directml:N; got {device!r}")


def providers_for(device: str) -> list[Any]:
    """`device` is cpu, or a kind of GPU with an optional number, as in cuda:1."""
    check_device_name(device)
    available = _runtime().get_available_providers()
    if device == "cpu":
        return [_CPU]
    kind, _, number = device.partition(":")
    provider, package, options = _GPUS[kind]
    if provider not in available:
        raise CadError(f"cannot use {device}: the installed ONNX Runtime lacks it; that takes the package {package}")
    if kind == "cuda":
        _load_cuda_libraries()
    return [(provider, options | ({"device_id": int(number)} if number else {})), _CPU]


def open_onnx(content: bytes, name: str, threads: int | None = None, device: str = "cpu") -> OnnxNetwork:
    """Opens a model. A GPU that cannot be used is an error, though the CPU computes any layers that a GPU lacks.

    Args:
        content: The ONNX file's bytes.
        name: What messages call the file.
        threads: How many threads one call may use; by default, the useful cores.
        device: As `providers_for` takes it.
    """
    runtime, providers = _runtime(), providers_for(device)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads or useful_cores()
    options.log_severity_level = 4
    # Planning the memory for each size of frame only touches more of it, and DirectML forbids it.
    options.enable_mem_pattern = False
    # A thread that spins while it waits takes the core from the next model, or from the opening of it.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    turn = _DIRECTML_TURN if device.startswith("directml") else nullcontext()
    try:
        with turn:
            session = runtime.InferenceSession(content, options, providers=providers, enable_fallback=False)
    except Exception as error:  # the runtime's errors share no base class
        problem = f"{name}: the weights file is not a usable model" if device == "cpu" else f"cannot use {device}"
        raise CadError(f"{problem}: {first_line(error)}") from error
    if device != "cpu" and session.get_providers() == [_CPU]:
        raise CadError(f"cannot use {device}: the runtime found no such GPU, or not its driver and libraries")
    return OnnxNetwork(session, turn)


@cache
def _load_cuda_libraries() -> None:
    """The CUDA and cuDNN that pip installs lie where the system's loader does not look."""
    # It prints what it misses, into what may be our JSON. Opening a model then fails with one line.
    with redirect_stdout(io.StringIO()):
        _runtime().preload_dlls()


def _runtime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime
