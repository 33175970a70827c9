"""The torch modules. Each takes grey levels of 0 to 255, as the stages cut them."""

import os
from importlib import import_module

from PIL import Image

from cad.threads import available_cores

# Ultralytics and albumentations call their makers on import unless these are set first.
os.environ["YOLO_OFFLINE"] = "true"
os.environ["YOLO_AUTOINSTALL"] = "false"
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
os.environ.setdefault("YOLO_VERBOSE", "false")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# Ultralytics would set this to 1.
os.environ.setdefault("OMP_NUM_THREADS", str(available_cores()))

# It also wraps Pillow's `open`, so that a damaged image raises an error about a missing HEIF package.
_pillow_open = Image.open
import_module("ultralytics.utils")
Image.open = _pillow_open
