"""The parts of speed.py that load libraries. `speed_probes.py NAME FILES` prints what that function returns."""

import compileall
import json
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np

VIEWS = [("L", "CC"), ("L", "MLO"), ("R", "CC"), ("R", "MLO")]


def seconds(work: Callable[[], object], repeats: int = 7) -> float:
    """The median, after one call to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def write_exams(folder: str, files: int) -> None:
    """Exams of four views, each of which has the pixels of scan.dcm."""
    from pydicom import dcmread, uid

    Path(folder).mkdir()
    dataset = dcmread("scan.dcm")
    for number in range(files):
        exam, view = divmod(number, len(VIEWS))
        dataset.StudyInstanceUID, dataset.SOPInstanceUID = f"1.2.{exam}", uid.generate_uid()
        dataset.ImageLaterality, dataset.ViewPosition = VIEWS[view]
        dataset.save_as(f"{folder}/{number}.dcm", enforce_file_format=True)


def write_inputs() -> None:
    import cv2
    import imagecodecs
    from pydicom import encaps, uid

    import cad
    from cad.images.phantom import make_phantom

    # As pip does on installing. A checkout may have no bytecode yet.
    compileall.compile_dir(Path(cad.__file__).parent, quiet=1)
    phantom = make_phantom(height=3062)
    dataset, pixels = phantom.to_dicom(), np.pad(phantom.pixels, ((0, 0), (0, 2394 - phantom.pixels.shape[1])))
    # Noise makes it as hard to decode as a real image.
    noise = np.random.default_rng(0).integers(0, 32, pixels.shape, dtype=np.uint16)
    stored = np.minimum(pixels.astype(np.uint16) * 16 + noise * (pixels > 0), 4095)
    dataset.Columns = stored.shape[1]
    encodings = {
        "scan.dcm": (uid.JPEGLosslessSV1, partial(imagecodecs.jpeg8_encode, lossless=True)),
        "scan-jpeg2000.dcm": (uid.JPEG2000Lossless, partial(imagecodecs.jpeg2k_encode, codecformat="j2k")),
    }
    for name, (dataset.file_meta.TransferSyntaxUID, encode) in encodings.items():
        dataset.PixelData = encaps.encapsulate([encode(stored, bitspersample=12)])
        dataset.save_as(name, enforce_file_format=True)
    cv2.imwrite("scan.png", stored)
    write_exams("archive", int(sys.argv[2]))
    write_exams("exam", len(VIEWS))
    large = cv2.resize(stored, (4915, 5355), interpolation=cv2.INTER_LINEAR)
    dataset.Rows, dataset.Columns = large.shape
    dataset.PixelData = encaps.encapsulate([encode(large, bitspersample=12)])
    dataset.save_as("large-jpeg2000.dcm", enforce_file_format=True)
    cv2.imwrite("small.png", make_phantom(height=1024).pixels)

    names = range(int(sys.argv[2]))
    for folder in ("yolo/images", "yolo/labels"):
        Path(folder).mkdir(parents=True)
    for name in names:
        Path(f"yolo/images/{name}.dcm").hardlink_to("scan.dcm")
        Path(f"yolo/labels/{name}.txt").write_text("0 0.3 0.5 0.1 0.1\n")
    Path("yolo/classes.txt").write_text("mass\n")
    images, lesions = (
        (f"{name}.dcm,{name},test,mass\n" for name in names),
        (f"{name}.dcm,mass,{phantom.box}\n" for name in names),
    )
    Path("archive/images.csv").write_text("image,patient,split,annotated\n" + "".join(images))
    Path("archive/lesions.csv").write_text("image,type,x0,y0,x1,y1\n" + "".join(lesions))


def yardstick() -> float:
    import torch
    from torchvision.models import resnet18

    network, pixels = resnet18().eval(), torch.rand(1, 3, 1536, 1024)
    with torch.inference_mode():
        return seconds(lambda: network(pixels))


def warm_api() -> float:
    import cad

    return seconds(partial(cad.Pipeline().run, "scan.dcm"))


def warm_batch() -> float:
    """Seconds per file once the workers run. The plain chain, too, is timed without its start-up."""
    import cad

    times = []
    files = sorted(Path("archive").glob("*.dcm"))
    with TemporaryDirectory() as output:
        cad.run_batch(files, output, formats=["json"], on_result=lambda *_: times.append(time.perf_counter()))
    times = times[len(times) // 6 :]
    return (times[-1] - times[0]) / (len(times) - 1)


def shipped_modules() -> dict:
    from cad.config import inference
    from cad.models import find_model
    from cad.networks.associated_resunets import AssociatedResUNets
    from cad.networks.breastnet_svm import BreastNetSvm
    from cad.networks.fused_yolo import FusedYolo
    from cad.training.export import load_parameters

    kinds = {
        "detect": (FusedYolo, inference.DetectorShape),
        "segment": (AssociatedResUNets, inference.SegmenterShape),
        "classify": (BreastNetSvm, inference.ClassifierShape),
    }
    modules = {}
    for name, (network, shape) in kinds.items():
        modules[name] = network(shape(**find_model(name).manifest.network)).eval()
        load_parameters(modules[name], find_model(name))
    return modules


def plain_chain() -> float:
    """The same networks, frame and fusion, with pydicom's own decoding, ultralytics' predictor and eager torch."""
    modules = shipped_modules()
    import pydicom
    import torch
    from pydicom.pixels import apply_voi_lut
    from ultralytics.models.yolo.detect import DetectionPredictor
    from ultralytics.utils.ops import xyxy2xywh

    import cad
    from cad.training.loop import as_network

    class AsYolo(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network, self.stride, self.names = modules["detect"], torch.tensor([32]), dict(enumerate("abc"))

        def forward(self, rgb: torch.Tensor, **_: object) -> torch.Tensor:
            latest[:] = [self.network(255 * rgb[:, :2])]
            boxes = latest[0]["boxes"]
            return torch.cat([xyxy2xywh(boxes[:, 10:14].mT).mT, boxes[:, 14:]], 1)

    def predict(layers: np.ndarray) -> dict:
        predictor(layers[0, [0, 1, 0]].transpose(1, 2, 0).astype(np.uint8), model=model)
        return {name: values.numpy() for name, values in latest[0].items()}

    def analyse() -> None:
        dataset = pydicom.dcmread("scan.dcm")
        shown = apply_voi_lut(dataset.pixel_array, dataset)
        assert pipeline.run((shown * (255 / 4095)).astype(np.uint8)).findings

    latest, model, pipeline = [], AsYolo(), cad.Pipeline()
    predictor = DetectionPredictor(overrides={"save": False, "verbose": False, "rect": True, "device": "cpu"})
    pipeline.models.detect = SimpleNamespace(outputs=predict)
    pipeline.models.segment = as_network(modules["segment"])
    pipeline.models.classify = SimpleNamespace(outputs=as_network(modules["classify"]))
    analyse()
    # The predictor takes one core less than there are.
    torch.set_num_threads(cad.threads.available_cores())
    return seconds(analyse, 15)


def train(stage: str) -> tuple[float, float]:
    """Images per second through forward, backward and AdamW: under torch's defaults, then as `cad train` does it."""
    module = shipped_modules()[stage]
    import torch

    from cad.config import training as config
    from cad.networks.backbone import backbone_parts
    from cad.training.loop import Task, prepare, step

    kinds = {"detect": config.DetectTraining, "segment": config.SegmentTraining, "classify": config.ClassifyTraining}
    settings = config.load_settings(kinds[stage], f"train-{stage}")
    module = module.surroundings if stage == "classify" else module
    size = (settings.network.height, settings.crop_size) if stage == "detect" else (227, 227)
    count = settings.schedule.batch_size
    batch = torch.rand(count, 2, *size) * 255

    def loss(output) -> torch.Tensor:
        if stage != "detect":
            return output.square().mean()
        heads = output.pop("heads").values()
        parts = [head[key] for head in heads for key in ("boxes", "scores")] + list(output.values())
        return sum(part.square().mean() for part in parts)

    def stock_step() -> None:
        optimizer.zero_grad()
        loss(module(batch)).backward()
        optimizer.step()

    optimizer = torch.optim.AdamW(module.train().parameters(), lr=1e-6)
    stock = seconds(stock_step, 3)
    frozen = backbone_parts(module.backbone, settings.frozen) if stage != "segment" else []
    task, cpu = Task(stage, module, [], None, loss, None, settings.schedule, frozen), torch.device("cpu")
    ours = seconds(partial(step, task, prepare(task, cpu, fine_tuning=True), [batch], cpu, 1e-3), 3)
    return count / stock, count / ours


if __name__ == "__main__":
    name = sys.argv[1]
    print(json.dumps(train(name.removeprefix("train_")) if name.startswith("train_") else globals()[name]()))
