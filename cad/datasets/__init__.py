"""Labelled data: `images.csv` and `lesions.csv`."""
