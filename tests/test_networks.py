import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="the train extra is not installed")

from cad import config  # noqa: E402
from cad.models import find_model  # noqa: E402
from cad.networks.associated_resunets import AssociatedResUNets  # noqa: E402
from cad.networks.breastnet_svm import BreastNet, BreastNetSvm  # noqa: E402
from cad.networks.fused_yolo import FusedYolo, FusedYoloLoss  # noqa: E402
from cad.training.export import load_parameters  # noqa: E402
from cad.training.loop import as_network  # noqa: E402

ROI = (1, 2, 227, 227)
SHIPPED = {
    "detect": (FusedYolo, config.DetectorShape, [(1, 1, 160, 96)]),
    "segment": (AssociatedResUNets, config.SegmenterShape, [ROI]),
    "classify": (BreastNetSvm, config.ClassifierShape, [ROI, (1, 5)]),
    "classify-paper": (BreastNetSvm, config.ClassifierShape, [ROI, (1, 5)]),
}


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_weights_load_back_into_torch(name):
    network_class, shape_class, input_shapes = SHIPPED[name]
    model = find_model(name)
    network = network_class(shape_class(**model.manifest.network))
    load_parameters(network, model)
    random = np.random.default_rng(0)
    inputs = [random.uniform(0, 255 if len(shape) == 4 else 1, shape).astype(np.float32) for shape in input_shapes]
    np.testing.assert_allclose(as_network(network)(*inputs), model.open()(*inputs), rtol=5e-3, atol=5e-3)


@pytest.mark.parametrize(
    "build",
    [
        lambda: BreastNet(32),
        lambda: AssociatedResUNets(
            config.SegmenterShape(widths=(8, 8, 8, 8), inner_size=64, stem_stride=2, attention=True)
        ),
    ],
)
def test_every_parameter_gets_a_gradient(build):
    torch.manual_seed(0)
    network = build()
    network(torch.rand(2, *ROI[1:]) * 255).square().mean().backward()
    assert [name for name, values in network.named_parameters() if not values.grad.any()] == []


def test_breastnet_has_the_papers_layers():
    layers = list(BreastNet(32).modules())
    assert [one.out_channels for one in layers if isinstance(one, torch.nn.Conv2d)] == [32, 32, 64, 64, 128, 128, 128]
    assert sum(isinstance(one, torch.nn.MaxPool2d) for one in layers) == 3
    assert [one.in_features for one in layers if isinstance(one, torch.nn.Linear)] == [2048, 128, 32]


def test_the_class_loss_ignores_types_that_an_image_is_not_annotated_for():
    torch.manual_seed(0)
    network = FusedYolo(config.DetectorShape(backbone="test_efficientnet", neck_width=16, height=128))
    outputs = network(torch.rand(2, 1, 64, 64) * 255)
    for output in outputs:
        output["scores"].retain_grad()
    lesions = torch.tensor([[[0.2, 0.2, 0.7, 0.7, 0]], [[-1.0] * 5]])
    annotated = torch.tensor([[1.0, 0, 1], [1, 1, 0]])
    FusedYoloLoss(network)(outputs, lesions, annotated).backward()

    model1 = torch.cat([output["scores"].grad for output in outputs[:3]], 1)
    for gradients in (model1, outputs[3]["scores"].grad):
        assert torch.equal(gradients.any(dim=2), annotated.bool())
