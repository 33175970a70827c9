import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="the train extra is not installed")

from cad.config import inference, training  # noqa: E402
from cad.models import find_model  # noqa: E402
from cad.networks.associated_resunets import AssociatedResUNets  # noqa: E402
from cad.networks.breastnet_svm import BreastNet, BreastNetSvm  # noqa: E402
from cad.networks.fused_yolo import FusedYolo, FusedYoloLoss  # noqa: E402
from cad.stages.older_outputs import named_outputs  # noqa: E402
from cad.training.export import export, load_parameters  # noqa: E402
from cad.training.loop import as_network  # noqa: E402
from cad.whole_image.networks.deepbreastcancernet import Inception  # noqa: E402
from cad.whole_image.networks.net import WholeImageNet  # noqa: E402
from cad.whole_image.settings import WholeImageShape, whole_image_settings  # noqa: E402

pytestmark = pytest.mark.slow

ROI = (1, 2, 227, 227)
# The detector's integers differ a little from its floats, so test_integers.py compares those.
SHIPPED = {
    "segment": (AssociatedResUNets, inference.SegmenterShape, [ROI]),
    "classify": (BreastNetSvm, inference.ClassifierShape, [ROI, (1, 5)]),
    "classify-paper": (BreastNetSvm, inference.ClassifierShape, [ROI, (1, 5)]),
    "ultrasound": (lambda shape: WholeImageNet(shape, 3), WholeImageShape, [(1, 3, 196, 196)]),
    "histology": (lambda shape: WholeImageNet(shape, 2), WholeImageShape, [(1, 3, 224, 224)]),
}


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_weights_load_back_into_torch(name):
    network_class, shape_class, input_shapes = SHIPPED[name]
    model = find_model(name)
    network = network_class(shape_class(**model.manifest.network))
    load_parameters(network, model, skipped=() if model.manifest.descriptors else ("describers.",))
    random = np.random.default_rng(0)
    inputs = [random.uniform(0, 255 if len(shape) == 4 else 1, shape).astype(np.float32) for shape in input_shapes]
    expected, stored = as_network(network)(*inputs), model.open().outputs(*inputs)
    if not isinstance(expected, dict):
        expected, stored = {"": expected}, {"": next(iter(stored.values()))}
    for output, values in (named_outputs(model, stored) if "" not in stored else stored).items():
        np.testing.assert_allclose(expected[output], values, rtol=5e-3, atol=5e-3, err_msg=output)


@pytest.mark.parametrize(
    "build",
    [
        lambda: BreastNet(32),
        lambda: AssociatedResUNets(
            inference.SegmenterShape(widths=(8, 8, 8, 8), inner_size=64, stem_stride=2, attention=True)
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
    network = FusedYolo(inference.DetectorShape(backbone="test_efficientnet", neck_width=16, height=128))
    outputs = network(torch.rand(2, 1, 64, 64) * 255)["heads"]
    for output in outputs.values():
        output["scores"].retain_grad()
    lesions = torch.tensor([[[0.2, 0.2, 0.7, 0.7, 0]], [[-1.0] * 5]])
    annotated = torch.tensor([[1.0, 0, 1], [1, 1, 0]])
    FusedYoloLoss(network)(outputs, lesions, annotated).backward()

    masses, distortions, model2 = (output["scores"].grad.any(dim=2) for output in outputs.values())
    assert torch.equal(torch.cat([masses, distortions], 1), annotated[:, [0, 2]].bool())
    assert torch.equal(model2, annotated.bool())


def whole_image_net(model, **changes):
    torch.manual_seed(0)
    return WholeImageNet(whole_image_settings(model).network.model_copy(update={"size": 64, **changes}), 3)


def count(network, kind):
    return sum(isinstance(one, kind) for one in network.modules())


def test_the_whole_image_networks_have_their_papers_layers():
    nn = torch.nn
    widths = [one.out_channels for one in whole_image_net("lwcnn").modules() if isinstance(one, nn.Conv2d)]
    assert widths == [8, 16, 32, 16, 8]
    deep = whole_image_net("deepbreastcancernet")
    kinds = (Inception, nn.LeakyReLU, nn.ReLU6, nn.BatchNorm2d, nn.LocalResponseNorm)
    assert [count(deep, kind) for kind in kinds] == [9, 57, 3, 4, 2]
    assert count(whole_image_net("deepbreastcancernet", activations="leaky", average_pooling=False), nn.ReLU6) == 0
    assert count(whole_image_net("deepbreastcancernet", activations="clipped"), nn.LeakyReLU) == 0
    head = whole_image_net("test_resnet").head
    assert [one.out_features for one in head if isinstance(one, nn.Linear)] == [512, 256, 3]


@pytest.mark.parametrize("model", ["deepbreastcancernet", "torchvision:shufflenet_v2_x0_5", "test_vit"])
def test_whole_image_networks_learn_and_export(model):
    network, pixels = whole_image_net(model), torch.rand(2, 3, 64, 64) * 255
    network(pixels).square().mean().backward()
    assert [name for name, values in network.named_parameters() if values.grad is None] == []
    output = export(network, {"pixels": pixels[:1].numpy()}).network(pixels[1:].numpy())
    assert output[0, :3].sum() == pytest.approx(1)


def test_the_heat_map_is_the_gradient_times_the_feature_map():
    network, pixels = whole_image_net("test_resnet", size=128), torch.rand(4, 3, 128, 128) * 255
    network(pixels)
    maps = network.eval().maps(pixels).detach().requires_grad_()
    logits = network.head(maps.mean(dim=(2, 3)))
    (logits.amax(1) - logits.mean(1)).sum().backward()
    expected = (maps * maps.grad).sum(dim=(1, 2, 3))
    torch.testing.assert_close(network(pixels)[:, 3:].sum(1) / maps[0, 0].numel(), expected, rtol=1e-3, atol=1e-5)


def test_attentions_heat_adds_up_to_the_logit():
    network = whole_image_net("test_resnet", size=128, attention=True, averaged_flips="x").eval()
    torch.nn.init.normal_(network.head[0].interest.weight)
    torch.nn.init.zeros_(network.head[1].bias)
    pixels = torch.rand(2, 3, 128, 128) * 255
    logits = sum(network.head(network.features(view)) for view in (pixels, pixels.flip(3))) / 2
    output, places = network(pixels), network.maps(pixels)[0, 0].numel()
    torch.testing.assert_close(output[:, :3], logits.softmax(1))
    torch.testing.assert_close(output[:, 3:].sum(1) / places, logits.amax(1) - logits.mean(1), rtol=1e-3, atol=1e-5)


def test_the_svms_heat_adds_up_to_what_the_backbone_gives_its_margin():
    torch.manual_seed(0)
    settings = training.load_settings(training.ClassifyTraining, "train-classify").network
    network = BreastNetSvm(settings.model_copy(update={"backbone": "test_resnet"})).surroundings.eval()
    for head in network.heads:
        torch.nn.init.normal_(head.weight)
        torch.nn.init.zeros_(head.bias)
    weights = torch.randn(sum(network.groups))
    features, heat = network.explained(torch.rand(2, *ROI[1:]) * 255, weights)
    torch.testing.assert_close(heat.sum(dim=(1, 2, 3)), features @ weights, rtol=0.02, atol=0.02)
