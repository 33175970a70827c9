"""The classifiers of whole images: ultrasound, histology and a user's own classes, from reading to training."""
