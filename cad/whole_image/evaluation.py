"""Figures and plots for a whole-image classifier, with any number of classes."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cad.datasets.groups import group_numbers, likeness
from cad.errors import CadError
from cad.evaluation.classification import Scores, kappa
from cad.evaluation.curves import calibration_curve, roc_curve
from cad.evaluation.intervals import figure_text, with_intervals
from cad.evaluation.left_out import without_seen_patients
from cad.evaluation.plots import write_plots
from cad.evaluation.predictions import PREDICTIONS_FILE
from cad.evaluation.ranking import worst_score
from cad.evaluation.section import Confusion, Section, sections_as_json
from cad.files import csv_table, write_atomically
from cad.findings import SCHEMA, Result, Split, not_analysed
from cad.threads import Progress, map_in_threads
from cad.whole_image.classifier import WholeImageClassifier
from cad.whole_image.labelled import LabelledImage

_PER_CLASS = {"precision": "precision", "recall": "sensitivity", "specificity": "specificity", "F1": "F1", "AUC": "AUC"}


@dataclass(frozen=True)
class Predictions:
    classes: Sequence[str]
    truth: np.ndarray  # indices into the classes
    probabilities: np.ndarray  # (images, classes); `worst_score` for an image that was not read
    groups: np.ndarray  # what the bootstrap draws
    names: Sequence[str] = ()  # of the images

    def against_the_rest(self, index: int) -> Scores:
        score = self.probabilities[:, index]
        return Scores(self.truth == index, score, (self.probabilities.argmax(axis=1) == index) | np.isposinf(score))

    @cached_property
    def _each_class(self) -> list[Scores]:
        return [self.against_the_rest(index) for index in range(len(self.classes))]

    def confusion(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Rows are the truth and columns the call."""
        count = len(self.classes)
        return np.bincount(count * self.truth + self.probabilities.argmax(axis=1), weights, count**2).reshape(count, -1)

    def figures(self, weights: np.ndarray | None = None) -> dict[str, float]:
        """The plain names are means over the classes that occur."""
        confusion = self.confusion(weights)
        present = np.flatnonzero(confusion.sum(axis=1)).tolist()
        each = {index: scores.figures(weights) for index, scores in enumerate(self._each_class)}
        for own in each.values():
            # A class that is never called has earned no precision.
            own["precision"] = np.nan_to_num(own["precision"])
        return {
            "accuracy": confusion.trace() / confusion.sum(),
            "accuracy of always the largest class": confusion.sum(axis=1).max() / confusion.sum(),
            **{name: sum(each[index][key] for index in present) / len(present) for name, key in _PER_CLASS.items()},
            "kappa": kappa(confusion),
            "calibration error": sum(each[index]["calibration error"] for index in present) / len(present),
            **{
                f"{label}: {name}": own[key]
                for label, own in zip(self.classes, each.values(), strict=True)
                for name, key in _PER_CLASS.items()
            },
        }

    def write(self, folder: Path, name: str, split: str, **more: Any) -> dict[str, Any]:
        """Writes metrics.json, laid out as for the pipeline, the plots and the predictions."""
        counts = dict(zip(self.classes, np.bincount(self.truth, minlength=len(self.classes)).tolist(), strict=True))
        groups, curves = self.groups.tolist(), []
        figures = with_intervals(self.figures, groups)
        for label, scores in zip(self.classes, self._each_class, strict=True):
            if figures[f"{label}: AUC"]["value"] is not None:
                curves.append(roc_curve(label, scores.ranking, groups, f"AUC {figure_text(figures[f'{label}: AUC'])}"))
                curves.append(calibration_curve(label, scores, groups))
        confusion = Confusion(self.confusion(), self.classes, self.classes)
        sections = [Section("whole images", counts, figures, curves, confusion)]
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
                    "sections": sections_as_json(sections),
                }
            },
        }
        write_atomically(folder / "metrics.json", json.dumps(report, indent=1) + "\n")
        write_plots({name: sections}, folder)
        self._write_table(folder / PREDICTIONS_FILE)
        return report

    def _write_table(self, path: Path) -> None:
        with csv_table(path, ("image", "patient_number", "truth", "call", *self.classes)) as add_rows:
            for index, scores in enumerate(self.probabilities):
                known = (self.names[index] if self.names else None, self.groups[index], self.classes[self.truth[index]])
                said = (self.classes[scores.argmax()], *scores.tolist()) if np.isfinite(scores).all() else ("not read",)
                add_rows([(*known, *said)])


def evaluate_whole_images(
    classifier: WholeImageClassifier, images: Sequence[LabelledImage], split: Split, folder: Path, progress: Progress
) -> dict[str, Any]:
    """Images without a split all count. One that is not scored counts as called wrong, so a failure never helps."""
    manifest, classes = classifier.weights.manifest, classifier.classes
    chosen = [one for one in images if one.split in (split, None)]
    is_test = split == Split.TEST or not any(one.split for one in chosen)
    chosen, left_out = without_seen_patients(chosen, manifest.public_patients_seen if is_test else (), split)
    if unknown := sorted({one.label for one in chosen} - set(classes)):
        raise CadError(f"the model has no class '{unknown[0]}'; its classes are {', '.join(classes)}")

    def observed(one: LabelledImage) -> tuple[Result, np.ndarray]:
        analysis = classifier.analyse(one.image)
        return analysis.result, likeness(analysis.scan.pixels if analysis.scan else np.zeros((1, 1), np.uint8))

    results, likenesses = zip(*map_in_threads(observed, chosen, progress), strict=True)
    truth = np.array([classes.index(one.label) for one in chosen])
    wrong = np.where(np.eye(len(classes)), worst_score(True), worst_score(False))
    probabilities = [
        list(result.classification.probabilities.values()) if result.classification else wrong[index]
        for result, index in zip(results, truth, strict=True)
    ]
    names = [result.source for result in results]
    return Predictions(classes, truth, np.array(probabilities), group_numbers(chosen, likenesses), names).write(
        folder,
        ", ".join(dict.fromkeys(one.dataset for one in chosen)),
        split if all(one.split for one in chosen) else "no",
        model=vars(classifier.model),
        left_out_patients=left_out,
        not_analysed=not_analysed(results),
    )
