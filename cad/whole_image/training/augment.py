"""Changes a whole image's position, colour and staining."""

import albumentations as A
import cv2
import numpy as np

from cad.training.augment import augmented
from cad.whole_image.settings import ImageAugmentation

# How much red, green and blue are absorbed by haematoxylin, by eosin and by DAB (Ruifrok and Johnston, 2001).
_STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
_DENSITY_OF_LEVEL = -np.log(np.arange(1, 257, dtype=np.float32) / 256)
_HAZE = 0.2  # the most stain that is spread over the whole slide, as a share of `strength`


def restained(rgb: np.ndarray, strength: float, random: np.random.Generator) -> np.ndarray:
    """As another laboratory might stain the slide: each stain is up to `strength` stronger or weaker."""
    gains = 1 + strength * random.uniform(-1, 1, len(_STAINS))
    haze = _HAZE * strength * random.uniform(-1, 1, len(_STAINS))
    change = np.linalg.inv(_STAINS) @ np.diag(gains) @ _STAINS
    density = _DENSITY_OF_LEVEL[rgb] @ change + haze @ _STAINS
    return np.rint(256 * np.exp(-density) - 1).clip(0, 255).astype(np.uint8)


class Augmenter:
    def __init__(self, settings: ImageAugmentation) -> None:
        self.settings, colour = settings, settings.colour
        self.recolour = A.Compose([A.ColorJitter(colour, colour, colour, min(colour / 4, 0.5), p=float(colour > 0))])

    def __call__(self, pixels: np.ndarray, random: np.random.Generator, turn_share: float) -> np.ndarray:
        """`turn_share`, in 0..1, picks among the angles."""
        settings, side = self.settings, len(pixels)
        angle = 2 * settings.rotation * turn_share
        angle = angle // settings.rotation_step * settings.rotation_step if settings.rotation_step else angle
        # The second half of the range stands for the turns the other way, so that a share of 0 is no turn.
        turn = cv2.getRotationMatrix2D((0, 0), angle - 2 * settings.rotation * (angle > settings.rotation), 1)[:, :2]
        signs = [random.choice([-1, 1]) if allowed else 1 for allowed in (settings.flip_x, settings.flip_y)]
        matrix = turn * signs * (1 + random.uniform(-1, 1, 2) * settings.scale)
        centre = np.full(2, (side - 1) / 2)
        offset = centre - matrix @ centre + random.uniform(-1, 1, 2) * settings.translation * side
        moved = cv2.warpAffine(pixels, np.c_[matrix, offset], (side, side), borderMode=cv2.BORDER_REFLECT)
        stained = restained(moved, settings.stain, random) if settings.stain else moved
        return augmented(self.recolour, random, image=stained)["image"]
