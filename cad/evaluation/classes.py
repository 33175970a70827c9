"""Figures and plots for a whole-image classifier, with any number of classes."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cad.datasets.groups import group_numbers, likeness
from cad.datasets.labelled import LabelledImage
from cad.errors import CadError
from cad.evaluation.classification import Scores, kappa
from cad.evaluation.intervals import with_intervals
from cad.evaluation.left_out import without_patients
from cad.evaluation.plots import write_class_plots
from cad.files import write_atomically
from cad.findings import SCHEMA, Result, Split, not_analysed
from cad.threads import Progress, map_in_threads
from cad.whole_image import WholeImageClassifier

_PER_CLASS = {"precision": "precision", "recall": "sensitivity", "specificity": "specificity", "F1": "F1", "AUC": "AUC"}


@dataclass(frozen=True)
class Predictions:
    classes: Sequence[str]
    truth: np.ndarray  # indices into the classes
    probabilities: np.ndarray  # (images, classes)
    groups: np.ndarray  # what the bootstrap draws

    def against_the_rest(self, index: int) -> Scores:
        return Scores(self.truth == index, self.probabilities[:, index], self.probabilities.argmax(axis=1) == index)

    def confusion(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Rows are the truth and columns the call."""
        count = len(self.classes)
        return np.bincount(count * self.truth + self.probabilities.argmax(axis=1), weights, count**2).reshape(count, -1)

    def figures(self, weights: np.ndarray | None = None) -> dict[str, float]:
        """The plain names are means over the classes that occur."""
        confusion = self.confusion(weights)
        present = np.flatnonzero(confusion.sum(axis=1)).tolist()
        each = {index: self.against_the_rest(index).figures(weights) for index in range(len(self.classes))}
        for own in each.values():
            # A class that is never called has earned no precision.
            own["precision"] = np.nan_to_num(own["precision"])
        return {
            "accuracy": confusion.trace() / confusion.sum(),
            "accuracy of always the largest class": confusion.sum(axis=1).max() / confusion.sum(),
            **{name: sum(each[index][key] for index in present) / len(present) for name, key in _PER_CLASS.items()},
            "kappa": kappa(confusion),
            **{
                f"{label}: {name}": own[key]
                for label, own in zip(self.classes, each.values(), strict=True)
                for name, key in _PER_CLASS.items()
            },
        }

    def write(self, folder: Path, name: str, split: str, **more: Any) -> dict[str, Any]:
        """Writes metrics.json, laid out as for the pipeline, and the plots."""
        counts = dict(zip(self.classes, np.bincount(self.truth, minlength=len(self.classes)).tolist(), strict=True))
        section = {"counts": counts, "figures": with_intervals(self.figures, self.groups.tolist())}
        report = {
            "schema": SCHEMA,
            "split": split,
            **more,
            "classes": list(self.classes),
            "confusion": self.confusion().tolist(),
            "datasets": {
                name: {
                    "images": len(self.truth),
                    "patients": len(set(self.groups)),
                    "sections": {"whole images": section},
                }
            },
        }
        write_atomically(folder / "metrics.json", json.dumps(report, indent=1) + "\n")
        curves = {label: self.against_the_rest(index) for index, label in enumerate(self.classes) if counts[label]}
        write_class_plots(curves, self.confusion(), self.classes, folder)
        return report


def evaluate_whole_images(
    classifier: WholeImageClassifier, images: Sequence[LabelledImage], split: Split, folder: Path, progress: Progress
) -> dict[str, Any]:
    """Images without a split all count. One that is not scored counts as called wrong, so a failure never helps."""
    manifest, classes = classifier.weights.manifest, classifier.classes
    chosen = [one for one in images if one.split in (split, None)]
    left_out = {one.patient for one in chosen if one.split in (Split.TEST, None)}
    left_out &= set(manifest.public_patients_seen)
    chosen = without_patients(chosen, left_out, split)
    if unknown := sorted({one.label for one in chosen} - set(classes)):
        raise CadError(f"the model has no class '{unknown[0]}'; its classes are {', '.join(classes)}")

    def observed(one: LabelledImage) -> tuple[Result, np.ndarray]:
        analysis = classifier.analyse(one.image)
        return analysis.result, likeness(analysis.scan.pixels if analysis.scan else np.zeros((1, 1), np.uint8))

    results, likenesses = zip(*map_in_threads(observed, chosen, progress), strict=True)
    truth = np.array([classes.index(one.label) for one in chosen])
    wrong = (1 - np.eye(len(classes))) / (len(classes) - 1)
    probabilities = [
        list(result.classification.probabilities.values()) if result.classification else wrong[index]
        for result, index in zip(results, truth, strict=True)
    ]
    return Predictions(classes, truth, np.array(probabilities), group_numbers(chosen, likenesses)).write(
        folder,
        ", ".join(dict.fromkeys(one.dataset for one in chosen)),
        split if all(one.split for one in chosen) else "no",
        model=vars(classifier.model),
        left_out_patients=len(left_out),
        not_analysed=not_analysed(results),
    )
