"""From outcomes to the breasts and exams that they decide. An outcome is never copied to what it does not cover."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from cad.evaluation.intervals import share
from cad.evaluation.subgroups import common_value
from cad.evaluation.subjects import Call, Level, Subject, Subjects
from cad.exams import SIDES, Exam, make_exam
from cad.findings import Bearing, Result, Status, Unread

if TYPE_CHECKING:
    from cad.store.records import ExamScores

# Beyond these, exam figures would mostly show how the sample was put together.
_MOST_UNDECIDED = 0.1
_MOST_WITH_ONE_BREAST = 0.1
_WIDEST_GAP_IN_ONE_BREAST = 0.25


class Outcome(NamedTuple):
    is_cancer: bool
    side: str | None
    covers_exam: bool  # False for the outcome of one breast or one image
    groups: Mapping[str, str]  # the value in each column of `--by`
    line: int = 0  # in the sheet


class LabelledExam(NamedTuple):
    exam: "Exam | ExamScores"
    patient: str
    outcomes: Sequence[Outcome]
    is_assumed: bool = False  # nothing named the exam, so all of a patient's images stand for one


class LabelledResult(NamedTuple):
    """One image, with what a table says of it."""

    result: Result
    patient: str
    exam: str | None
    side: str | None
    outcome: Outcome | None


def image_subject(result: Result, patient: str, outcome: Outcome) -> Subject:
    call, lines = Call.of(result.assessment, result.malignancy), (outcome.line,)
    name = result.source
    return Subject(name, None, patient, outcome.is_cancer, result.malignancy, call, outcome.groups, name, lines)


def gathered(images: Iterable[LabelledResult]) -> Iterator[LabelledExam]:
    """Joins images to exams, as `cad run` would if it had known their exams and sides."""
    by_patient: dict[str, dict[str | None, list[LabelledResult]]] = defaultdict(lambda: defaultdict(list))
    for image in images:
        by_patient[image.patient][image.exam].append(image)
    for patient, exams in by_patient.items():
        # A file that is too damaged to name its exam belongs to the only one that she has.
        if len(exams) == 2 and None in exams and all(one.result.status != Status.ANALYSED for one in exams[None]):
            damaged = exams.pop(None)
            next(iter(exams.values())).extend(damaged)
        for name, members in exams.items():
            exam = make_exam(name or members[0].result.source, [_on_side(one.result, one.side) for one in members])
            outcomes = [one.outcome._replace(side=one.side) for one in members if one.outcome]
            yield LabelledExam(exam, patient, outcomes, is_assumed=name is None)


def breasts_and_exams(labelled: Iterable[LabelledExam], keep_doubtful: bool = False) -> tuple[Subjects, list[str]]:
    """The subjects of both levels, and notes on what was left out.

    Args:
        labelled: The exams. Those without outcomes are passed over.
        keep_doubtful: Only warn, where the number of breasts gives an exam's outcome away.
    """
    labelled = [one for one in labelled if one.outcomes]
    breasts, notes = _all_breasts(labelled)
    decided = [(one, subject) for one in labelled if (subject := _exam(one))]
    exams = [subject for _, subject in decided]
    if reason := _why_no_exams(labelled, len(decided)):
        exams = []
        notes.append(f"There are no exam figures, since {reason}.")
    elif doubt := _lopsided(decided):
        exams = exams if keep_doubtful else []
        lead = "Do not rely on the exam figures" if keep_doubtful else "There are no exam figures"
        notes.append(f"{lead}, since the number of breasts gives the outcome away: {doubt}.")
    elif undecided := len(labelled) - len(decided):
        notes.append(f"Exams with an outcome for only a part are left out of the exam figures: {undecided}.")
    if (breasts or exams) and any(one.is_assumed for one in labelled):
        notes.append("Where nothing names the exam, all images of a patient are taken as one visit.")
    return {Level.EXAM: exams, Level.BREAST: breasts}, notes


def _on_side(result: Result, side: str | None) -> Result:
    """An image with a label is one that should have been read, whatever the file looked like."""
    image = result.image and replace(result.image, side=side)
    if result.status == Status.ANALYSED:
        return replace(result, image=image)
    is_twin = result.unread is not None and result.unread.bearing == Bearing.TWIN
    return replace(result, image=image, unread=Unread(Bearing.TWIN if is_twin else Bearing.MISSED, side, result.view))


def _all_breasts(labelled: Sequence[LabelledExam]) -> tuple[list[Subject], list[str]]:
    if not any(outcome.side for one in labelled for outcome in one.outcomes):
        return [], []
    breasts, without_outcome, without_images = [], 0, 0
    for one in labelled:
        own = list(_breasts(one))
        breasts += own
        counted = {None, *(subject.side for subject in own)}
        without_outcome += len({breast.side for breast in one.exam.breasts} - counted)
        without_images += len({outcome.side for outcome in one.outcomes} - counted)
    left_out = {"without an outcome of their own": without_outcome, "that no image is known to show": without_images}
    return breasts, [
        f"Breasts {why} are not in the breast figures: {count}." for why, count in left_out.items() if count
    ]


def _breasts(labelled: LabelledExam) -> Iterator[Subject]:
    exam = labelled.exam
    shown = {breast.side: breast for breast in exam.breasts}
    for side in SIDES:
        own = [one for one in labelled.outcomes if one.side == side]
        breast = shown.get(side)
        if breast and not own and not any(one.is_cancer and not one.side for one in labelled.outcomes):
            own = [one for one in labelled.outcomes if one.covers_exam]
        if own and breast:
            call = Call.of(breast.assessment, breast.malignancy, breast.complete)
            yield _subject(labelled, side, own, breast.malignancy, call)
        elif own and not exam.complete:
            # Its images may be those that were too damaged to name their side.
            yield _subject(labelled, side, own, None, Call.NOT_READ)


def _exam(labelled: LabelledExam) -> Subject | None:
    """One cancer decides an exam. To be free of cancer, all of it must be."""
    exam, outcomes = labelled.exam, labelled.outcomes
    sides = {breast.side for breast in exam.breasts} or set(SIDES)
    is_decided = (
        any(one.is_cancer or one.covers_exam for one in outcomes)
        or sides <= {one.side for one in outcomes}
        or (not exam.breasts and len(outcomes) >= len(exam.images))
    )
    call = Call.of(exam.assessment, exam.malignancy, exam.complete)
    return _subject(labelled, None, outcomes, exam.malignancy, call) if is_decided else None


def _subject(
    labelled: LabelledExam, side: str | None, outcomes: Sequence[Outcome], malignancy: float | None, call: Call
) -> Subject:
    groups = outcomes[0].groups
    if len(outcomes) > 1 and groups:
        groups = {column: common_value(one.groups[column] for one in outcomes) for column in groups}
    images = [image for image in labelled.exam.images if side in (None, image.side)] or labelled.exam.images
    highest = max(images, key=lambda image: image.malignancy or 0)
    is_cancer, lines = any(one.is_cancer for one in outcomes), tuple(one.line for one in outcomes)
    name = labelled.exam.key
    return Subject(name, side, labelled.patient, is_cancer, malignancy, call, groups, highest.source, lines)


def _why_no_exams(labelled: Sequence[LabelledExam], decided: int) -> str | None:
    assumed = [one for one in labelled if one.is_assumed]
    if sum(len(one.exam.breasts) < len(SIDES) for one in assumed) > _MOST_WITH_ONE_BREAST * len(labelled):
        return "the data name no exams, and many patients do not have both breasts in them"
    if len(labelled) - decided > _MOST_UNDECIDED * len(labelled):
        return f"only a part has an outcome in {len(labelled) - decided} of {len(labelled)} exams"
    return None


def _lopsided(decided: Sequence[tuple[LabelledExam, Subject]]) -> str | None:
    """An exam's score is its highest breast's, so two breasts score higher than one."""
    counts = Counter((subject.is_cancer, len(one.exam.breasts) == 1) for one, subject in decided)
    free, cancers = (share(counts[kind, True], counts[kind, True] + counts[kind, False]) for kind in (False, True))
    if abs(cancers - free) > _WIDEST_GAP_IN_ONE_BREAST:
        return f"{cancers:.0%} of the cancer exams show one breast, and {free:.0%} of the others"
    return None
