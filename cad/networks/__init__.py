"""The torch modules. Each takes grey levels of 0 to 255, as the stages cut them."""

import os

# Ultralytics and albumentations call their makers on import unless these are set first.
os.environ["YOLO_OFFLINE"] = "true"
os.environ["YOLO_AUTOINSTALL"] = "false"
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
os.environ.setdefault("YOLO_VERBOSE", "false")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
