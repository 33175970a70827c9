"""The DICOM objects, from results that are built by hand."""

import io
import subprocess
from dataclasses import replace

import highdicom as hd
import numpy as np
import pydicom
import pytest
from dicom_samples import VIEWS, errors_of, exam_of, items, program, referenced, rows
from pydicom import uid
from pydicom.pixels.processing import apply_modality_lut, apply_voi, apply_windowing
from samples import item, save

from cad.analysis import Analysis
from cad.exams import make_exam
from cad.findings import (
    MAKER,
    Assessment,
    Bearing,
    Box,
    Density,
    Diagnosis,
    DicomObject,
    Finding,
    LesionType,
    Link,
    Margin,
    Mark,
    ModelInfo,
    Quadrant,
    Result,
    Shape,
    Stage,
    Status,
    Unread,
)
from cad.images.phantom import make_phantom
from cad.images.polygons import polygon_mask
from cad.images.read import read_scan
from cad.lexicon import Pattern
from cad.outputs.dicom.objects import REFERENCE, exam_objects, image_objects

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PHANTOM = make_phantom(height=256)
MASS = Finding(
    LesionType.MASS,
    Box(40, 100, 70, 140),
    confidence=0.5,
    outline=((40, 120), (55, 100), (70, 121.5), (55, 140)),
    diameter_mm=20.0,
    malignancy=0.8,
    diagnosis=Diagnosis.MALIGNANT,
)
DESCRIBED = replace(MASS, cancer_probability=0.123, shape=Shape.IRREGULAR, margin=Margin.SPICULATED, birads="5")
CLEAR = {"assessment": Assessment.NORMAL, "malignancy": 0.004}
CANCER = {"assessment": Assessment.MALIGNANT, "malignancy": 0.4, "findings": (MASS,)}
FOCUS = {"assessment": Assessment.INDETERMINATE, "malignancy": 0.05, "focus": Box(20, 60, 60, 90)}
FAILED = {"status": Status.FAILED, "unread": Unread(Bearing.MISSED, "R", "MLO")}


class Written:
    """Every object of an exam whose images have the given outcomes."""

    def __init__(self, folder, datasets, outcomes, stage=Stage.RUN, links=(), earlier=None, kinds=tuple(DicomObject)):
        self.sources, self.scans, self.files, results, references = datasets, [], {}, [], []
        for number, (dataset, outcome) in enumerate(zip(datasets, outcomes, strict=True)):
            path = save(dataset, folder / f"{number}.dcm")
            self.scans.append(read_scan(path))
            result = Result(
                str(path), Status.ANALYSED, image=self.scans[-1].info, model=ModelInfo("default", "ab" * 32)
            )
            results.append(replace(result, **outcome))
            files, warnings = image_objects(Analysis(results[-1], self.scans[-1]), path, stage, kinds)
            assert warnings == []
            references.append(files.pop(REFERENCE))
            self.files |= {f"{number}{ending}": content for ending, content in files.items()}
        self.exam = replace(make_exam("exam", results), links=links)
        files, warnings = exam_objects(self.exam, references, kinds, earlier.files.get if earlier else {}.get)
        assert warnings == []
        self.files |= files
        self.objects = {name: pydicom.dcmread(io.BytesIO(content)) for name, content in self.files.items()}
        self.paths = {name: save(content, folder / f"out{name}") for name, content in self.files.items()}
        self.report, self.measurements, self.state = (
            self.objects.get(f".{kind}.dcm") for kind in ("cad-sr", "measurements", "presentation-state")
        )


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """A lesion in both left views, a second finding, a focus and a density."""
    cluster = Finding(LesionType.CALCIFICATION, Box(80, 80, 90, 95), 0.3)
    outcomes = [CANCER | {"findings": (DESCRIBED, cluster)}, CANCER, FOCUS, CLEAR | {"density": Density.C}]
    link = Link("L", Mark(0, 0), Mark(1, 0), Quadrant.UPPER_OUTER, 0.9)
    return Written(tmp_path_factory.mktemp("full"), exam_of(PHANTOM), outcomes, links=(link,))


def unusual(kind):
    (dataset,), levels = exam_of(PHANTOM, VIEWS[:1], PatientOrientation="A\\FR"), PHANTOM.pixels.astype("u2") * 16
    if kind in ("monochrome1", "stripped"):
        dataset.set_pixel_data(4080 - levels, "MONOCHROME1", 12)
    if kind == "wrongly-inverted":
        dataset.set_pixel_data(4080 - levels, "MONOCHROME2", 12)
    if kind == "white-window":
        dataset.WindowCenter, dataset.WindowWidth = 128, 256
    if kind == "stripped":
        del dataset.Modality, dataset.ImageLaterality, dataset.ViewPosition, dataset.ImagerPixelSpacing
        del dataset.WindowCenter, dataset.WindowWidth, dataset.PatientName, dataset.StudyDate
        del dataset.PatientOrientation
    if kind == "lookup-table":
        tables = [(np.linspace(0, 1, 4096) ** gamma * 4095).astype("<u2") for gamma in (0.9, 3)]
        dataset.VOILUTSequence = [item(LUTDescriptor=[4096, 0, 12], LUTData=table.tobytes()) for table in tables]
    if kind == "modality-table":
        table = (np.linspace(0, 1, 4096) ** 0.9 * 4095).astype("<u2").tobytes()
        dataset.ModalityLUTSequence = [item(LUTDescriptor=[4096, 0, 16], LUTData=table, ModalityLUTType="US")]
    if kind == "odd":
        dataset.update({"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Zoë", "PatientSex": "W"})
        dataset.update({"PatientBirthDate": "00000000", "RescaleSlope": 2, "RescaleIntercept": -100})
        dataset.update({"WindowCenter": [4000, 10], "WindowWidth": [9000, 20], "VOILUTFunction": "SIGMOID"})
    if kind == "synthetic":
        dataset.SOPClassUID, dataset.NumberOfFrames = uid.BreastTomosynthesisImageStorage, 1
        dataset.ImageType = ["DERIVED", "PRIMARY", "TOMOSYNTHESIS", "GENERATED_2D"]
        del dataset.WindowCenter, dataset.WindowWidth, dataset.ImagerPixelSpacing, dataset.ImageLaterality
        dataset.SharedFunctionalGroupsSequence = [
            item(
                FrameVOILUTSequence=[item(WindowCenter=2100, WindowWidth=3900)],
                PixelMeasuresSequence=[item(PixelSpacing=[0.9, 0.9])],
                FrameAnatomySequence=[item(FrameLaterality="L")],
            )
        ]
    return dataset


UNUSUAL = (
    *("monochrome1", "stripped", "lookup-table", "modality-table"),
    *("odd", "wrongly-inverted", "white-window", "synthetic"),
)


def algorithm(depth, relationship="HAS PROPERTIES"):
    return [f"{depth} {relationship} TEXT {concept}" for concept in ("111001", "111003", "111002")]


def geometry(depth, image):
    return [
        line
        for concept in ("111010", "111041")
        for line in (f"{depth} HAS PROPERTIES SCOORD {concept}", f"{depth}> SELECTED FROM -> 1.2.{image}")
    ]


def summaries(report):
    return [line.split()[-1] for line in rows(report) if line.startswith("> CONTAINS CODE")]


def numbers(report, concept):
    return [float(one.MeasuredValueSequence[0].NumericValue) for one in items(report, concept)]


def values(report, concept):
    return [one.ConceptCodeSequence[0].CodeValue for one in items(report, concept)]


def texts(state):
    return [one.UnformattedTextValue for mark in state.GraphicAnnotationSequence for one in mark.TextObjectSequence]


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


@pytest.mark.slow
def test_an_incomplete_exam_reads_as_normal_in_no_object(tmp_path):
    written = Written(tmp_path, exam_of(PHANTOM), [CLEAR, CLEAR, CLEAR, FAILED])
    said = [one.TextValue for report in (written.report, written.measurements) for one in items(report, "111033")]
    assert len(said + texts(written.state)) == 5
    for text in said + texts(written.state):
        assert "Exam: INCOMPLETE, indeterminate" in text
        assert "Right breast: INCOMPLETE, indeterminate" in text
        assert "Left breast: normal" in text
    for report in (written.report, written.measurements):
        assert (report.CompletionFlag, values(report, "111017")) == ("PARTIAL", ["111243"])
    assert values(written.measurements, "assessment") == ["normal", "indeterminate", "indeterminate"]
    assert written.sources[3].SOPInstanceUID in referenced(written.report)
    assert {name: errors for name, path in written.paths.items() if (errors := errors_of(path))} == {}


def test_an_exam_with_nothing_analysed_has_only_the_cad_report(tmp_path):
    written = Written(tmp_path, exam_of(PHANTOM, VIEWS[3:]), [FAILED])
    assert list(written.files) == [".cad-sr.dcm"]
    assert errors_of(written.paths[".cad-sr.dcm"]) == set()


def test_a_raw_twin_and_a_second_copy_are_left_out(tmp_path):
    shown, raw = exam_of(PHANTOM, [("L", "CC")] * 2)
    twin = {"status": Status.SKIPPED, "unread": Unread(Bearing.TWIN, "L", "CC")}
    report = Written(tmp_path, [shown, shown, raw], [CANCER, CANCER, twin], kinds=["cad-sr"]).report
    assert (referenced(report), summaries(report)) == ({shown.SOPInstanceUID}, ["111242", "111222", "111222"])
    assert len(values(report, "111059")) == 1


def test_an_exam_has_one_series_of_each_kind_in_its_study(full):
    assert len(full.objects) == 3 + 2 * 4
    series = {(new.SeriesInstanceUID, new.SeriesNumber, new.SeriesDescription) for new in full.objects.values()}
    assert sorted(number for _, number, _ in series) == [9001, 9002, 9003, 9004, 9005]
    assert len({(new.SeriesInstanceUID, new.InstanceNumber) for new in full.objects.values()}) == len(full.objects)
    for name, new in full.objects.items():
        sources = full.sources if name.startswith(".") else [full.sources[int(name[0])]]
        assert referenced(new) == {source.SOPInstanceUID for source in sources}
        for keyword in ("StudyInstanceUID", "PatientID", "PatientName", "StudyDate"):
            assert new[keyword] == sources[0][keyword]
        assert (new.Manufacturer, new.ContentQualification) == (MAKER, "RESEARCH")
        assert "ab" * 6 in new.SoftwareVersions
        assert "research" in new.SeriesDescription


def test_scores_and_descriptors_are_in_both_reports(full):
    for report, scores in ((full.report, [0.4, 0.4, 0.05]), (full.measurements, [0.4, 0.05, 0.4])):
        assert sorted(numbers(report, "111012")) == [30, 50, 50]
        # The calibrated one, and confidence times malignancy where there is none.
        assert numbers(report, "111047") == [12.3, 40]
        assert numbers(report, "malignancy") == scores
        assert values(report, "129715009") == ["129718006"]
        assert values(report, "107644003") + values(report, "111037") == ["49608001", "129742005"]
        assert values(report, "111005") == ["397145000"]
        assert set(values(report, "111048")) == {"76365002"}
    groups = hd.sr.srread(full.paths[".measurements.dcm"]).content.get_planar_roi_measurement_groups()
    assert [group.tracking_identifier for group in groups if "lesion 1" in group.tracking_identifier] == [
        "L CC mass 1 (lesion 1)",
        "L MLO mass 1 (lesion 1)",
    ]
    assert full.objects["0.segmentation.dcm"].SegmentSequence[0].TrackingUID in [one.tracking_uid for one in groups]


def test_each_shape_reads_back_on_its_own_image(full):
    def corners(box):
        return [(box.x0, box.y0), (box.x1, box.y0), (box.x1, box.y1), (box.x0, box.y1)]

    def shape(image, points):
        return image, tuple(np.ravel(points).tolist())

    expected = set()
    for number, (source, result) in enumerate(zip(full.sources, full.exam.images, strict=True)):
        outlines = [finding.outline or corners(finding.box) for finding in result.findings]
        outlines += [corners(result.focus)] if result.focus else []
        expected |= {shape(source.SOPInstanceUID, [*outline, outline[0]]) for outline in outlines}
        size = source.Columns, source.Rows
        masks = [polygon_mask(outline, *size) > 0 for outline in outlines] or [np.zeros(size[::-1])]
        segments = hd.seg.segread(full.paths[f"{number}.segmentation.dcm"])
        pixels = segments.get_pixels_by_source_instance([source.SOPInstanceUID])
        np.testing.assert_array_equal(pixels[0], np.stack(masks, axis=-1))

    library = [referenced(entry).pop() for entry in full.report.ContentSequence[1].ContentSequence]
    assert expected == {
        shape(library[one.ContentSequence[0].ReferencedContentItemIdentifier[2] - 1], one.GraphicData)
        for one in items(full.report, "111041")
    }
    assert expected == {shape(referenced(one).pop(), one.GraphicData) for one in items(full.measurements, "111030")}
    assert expected == {
        shape(referenced(mark).pop(), graphic.GraphicData)
        for mark in full.state.GraphicAnnotationSequence
        for graphic in mark.get("GraphicObjectSequence", [])
    }


def test_a_focus_is_shown_as_no_lesion(full):
    assert "111099" in values(full.report, "111059")
    assert "111099" in values(full.measurements, "121071")
    assert any("no lesion" in text for text in texts(full.state))
    (segment,) = full.objects["2.segmentation.dcm"].SegmentSequence
    assert segment.SegmentedPropertyTypeCodeSequence[0].CodeValue == "111099"
    with_focus, without = (full.objects[f"{number}.secondary-capture.dcm"].pixel_array for number in (2, 3))
    x, y = round(20 * 2.5), round(60 * 2.5)
    assert with_focus[y, x].min() == 255 > without[y, x].max()
    assert np.ptp(with_focus, axis=2).max() == 0


def test_the_secondary_capture_shows_the_marks_in_their_colours(full):
    red, _, blue = full.objects["1.secondary-capture.dcm"].pixel_array[300, 100].astype(int)
    assert red > blue + 100


def assert_shown_as_analysed(written):
    state = written.state
    for voi in state.SoftcopyVOILUTSequence:
        number = [source.SOPInstanceUID for source in written.sources].index(referenced(voi).pop())
        rescaled = apply_modality_lut(written.sources[number].pixel_array, state)
        voi.update({"PhotometricInterpretation": "MONOCHROME2", "BitsStored": 16, "PixelRepresentation": 0})
        voi.file_meta = state.file_meta
        shown = (apply_voi if "VOILUTSequence" in voi else apply_windowing)(rescaled, voi) / 257
        shown = 255 - shown if state.PresentationLUTShape == "INVERSE" else shown
        np.testing.assert_allclose(shown, written.scans[number].pixels, atol=1)
    assert len(state.SoftcopyVOILUTSequence) == len(written.sources)


@pytest.mark.slow
@pytest.mark.parametrize("kind", UNUSUAL)
def test_an_unusual_image_gets_valid_objects_and_is_shown_as_it_was_analysed(tmp_path, kind):
    written = Written(tmp_path, [unusual(kind)], [CANCER])
    assert len(written.objects) == len(DicomObject)
    assert_shown_as_analysed(written)
    for new in written.objects.values():
        classes = {element.value for element in new.iterall() if element.keyword == "ReferencedSOPClassUID"}
        assert classes == {written.sources[0].SOPClassUID}
    assert errors_of(tmp_path / "0.dcm"), "the check can fail: the generated sources lack required attributes"
    assert {name: errors for name, path in written.paths.items() if (errors := errors_of(path))} == {}


def test_one_presentation_state_holds_images_that_differ_in_size_and_display(tmp_path):
    datasets = [unusual(kind) for kind in UNUSUAL[:-1]] + exam_of(make_phantom(height=200), VIEWS[1:2])
    for dataset in datasets:
        dataset.StudyInstanceUID = datasets[0].StudyInstanceUID
    written = Written(tmp_path, datasets, [CLEAR] * len(datasets), kinds=["presentation-state"])
    assert_shown_as_analysed(written)
    areas = {referenced(area).pop(): area for area in written.state.DisplayedAreaSelectionSequence}
    assert areas[datasets[-1].SOPInstanceUID].DisplayedAreaBottomRightHandCorner == [150, 200]
    assert errors_of(written.paths[".presentation-state.dcm"]) == set()


def test_an_exam_across_two_studies_gets_a_report_in_each(tmp_path):
    datasets = exam_of(PHANTOM, VIEWS[:1]) + exam_of(PHANTOM, VIEWS[1:2], PatientID="other")
    written = Written(tmp_path, datasets, [CLEAR, CANCER], kinds=["cad-sr"])
    assert list(written.objects) == [".cad-sr.dcm", ".2.cad-sr.dcm"]
    for source in datasets:
        (report,) = (new for new in written.objects.values() if new.StudyInstanceUID == source.StudyInstanceUID)
        assert (report.PatientID, referenced(report)) == (source.PatientID, {source.SOPInstanceUID})
        assert "Exam: malignant" in next(items(report, "111033")).TextValue


@pytest.mark.slow
def test_dciodvfy_and_dsrdump_find_no_error(full):
    assert {name: errors for name, path in full.paths.items() if (errors := errors_of(path))} == {}
    for name in (".cad-sr.dcm", ".measurements.dcm"):
        dump = subprocess.run([program("dsrdump"), full.paths[name]], capture_output=True, text=True, errors="replace")
        assert dump.returncode == 0
        assert [line for line in dump.stderr.splitlines() if line.startswith(("E:", "F:"))] == []
        assert "Exam: malignant" in dump.stdout


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        (["", "ISO 2022 IR 149"], "Hong^Gildong=洪^吉洞=홍^길동"),
        (["", "ISO 2022 IR 87"], "Yamada^Hanako=山田^花子=やまだ^はなこ"),
        (["ISO 2022 IR 13", "ISO 2022 IR 87"], "ﾔﾏﾀﾞ^ﾊﾅｺ=山田^花子"),
        ("GB18030", "Wang^Fang=王^芳"),
        ("ISO_IR 192", "Иванова^Анна"),
    ],
)
def test_names_keep_their_script(tmp_path, character_set, name):
    datasets = exam_of(PHANTOM, VIEWS[:1], SpecificCharacterSet=character_set, PatientName=name)
    assert [str(new.PatientName) for new in Written(tmp_path, datasets, [CLEAR]).objects.values()] == [name] * 5


@pytest.mark.slow
def test_uids_follow_the_results_and_not_paths_times_or_order(tmp_path):
    def uids(written):
        return {new.SOPInstanceUID for new in written.objects.values()}

    datasets = exam_of(PHANTOM, VIEWS[:2])
    first = Written(tmp_path / "a", datasets, [CANCER, CLEAR])
    elsewhere = {"made": "2030-01-01T00:00:00Z", "exam": "other", "sha256": "f" * 64}
    assert uids(Written(tmp_path / "b", datasets[::-1], [CLEAR, CANCER | elsewhere])) == uids(first)
    changed = Written(tmp_path / "c", datasets, [CANCER, FOCUS])
    assert uids(changed) & uids(first) == {first.objects[name].SOPInstanceUID for name in first.files if name[0] == "0"}


@pytest.mark.slow
def test_a_late_view_gives_a_report_that_names_the_one_it_replaces(tmp_path):
    datasets, kinds = exam_of(PHANTOM, VIEWS[:2]), ["cad-sr", "measurements"]
    first = Written(tmp_path, datasets[:1], [CLEAR], kinds=kinds)
    second = Written(tmp_path, datasets, [CLEAR, CANCER], earlier=first, kinds=kinds)
    for name, new in second.objects.items():
        old = first.objects[name]
        assert "PredecessorDocumentsSequence" not in old
        assert referenced(new.PredecessorDocumentsSequence[0]) == {old.SOPInstanceUID}
        assert (new.SeriesInstanceUID, new.InstanceNumber) == (old.SeriesInstanceUID, 2)
        assert errors_of(second.paths[name]) == set()
    assert Written(tmp_path, datasets, [CLEAR, CANCER], earlier=second, kinds=kinds).files == second.files

    second.files[".cad-sr.dcm"] = second.files[".cad-sr.dcm"][:-301]
    mended = Written(tmp_path, datasets, [CLEAR, CANCER], earlier=second, kinds=kinds)
    assert list(rows(mended.report)) == list(rows(second.report))
