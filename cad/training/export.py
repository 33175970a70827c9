"""Torch to ONNX and back. The file keeps torch's parameter names, so it is also what fine-tuning starts from."""

import copy
import logging
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnxscript.optimizer
import torch
from onnx import helper, numpy_helper
from torch import nn

from cad.errors import CadError
from cad.models import Model
from cad.runtime import OnnxNetwork, open_onnx
from cad.training.loop import as_network

_HALF_SUFFIX = ":float16"
# Between the export and the torch model: absolute for scores, relative for box corners.
_TOLERANCE = 2e-3


@dataclass(frozen=True)
class Exported:
    content: bytes
    network: OnnxNetwork


def export(
    module: nn.Module, example: dict[str, np.ndarray], free_size: bool = False, free_batch: bool = False
) -> Exported:
    """`free_size` lets the height and width be any multiple of 32, or else `free_batch` the batch be of any size."""
    module = copy.deepcopy(module).cpu().to(memory_format=torch.contiguous_format).eval()
    for parameter in module.parameters():
        if parameter.ndim > 1:
            parameter.data = parameter.data.half().float()
    sizes = {2: 32 * torch.export.Dim("rows", min=2, max=512), 3: 32 * torch.export.Dim("columns", min=2, max=512)}
    sizes = sizes if free_size else {0: torch.export.Dim("batch")}
    outputs = as_network(module)(*example.values())
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            tuple(torch.from_numpy(array) for array in example.values()),
            input_names=list(example),
            output_names=list(outputs) if isinstance(outputs, dict) else ["output"],
            dynamic_shapes=(sizes,) if free_size or free_batch else None,
            dynamo=True,
            # The optimiser would fold normalisations into the convolutions, and the names would be lost.
            optimize=False,
            verbose=False,
        )
    assert program is not None
    parameters = set(module.state_dict())
    onnxscript.optimizer.fold_constants(
        program.model,
        should_fold=lambda node: False if any(value and value.name in parameters for value in node.inputs) else None,
    )
    onnxscript.optimizer.remove_unused_nodes(program.model)
    model = program.model_proto
    _store_in_float16(model.graph, parameters)
    drop_traces(model)
    content = model.SerializeToString()
    exported = Exported(content, open_onnx(content, "the export"))
    _check(module, exported.network, list(example.values()))
    if free_size:
        # A size that the export never saw shows whether one was baked in.
        _check(
            module, exported.network, [np.pad(array, [(0, 0), (0, 0), (0, 32), (0, 64)]) for array in example.values()]
        )
    return exported


def load_parameters(module: nn.Module, model: Model, skipped: tuple[str, ...] = ()) -> None:
    """`skipped` names parts that the model lacks. They keep their initial values."""
    stored = {
        tensor.name.removesuffix(_HALF_SUFFIX): numpy_helper.to_array(tensor)
        for tensor in onnx.load_from_string(model.verified_bytes()).graph.initializer
    }
    state = module.state_dict()
    # Only training counts batches, so the export has no such entry.
    for name in (name for name in state if not name.endswith("num_batches_tracked")):
        if name.startswith(skipped):
            continue
        if name not in stored or stored[name].shape != state[name].shape:
            raise CadError(f"{model.path}: the weights do not fit the network of their manifest, at {name}")
        state[name] = torch.from_numpy(stored[name].astype(np.float32))
    module.load_state_dict(state)


def _store_in_float16(graph: onnx.GraphProto, parameters: set[str]) -> None:
    """The runtime casts them back once, on loading. Vectors stay float32: they are few, and a variance can overflow."""
    for tensor in graph.initializer:
        if tensor.name in parameters and len(tensor.dims) > 1:
            name = tensor.name
            tensor.CopyFrom(
                numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), name + _HALF_SUFFIX)
            )
            graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))


def drop_traces(model: onnx.ModelProto) -> None:
    """The exporter notes a stack trace at every node, with the paths of the machine that trained."""
    graph = model.graph
    del graph.value_info[:]
    holders: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for holder in holders:
        del holder.metadata_props[:]
        holder.ClearField("doc_string")


def _check(module: nn.Module, exported: OnnxNetwork, inputs: list[np.ndarray]) -> None:
    outputs = as_network(module)(*inputs)
    all_expected = outputs.values() if isinstance(outputs, dict) else [outputs]
    for expected, actual in zip(all_expected, exported.outputs(*inputs).values(), strict=True):
        if expected.shape != actual.shape or not np.allclose(actual, expected, rtol=_TOLERANCE, atol=_TOLERANCE):
            raise CadError("the exported model does not give the torch model's output, so no weights were written")
