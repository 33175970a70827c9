"""The backbone as ONNX's integer operators.

Every channel has its own step, so faint ones keep their detail. The first layer reads the grey levels as they are,
so no float sum, whose last digit varies with the processor, is ever rounded.
"""

from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from cad.networks.backbone import GREY_MEAN, GREY_SPREAD
from cad.training.integers.rounding import rounded
from cad.training.integers.survey import Survey

RUNTIME_DOMAIN = "com.microsoft"

_HEADROOM = 1.25  # over the largest value that the survey met
_RELU_TOP = 6.0
_LEAST_RANGE = 1.0  # a channel that was silent in the survey may not be so in use
_TOP_LEVEL, _MIDDLE_LEVEL = 255, 128
# Without VNNI, a processor adds two products in 16 bits, where larger weights could overflow. Depthwise layers do not.
_WEIGHT_LIMIT, _DEPTHWISE_LIMIT = 63, 127
_FINEST_UNIT = 2**-16  # of an output step. With a finer one, the bias could overflow


class Levels(NamedTuple):
    """A tensor of bytes, in which a byte stands for (byte - zero) * step + offset."""

    name: str
    zero: int
    step: Tensor  # of each channel
    offset: Tensor


class IntegerGraph:
    """Collects nodes and their constants. `survey` is of the backbone whose layers are added."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._one = self._constant(1, np.float32)

    def grey_levels(self, layers: str) -> Levels:
        """The first of the detector's input layers."""
        grey = self._node("Slice", [layers, *(self._constant([bound], np.int64) for bound in (0, 1, 1))])
        name = self._node("QuantizeLinear", [grey, *self._scaling(0)])
        return Levels(name, GREY_MEAN, torch.tensor([1 / GREY_SPREAD]), torch.zeros(1))

    def stage(self, blocks: Any, source: Levels) -> Levels:
        """The blocks of a stage share one step for each channel, so that their skips are plain sums."""
        ends = [*blocks, *(layers_of(block)[-1][1] for block in blocks)]
        reach = torch.stack([self._survey.outputs[end].reach for end in ends]).amax(dim=0)
        step = (_HEADROOM * reach).clamp(min=_LEAST_RANGE) / (_TOP_LEVEL - _MIDDLE_LEVEL)
        for block in blocks:
            *inner, (last, norm) = layers_of(block)
            branch = source
            for pair in inner:
                branch = self.rectified(*pair, branch)
            target = Levels("", _MIDDLE_LEVEL, step, self._survey.outputs[norm].mean)
            branch = self._convolved(last, norm, branch, target)
            source = self._sum(source, branch) if block.has_skip else branch
        return source

    def rectified(self, convolution: Any, norm: Any, source: Levels) -> Levels:
        """A layer that ends in ReLU6, which the range of a byte carries out."""
        top = (_HEADROOM * self._survey.outputs[norm].high).clamp(_LEAST_RANGE, _RELU_TOP)
        return self._convolved(convolution, norm, source, Levels("", 0, top / _TOP_LEVEL, torch.zeros_like(top)))

    def as_floats(self, source: Levels, name: str) -> None:
        """Gives the values of `source` the tensor name `name`."""
        step, offset = (self._constant(part[:, None, None], np.float32) for part in (source.step, source.offset))
        steps = self._node("DequantizeLinear", [source.name, *self._scaling(source.zero)])
        self.nodes.append(helper.make_node("Add", [self._node("Mul", [steps, step]), offset], [name]))

    def _convolved(self, convolution: Any, norm: Any, source: Levels, target: Levels) -> Levels:
        statistics = (norm.running_mean, norm.running_var, norm.eps)
        kernel, bias = fuse_conv_bn_weights(convolution.weight, None, *statistics, norm.weight, norm.bias)
        groups, inputs = convolution.groups, self._survey.inputs[convolution]
        weights = kernel.flatten(1).unflatten(0, (groups, -1))
        taps = kernel[0, 0].numel()
        step, offset = (part.repeat_interleave(taps).view(groups, -1) for part in (source.step, source.offset))

        limit = _DEPTHWISE_LIMIT if groups > 1 else _WEIGHT_LIMIT
        per_level = weights * step[:, None]
        unit = torch.maximum(per_level.abs().amax(dim=2).flatten() / limit, _FINEST_UNIT * target.step)
        covariance = inputs.covariance / (step[:, :, None] * step[:, None, :])
        whole = rounded(per_level / unit.view(groups, -1, 1), covariance, limit)

        # The bias gives each output the mean that it had before the rounding.
        wanted_mean = (_weighed(weights, inputs.mean) + bias - target.offset) / unit
        whole_bias = (wanted_mean - _weighed(whole, (inputs.mean - offset) / step)).round()
        operands = [
            source.name,
            *self._scaling(source.zero),
            self._constant(whole.reshape(kernel.shape), np.int8),
            self._constant(unit / target.step, np.float32),
            self._constant(0, np.int8),
            *self._scaling(target.zero),
            self._constant(whole_bias, np.int32),
        ]
        layout = {"group": groups, "strides": convolution.stride, "pads": 2 * convolution.padding}
        return target._replace(name=self._node("QLinearConv", operands, **layout))

    def _sum(self, first: Levels, second: Levels) -> Levels:
        scaling = self._scaling(_MIDDLE_LEVEL)
        name = self._node("QLinearAdd", [first.name, *scaling, second.name, *scaling, *scaling], domain=RUNTIME_DOMAIN)
        return first._replace(name=name, offset=first.offset + second.offset)

    def _scaling(self, zero: int) -> list[str]:
        """The operators allow one step for all channels. So it is 1, and the weights carry the real ones."""
        return [self._one, self._constant(zero, np.uint8)]

    def _node(self, operator: str, inputs: list[str], **attributes: Any) -> str:
        name = f"integers.node{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def _constant(self, values: Any, kind: type) -> str:
        name = f"integers.constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values).astype(kind), name))
        return name


def layers_of(block: nn.Module) -> list[tuple[Any, Any]]:
    """Each convolution of a block with its normalisation, in order."""
    convolutions = [part for part in block.children() if isinstance(part, nn.Conv2d)]
    norms = [part for part in block.children() if isinstance(part, nn.BatchNorm2d)]
    return list(zip(convolutions, norms, strict=True))


def _weighed(weights: Tensor, inputs: Tensor) -> Tensor:
    """(groups, outputs, inputs) and (groups, inputs) to one sum for each output."""
    return (weights * inputs[:, None]).sum(dim=2).flatten()
