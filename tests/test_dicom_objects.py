"""The DICOM objects, from results that are built by hand."""

import subprocess

import highdicom as hd
import numpy as np
import pytest
from dicom_samples import VIEWS, errors_of, exam_of, items, program, referenced, rows
from pydicom import uid
from pydicom.pixels.processing import apply_modality_lut, apply_voi, apply_windowing
from samples import item
from written_objects import CANCER, CLEAR, DESCRIBED, FAILED, FOCUS, PHANTOM, Written, numbers, summaries, values

from cad.findings import (
    MAKER,
    Bearing,
    Box,
    Density,
    DicomObject,
    Finding,
    LesionType,
    Link,
    Mark,
    Quadrant,
    Status,
    Unread,
)
from cad.images.phantom import make_phantom
from cad.images.polygons import polygon_mask

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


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


def texts(state):
    return [one.UnformattedTextValue for mark in state.GraphicAnnotationSequence for one in mark.TextObjectSequence]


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
