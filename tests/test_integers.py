"""The detector's backbone in 8-bit integers."""

import numpy as np
import pytest

pytest.importorskip("torch", reason="the train extra is not installed")

import onnx
import torch
from onnx import numpy_helper

from cad.config.inference import DetectorShape
from cad.images.mammogram import mammogram_frame
from cad.images.phantom import make_phantom
from cad.images.read import read_scan
from cad.models import find_model
from cad.networks.fused_yolo import FusedYolo
from cad.stages.detect import detector_layers
from cad.training.export import export, load_parameters
from cad.training.integers.convert import with_integer_backbone
from cad.training.integers.rounding import rounded


@pytest.mark.parametrize("seed", range(5))
def test_rounding_errs_less_than_the_nearest_numbers_and_keeps_the_limit(seed):
    torch.manual_seed(seed)
    inputs = 20 * torch.randn(3, 1, 500) + 3 * torch.randn(3, 25, 500)
    weights = (4 * torch.randn(3, 8, 25)).clamp(-7, 7)
    whole = rounded(weights, inputs @ inputs.mT / 500, limit=7)
    assert torch.equal(whole, whole.round().clamp(-7, 7))
    assert ((whole - weights) @ inputs).std() < 0.5 * ((weights.round() - weights) @ inputs).std()


def layers(seed, shape):
    frame = mammogram_frame(read_scan(make_phantom(seed=seed).pixels))
    return detector_layers(frame.pixels, 352, 640, shape)[None].astype(np.float32)


@pytest.fixture(scope="module")
def detectors():
    shipped = find_model("detect")
    shape = DetectorShape(**shipped.manifest.network)
    network = FusedYolo(shape)
    load_parameters(network, shipped)
    in_floats = export(network, {"pixels": layers(0, shape)})
    samples = [torch.from_numpy(layers(seed, shape)[:, :1]) for seed in range(4)]
    return network, shape, in_floats, with_integer_backbone(in_floats, network.backbone, samples)


@pytest.mark.slow
@pytest.mark.parametrize("is_shipped", [False, True])
def test_integers_find_what_floats_find_in_an_unseen_image(detectors, is_shipped):
    _, shape, in_floats, in_integers = detectors
    integer_network = find_model("detect").open() if is_shipped else in_integers.network
    exact, whole = (network.outputs(layers(9, shape)) for network in (in_floats.network, integer_network))
    best = exact["boxes"][0, 4].argmax()
    assert exact["boxes"][0, 4, best] > 0.2
    assert whole["boxes"][0, 4, best] == pytest.approx(exact["boxes"][0, 4, best], abs=0.05)
    assert whole["boxes"][0, :4, best] == pytest.approx(exact["boxes"][0, :4, best], abs=1.5)
    assert 0 < np.abs(whole["cancer_map"] - exact["cancer_map"]).mean() < 0.2


@pytest.mark.slow
def test_no_pair_of_products_can_overflow_sixteen_bits(detectors):
    graph = onnx.load_from_string(detectors[-1].content).graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    kernels = [constants[node.input[3]] for node in graph.node if node.op_type == "QLinearConv"]
    summed_in_pairs = [kernels[0], *(kernel for kernel in kernels if kernel.shape[1] > 1)]
    assert len(summed_in_pairs) > 30
    assert all(2 * 255 * np.abs(kernel.astype(int)).max() < 2**15 for kernel in summed_in_pairs)


@pytest.mark.slow
def test_fine_tuning_gets_the_float_weights_back(detectors, monkeypatch):
    network, shape, _, in_integers = detectors
    monkeypatch.setattr("cad.models.Model.verified_bytes", lambda _: in_integers.content)
    loaded = FusedYolo(shape)
    load_parameters(loaded, find_model("detect"))
    torch.testing.assert_close(loaded.state_dict(), network.state_dict(), rtol=0, atol=0)
