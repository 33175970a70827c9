"""The Mammography CAD SR follows its template, and says what was tried."""

import pytest
from dicom_samples import VIEWS, exam_of, items, rows
from pydicom import uid
from samples import item
from written_objects import CANCER, CLEAR, DESCRIBED, FAILED, FOCUS, PHANTOM, Written, numbers, summaries, values

from cad.findings import (
    Box,
    Density,
    Finding,
    LesionType,
    Link,
    Mark,
    Quadrant,
    Stage,
    Status,
)
from cad.lexicon import Pattern

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def algorithm(depth, relationship="HAS PROPERTIES"):
    return [f"{depth} {relationship} TEXT {concept}" for concept in ("111001", "111003", "111002")]


def geometry(depth, image):
    return [
        line
        for concept in ("111010", "111041")
        for line in (f"{depth} HAS PROPERTIES SCOORD {concept}", f"{depth}> SELECTED FROM -> 1.2.{image}")
    ]


def test_calcifications_show_their_pattern_and_their_count(tmp_path):
    cluster = Finding(LesionType.CALCIFICATION, Box(80, 80, 90, 95), 0.3, pattern=Pattern.CLUSTER, specks=7)
    coarse = Finding(LesionType.CALCIFICATION, Box(40, 80, 50, 95), 0.3, pattern=Pattern.COARSE)
    outcomes = [CANCER | {"findings": (cluster, coarse)}]
    written = Written(tmp_path, exam_of(PHANTOM, VIEWS[:1]), outcomes, kinds=["cad-sr", "measurements"])
    assert values(written.report, "111059") == ["129769006", "129770007"]
    for report in (written.report, written.measurements):
        assert numbers(report, "111038") == [7]
        assert (values(report, "111008"), values(report, "111009")) == (["129766004"], ["111345"])


def test_calcifications_that_were_not_assessed_are_a_failed_detection(tmp_path):
    outcomes = [CLEAR | {"calcifications_assessed": False}]
    report = Written(tmp_path, exam_of(PHANTOM, VIEWS[:1]), outcomes, kinds=["cad-sr"]).report
    # Not all algorithms succeeded, without findings; the detections partially succeeded.
    assert summaries(report)[:2] == ["111243", "111223"]
    (failed,) = items(report, "111025")
    assert values(failed, "111022") == ["129769006"]
    assert "calcifications were not assessed" in next(iter(items(report, "111033"))).TextValue


def test_the_cad_report_follows_tid_4000_row_by_row(tmp_path):
    datasets = exam_of(PHANTOM, VIEWS[:2])
    spot = item(CodeValue="R-102D7", CodingSchemeDesignator="SRT", CodeMeaning="spot")
    datasets[0].ViewCodeSequence = [item(CodeValue="399162004", ViewModifierCodeSequence=[spot])]
    datasets[0].PatientOrientation = "A\\R"
    outcomes = [CANCER | {"findings": (DESCRIBED,), "density": Density.C}, CANCER | {"focus": FOCUS["focus"]}]
    link = Link("L", Mark(0, 0), Mark(1, 0), Quadrant.UPPER_OUTER, 0.9)
    report = Written(tmp_path, datasets, outcomes, links=(link,), kinds=["cad-sr"]).report
    assert report.SOPClassUID == uid.MammographyCADSRStorage
    assert report.ConceptNameCodeSequence[0].CodeValue == "111036"
    assert report.ContentTemplateSequence[0].TemplateIdentifier == "4000"

    def impression(*lines):
        return [">> INFERRED FROM CONTAINER 111034", ">>> HAS CONCEPT MOD CODE 111056 111150", *lines]

    def feature(depth, relationship, kind):
        intent = f"{depth}> HAS CONCEPT MOD CODE 111056 111150"
        return [f"{depth} {relationship} CODE 111059 {kind}", intent, *algorithm(f"{depth}>")]

    def performed(name, kind, *images):
        places = [f">>>> HAS PROPERTIES -> 1.2.{image}" for image in images]
        return [f">>> CONTAINS CODE {name} {kind}", *algorithm(">>>>"), *places]

    percentages = [">>>>> HAS PROPERTIES NUM 111012", ">>>>> HAS PROPERTIES NUM 111047"]
    date_and_spacing = [f">>> HAS ACQ CONTEXT {row}" for row in ("DATE 111060", "NUM 111026", "NUM 111066")]
    assert list(rows(report)) == [
        "> HAS CONCEPT MOD CODE 121049 en",
        "> CONTAINS CONTAINER 111028",
        ">> CONTAINS IMAGE",
        ">>> HAS ACQ CONTEXT CODE 111027 80248007",
        ">>> HAS ACQ CONTEXT CODE 111031 399162004",
        ">>>> HAS CONCEPT MOD CODE 111032 399055006",
        ">>> HAS ACQ CONTEXT TEXT 111044",
        ">>> HAS ACQ CONTEXT TEXT 111043",
        *date_and_spacing,
        ">> CONTAINS IMAGE",
        ">>> HAS ACQ CONTEXT CODE 111027 80248007",
        ">>> HAS ACQ CONTEXT CODE 111031 399368009",
        *date_and_spacing,
        "> CONTAINS CODE 111017 111242",
        ">> HAS PROPERTIES TEXT 111033",
        *algorithm(">>"),
        ">> HAS PROPERTIES NUM malignancy",
        ">>> HAS CONCEPT MOD CODE 121401 123110",
        ">> HAS PROPERTIES NUM malignancy",
        ">>> HAS CONCEPT MOD CODE 272741003 80248007",
        ">>> HAS CONCEPT MOD CODE 121401 123110",
        *impression(">>> CONTAINS CODE 111005 397145000", *algorithm(">>>", "CONTAINS")),
        ">>> CONTAINS CODE 111015 129788004",
        ">>>> HAS CONCEPT MOD CODE 111056 111150",
        ">>>> HAS PROPERTIES CODE 111016 111154",
        ">>>> HAS PROPERTIES CODE 111057 111158",
        *algorithm(">>>>"),
        ">>>> HAS PROPERTIES CODE 111048 76365002",
        *feature(">>>>", "INFERRED FROM", "129793001"),
        *percentages,
        *geometry(">>>>>", 1),
        ">>>>> HAS PROPERTIES CODE 107644003 49608001",
        ">>>>> HAS PROPERTIES CODE 111037 129742005",
        ">>>>> HAS PROPERTIES NUM 103339001",
        *feature(">>>>", "INFERRED FROM", "129793001"),
        *percentages,
        *geometry(">>>>>", 2),
        ">>>>> HAS PROPERTIES NUM 103339001",
        *impression(*feature(">>>", "CONTAINS", "111099"), *geometry(">>>>", 2), ">>>> HAS PROPERTIES TEXT 111058"),
        *impression(*feature(">>>", "CONTAINS", "129715009"), ">>>> HAS PROPERTIES CODE 129715009 129718006"),
        "> CONTAINS CODE 111064 111222",
        ">> INFERRED FROM CONTAINER 111063",
        *(line for kind in ("129793001", "129769006", "129792006") for line in performed("111022", kind, 1, 2)),
        "> CONTAINS CODE 111065 111222",
        ">> INFERRED FROM CONTAINER 111062",
        *performed("111004", "111233", 1, 2),
        *performed("111004", "133890006", 1),
    ]
    meanings = {element.value for element in report.iterall() if element.keyword == "CodeMeaning"}
    assert "Individual Impression/Recommendation" in meanings
    assert not any("?" in meaning for meaning in meanings)


@pytest.mark.parametrize(
    ("outcomes", "stage", "codes"),
    [
        ([CLEAR, CLEAR], Stage.RUN, ["111241", "111222", "111222"]),
        ([CLEAR, FOCUS], Stage.RUN, ["111242", "111222", "111222"]),
        ([CLEAR, FAILED], Stage.RUN, ["111243", "111223", "111223"]),
        ([CANCER, FAILED | {"status": Status.SKIPPED}], Stage.RUN, ["111244", "111223", "111223"]),
        ([FAILED, FAILED], Stage.RUN, ["111245", "111224", "111224"]),
        ([CANCER, CLEAR], Stage.DETECT, ["111242", "111222", "111225"]),
        ([CANCER, CLEAR], Stage.SEGMENT, ["111242", "111225", "111225"]),
        ([CANCER, CLEAR], Stage.CLASSIFY, ["111242", "111225", "111222"]),
    ],
)
def test_the_summaries_say_what_was_tried_and_what_worked(tmp_path, outcomes, stage, codes):
    assert summaries(Written(tmp_path, exam_of(PHANTOM, VIEWS[2:]), outcomes, stage, kinds=["cad-sr"]).report) == codes
