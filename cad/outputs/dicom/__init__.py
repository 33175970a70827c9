"""Results as DICOM objects that join the source image's study."""
