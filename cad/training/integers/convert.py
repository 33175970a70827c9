"""Puts the integer backbone into an exported detector. The float weights stay in the file, for fine-tuning."""

import copy
from collections.abc import Iterable
from typing import Any

import onnx
import onnxscript.optimizer
import torch
from onnx import helper
from torch import Tensor

from cad.runtime import open_onnx
from cad.training.export import Exported, drop_traces
from cad.training.integers.graph import RUNTIME_DOMAIN, IntegerGraph, layers_of
from cad.training.integers.survey import Survey

_PREFIX = "backbone."
_LARGEST_FOLDED = 10**7  # values in one tensor


def suits_integers(backbone_name: str) -> bool:
    """These are made for it: they have only ReLU6, and no attention."""
    return backbone_name.startswith("efficientnet_lite")


@torch.no_grad()
def with_integer_backbone(exported: Exported, backbone: Any, samples: Iterable[Tensor]) -> Exported:
    """The same detector, faster and with a little rounding noise.

    Args:
        exported: The detector in floats.
        backbone: Its backbone, which must suit integers.
        samples: A few dozen varied breasts, each (1, 1, height, width) in grey levels.
    """
    backbone = copy.deepcopy(backbone).cpu().eval()
    model = onnx.load_from_string(exported.content)
    float_weights = copy.deepcopy(list(model.graph.initializer))
    integers = IntegerGraph(Survey(backbone, samples))
    levels = integers.rectified(backbone.conv_stem, backbone.bn1, integers.grey_levels(model.graph.input[0].name))
    used_stages = [info["stage"] for info in backbone.feature_info.get_dicts()]
    for number, blocks in enumerate(backbone.blocks, 1):
        levels = integers.stage(blocks, levels)
        if number in used_stages:
            last_node = _last_node(model.graph, backbone, blocks[-1])
            integers.as_floats(levels, last_node.output[0])
            model.graph.node.remove(last_node)
    _put_in(model, integers)
    model = _folded(model)
    model.graph.initializer.extend(float_weights)
    content = model.SerializeToString()
    return Exported(content, open_onnx(content, "the export"))


def _last_node(graph: onnx.GraphProto, backbone: Any, block: Any) -> onnx.NodeProto:
    """The one that gives the block's output."""
    norm = layers_of(block)[-1][1]
    name = next(name for name, module in backbone.named_modules() if module is norm)
    node = _reader(graph, f"{_PREFIX}{name}.weight")
    return _reader(graph, node.output[0]) if block.has_skip else node


def _reader(graph: onnx.GraphProto, tensor: str) -> onnx.NodeProto:
    return next(node for node in graph.node if tensor in node.input)


def _put_in(model: onnx.ModelProto, integers: IntegerGraph) -> None:
    graph = model.graph
    for node in reversed(integers.nodes):
        graph.node.insert(0, node)
    graph.initializer.extend(integers.constants)
    model.opset_import.append(helper.make_opsetid(RUNTIME_DOMAIN, 1))
    onnxscript.optimizer.remove_unused_nodes(model)


def _folded(model: onnx.ModelProto) -> onnx.ModelProto:
    """With its casts and normalisations worked into the weights, which is half of the time that opening it takes."""
    model = onnxscript.optimizer.optimize(model, input_size_limit=_LARGEST_FOLDED, output_size_limit=_LARGEST_FOLDED)
    onnxscript.optimizer.remove_unused_nodes(model)
    drop_traces(model)
    # The weights that training reads keep torch's names, so these need others.
    return onnx.compose.add_prefix(model, "folded.", rename_inputs=False, rename_outputs=False)
