"""Generated inputs for the tests."""

import csv

import cv2
import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

from cad.images.phantom import make_phantom
from cad.stages.fusion import box_iou


def dicom(pixels, bits=None, photometric="MONOCHROME2", **attributes):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.SOPClassUID = uid.DigitalMammographyXRayImageStorageForPresentation
    dataset.Modality = "MG"
    dataset.set_pixel_data(pixels, photometric, bits or 8 * pixels.itemsize)
    dataset.update(attributes)
    return dataset


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def save(content, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Dataset):
        content.save_as(path, enforce_file_format=True)
    elif isinstance(content, np.ndarray):
        path.write_bytes(cv2.imencode(path.suffix, content)[1].tobytes())
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_csv(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def iou(first, second):
    return box_iou(np.array([first], float), np.array([second], float))[0, 0]


def write_dataset(folder, splits=("train",) * 12 + ("val",) * 4 + ("test",) * 4):
    """One phantom per patient. Every other mass is spiculated, and called malignant."""
    images = [("image", "patient", "split", "label", "annotated")]
    lesions = [("image", "type", "x0", "y0", "x1", "y1", "mask", "pathology")]
    for index, split in enumerate(splits):
        phantom = make_phantom(index, height=384, spiculated=index % 2 == 0)
        pathology = "benign" if index % 2 else "malignant"
        save(phantom.pixels, folder / f"images/{index}.png")
        save(phantom.mask, folder / f"masks/{index}.png")
        images.append((f"images/{index}.png", f"secret-{index}", split, pathology, "mass distortion calcification"))
        lesions.append((f"images/{index}.png", "mass", *phantom.box, f"masks/{index}.png", pathology))
    write_csv(folder / "images.csv", images)
    write_csv(folder / "lesions.csv", lesions)
    return folder


def with_specks(pixels, place, count, random, contrast=40, spread=14):
    """A copy with a cluster drawn around `place`, and the (x, y) of its specks."""
    grid = np.dstack(np.mgrid[-2:3, -2:3]).reshape(-1, 2)
    points = place + random.permutation(grid)[:count] * spread // 2 + random.integers(-1, 2, (count, 2))
    specks = np.zeros(pixels.shape, np.float32)
    specks[points[:, 1], points[:, 0]] = 1
    specks = cv2.GaussianBlur(specks, (0, 0), 0.9)
    return np.clip(pixels + contrast * specks / specks.max(), 0, 255).astype(np.uint8), points
