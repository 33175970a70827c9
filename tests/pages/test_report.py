"""The page that is a file. Its exams are built by hand, so that no test depends on the weights."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cad.analysis import Analysis
from cad.datasets.cases import Case, Lesion
from cad.exams import make_exam
from cad.files import write_atomically
from cad.findings import Box, Finding, LesionType, Link, Mark, ModelInfo, Result, Scale, Status, Unread
from cad.images.geometry import AxisMap
from cad.images.heat import HeatMap
from cad.images.mammogram import mammogram_frame
from cad.images.phantom import make_phantom
from cad.images.scan import Scan
from cad.outputs.report.entries import page_entry, shown_score
from cad.outputs.report.page import write_page
from cad.outputs.report.pictures import report_pictures
from cad.outputs.report.truth import TruthReport
from cad.stages.cancer_map import CancerMap
from cad.verdict import assessment_at

from .steps import centre, drag, listed, opened, press

HOSTILE_NAME = "<img src=x onerror=alert(1)><!--<script>&amp; \"$x' #?%20</script>.png"
SCALE = Scale(0.02, 0.01, 0.35)
HEIGHT = 384
PHANTOM = make_phantom(height=HEIGHT)
MASS = Finding("mass", PHANTOM.box, 0.9, None, 15.0, 0.8, "malignant", 0.4, "irregular", "spiculated", "5")

in_browser = pytest.mark.slow


@cache
def frame():
    return mammogram_frame(Scan(PHANTOM.pixels))


def analysis(source, side=None, view=None, score=0.002, findings=(), **fields):
    """Every image is stored with the chest wall on the left."""
    scan = Scan(PHANTOM.pixels, side, view, 0.6)
    verdict = {"malignancy": score, "assessment": assessment_at(score, SCALE, bool(findings)), "scale": SCALE}
    model = ModelInfo("default", "0" * 64)
    result = Result(source, Status.ANALYSED, image=scan.info, findings=findings, model=model, **verdict, **fields)
    heat = HeatMap(np.ones((8, 8), np.float32), AxisMap.from_box_to_size(PHANTOM.box, 8, 8).inverse())
    cancer_map = CancerMap(heat.values, heat.to_input) if findings else None
    return Analysis(result, scan, frame(), {finding.box: heat for finding in findings}, cancer_map)


def picture_files(pictures):
    """The paths, from the page, of all the files that `pictures` names."""
    paths = [pictures["whole"], pictures["heat"]]
    for crop in pictures["crops"]:
        paths += [crop["plain"], crop["heat"]]
    if "cancer_map" in pictures:
        paths.append(pictures["cancer_map"]["path"])
    return [path for path in paths if path]


def entry(folder, key, analyses, **fields):
    pictures = []
    for place, one in enumerate(analyses):
        own, files = report_pictures(one, f"{abs(hash(key))}-{place}") if one.scan else (None, {})
        assert not own or sorted(picture_files(own)) == sorted(files)
        pictures.append(own)
        for name, content in files.items():
            write_atomically(folder / name, content)
    return page_entry(replace(make_exam(key, [one.result for one in analyses]), **fields), pictures)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    cancer = [analysis(f"a/L-{view}.dcm", "L", view, 0.6, (MASS,) * 3, density="c") for view in ("MLO", "CC")]
    cancer += [analysis(f"a/R-{view}.dcm", "R", view, 0.02, focus=PHANTOM.box) for view in ("MLO", "CC")]
    failed = Result("b/L-CC.dcm", Status.FAILED, "the pixel data are cut short", unread=Unread(side="L", view="CC"))
    benign = [replace(MASS, malignancy=0.3496, diagnosis="benign"), replace(MASS, malignancy=0.3504)]
    entries = [
        entry(folder, "cancer", cancer, links=(Link("L", Mark(1, 0), Mark(0, 1), "upper outer", 0.9),)),
        entry(folder, "torn", [Analysis(failed), analysis("b/R-CC.dcm", "R", "CC")]),
        entry(folder, "photo.png", [Analysis(Result("photo.png", Status.SKIPPED, "not a whole mammogram"))]),
        entry(folder, HOSTILE_NAME, [analysis(HOSTILE_NAME, score=0.3, findings=tuple(benign))]),
        *(entry(folder, f"n{number}", [analysis(f"n{number}.png", score=number / 1000)]) for number in range(1, 5)),
    ]
    write_page(folder / "report.html", "cad run", entries)
    return folder / "report.html"


@pytest.fixture
def page(open_page, report):
    return open_page(f"{report.as_uri()}#exam=cancer")


@given(st.floats(0, 1), st.floats(0, 1), st.floats(-1e-3, 1e-3))
def test_a_shown_score_lies_on_its_side_of_every_threshold(low, high, offset):
    scale = Scale(None, *sorted((low, high)))
    score = abs(round(low + offset, 6))
    shown = float(shown_score(score, [scale]))
    assert assessment_at(shown, scale, False) == assessment_at(score, scale, False)
    assert shown == pytest.approx(score, abs=5.1e-4)


@in_browser
def test_the_worklist_leads_with_failures_then_ranks_and_filters(page):
    assert listed(page) == ["torn", "cancer", HOSTILE_NAME, "photo.png", "n4", "n3", "n2", "n1"]
    assert all(part in page.inner_text("#counts") for part in ("8 exams, 10 images analysed", "1 file skipped"))
    colours = page.locator(".row .state").evaluate_all("all => all.map(node => getComputedStyle(node).color)")
    assert colours[3] != colours[-1]
    assert page.locator(".row .summary").first.get_attribute("title") == "the pixel data are cut short"
    page.select_option("#type", "mass")
    assert listed(page) == ["cancer", HOSTILE_NAME]
    page.select_option("#assessment", "normal")
    assert listed(page) == []
    page.click("#clear")
    assert (len(listed(page)), opened(page)) == (8, "cancer")
    page.click("#failures")
    assert listed(page) == ["torn"]


@in_browser
def test_a_name_stays_text_and_close_scores_stay_apart(page):
    page.fill("#search", "onerror")
    assert listed(page) == [opened(page)] == [page.get_attribute(".row .name", "title")] == [HOSTILE_NAME]
    assert page.locator("img").count() == 0
    benign, malignant = page.locator(".card").all_inner_texts()
    assert ("0.3496" in benign, "0.3504" in malignant, "mass #2" in malignant) == (True, True, True)


@in_browser
def test_the_place_and_filters_outlive_a_reload_back_and_a_new_order(page):
    page.select_option("#assessment", "normal")
    page.click(".row >> nth=0")
    press(page, "ArrowDown", "j")
    for leave in (page.reload, lambda: (page.goto("about:blank"), page.go_back())):
        leave()
        assert (opened(page), page.input_value("#assessment"), len(listed(page))) == ("n2", "normal", 4)
    page.select_option("#order", "name")
    page.select_option("#assessment", "")
    assert opened(page) == page.inner_text(".row[aria-selected=true] .name") == "n2"


@in_browser
def test_keys_in_a_filter_act_on_the_filter(page):
    page.focus("#assessment")
    press(page, "ArrowDown", "ArrowDown")
    assert page.input_value("#assessment") == "indeterminate"
    press(page, "m", "Escape", "Shift+C", "/", "m", "v", "ArrowDown", "j")
    assert page.input_value("#search") == "mvj"
    assert page.get_attribute("#marks", "aria-pressed") == "true"


@in_browser
def test_views_hang_back_to_back_and_a_finding_gets_the_whole_viewer(page):
    assert page.locator(".view .label").all_text_contents() == ["R CC", "L CC", "R MLO", "L MLO"]
    views = page.locator(".view")
    assert views.first.bounding_box()["width"] > 230
    seam = views.nth(1).bounding_box()["x"]
    for place, direction in ((0, -1), (1, 1)):
        image = views.nth(place).locator("image").first.bounding_box()
        x, y = (value * image["height"] / HEIGHT for value in PHANTOM.box.centre)
        mark = centre(views.nth(place).locator(".mark").first)
        assert mark == pytest.approx((seam + direction * x, image["y"] + y), abs=3)
    page.click(".card >> nth=0")
    assert views.count() == 1
    assert page.locator(".view .mark").first.bounding_box()["width"] > 150
    press(page, "Escape")
    drag(page, centre(views.first), (20, 20))
    press(page, "ArrowDown")
    assert opened(page) == HOSTILE_NAME


@in_browser
def test_the_results_density_descriptors_map_and_links_are_shown(page):
    heading = " ".join(page.inner_text("#exam").split())
    assert all(part in heading for part in ("Right indeterminate 0.020", "Left malignant 0.600", "Density c"))
    assert all(word in page.inner_text(".card") for word in ("15.0 mm", "irregular", "spiculated", "BI-RADS", "0.400"))
    assert page.locator(".view .mark.focus").count() == 2
    assert not page.is_visible(".map")
    press(page, "c")
    assert centre(page.locator(".current .map")) == pytest.approx(centre(page.locator(".current .mark").first), abs=1)
    page.click("text=Same lesion as mass #1 in L CC · upper outer")
    assert page.inner_text(".view .label") == "L CC"
    assert page.evaluate("panel.scrollTop") > 0
    press(page, "ArrowDown")
    assert page.evaluate("panel.scrollTop") == 0


@in_browser
def test_the_pointer_acts_in_proportion_and_reset_undoes_it_all(page):
    image, greys = page.locator(".current .greys image"), page.locator(".current .greys")
    start, middle = image.bounding_box(), centre(page.locator(".current"))
    drag(page, middle, (40, 0))
    assert image.bounding_box()["x"] == pytest.approx(start["x"] + 40, abs=1)
    for _ in range(10):
        page.mouse.wheel(0, -3)
    is_wider = "width => document.querySelector('.current image').getBoundingClientRect().width > width"
    page.wait_for_function(is_wider, arg=1.07 * start["width"])
    assert image.bounding_box()["width"] < 1.1 * start["width"]
    drag(page, middle, (0, -20), "right", steps=20)
    assert "brightness(1.09" in greys.evaluate("node => getComputedStyle(node).filter")
    assert page.locator(".heat").count() > page.locator(".greys .heat, .greys .map").count() == 0
    press(page, "m")
    assert (page.is_visible(".view .mark"), page.is_visible("#marks-hidden")) == (False, True)
    press(page, "r")
    assert (page.is_visible(".view .mark"), page.is_visible("#marks-hidden")) == (True, False)
    assert image.bounding_box() == pytest.approx(start)
    assert greys.evaluate("node => getComputedStyle(node).filter") == "brightness(1) contrast(1)"


@in_browser
def test_a_failed_file_is_plainly_failed(page):
    page.click(".row >> nth=0")
    assert all(part in page.inner_text(".view.current") for part in ("failed", "b/L-CC.dcm", "cut short"))
    assert page.locator(".view > svg").evaluate("node => getComputedStyle(node).opacity") == "0.3"
    assert "incomplete" in page.inner_text(".verdict")


@in_browser
def test_5000_exams_put_only_those_in_view_on_the_page(open_page, tmp_path):
    result = analysis("image").result
    exams = (make_exam(f"e{number}", [replace(result, malignancy=number / 1e6)]) for number in range(5000))
    write_page(tmp_path / "report.html", "many", (page_entry(exam, [None]) for exam in exams))
    page = open_page(tmp_path / "report.html")
    assert listed(page)[0] == "e4999"
    assert len(listed(page)) < 40
    page.evaluate("scroller.scrollTop = 1e9")
    page.get_by_text("e0", exact=True).click()
    assert opened(page) == "e0"


def evaluation(folder, pipeline, lesions_by_name, annotated):
    report = TruthReport(folder)
    for name, lesions in lesions_by_name.items():
        case = Case("set", Path("data", name), f"secret-{name}", "test", frozenset(annotated), lesions, side="L")
        report.add(case, analysis(name, score=0.6, findings=(MASS,)))
    report.write("cad evaluate", pipeline)
    assert "secret-" not in (folder / "images.html").read_text()
    return folder / "images.html"


@in_browser
def test_an_evaluation_shows_which_lesion_was_missed_and_filters_errors_by_type(open_page, pipeline, tmp_path):
    found, small = (
        Lesion(LesionType.MASS, PHANTOM.box),
        Box(*PHANTOM.box._replace(y0=PHANTOM.box.y0 - 9, y1=PHANTOM.box.y0 - 4)),
    )
    lesions = {"a.png": (found, Lesion(LesionType.CALCIFICATION, small)), "b.png": (replace(found, box=small),)}
    page = open_page(f"{evaluation(tmp_path, pipeline, lesions, LesionType).as_uri()}#image=a.png")
    labels = page.locator(".view text")
    assert labels.all_text_contents() == ["mass #1: hit", "true mass: found", "true calcification: missed"]
    missed = page.locator(".view .mark.missed").bounding_box()
    for label in (label.bounding_box() for label in labels.all()):
        assert label["y"] + label["height"] <= missed["y"] + 3 or label["y"] >= missed["y"] + missed["height"] - 3
    assert "IoU of at least 0.2" in page.inner_text("#about")
    page.get_by_role("button", name="2 misses").click()
    assert listed(page) == ["exam 1", "exam 2"]
    page.select_option("#type", "mass")
    assert listed(page) == ["exam 2"]
    page.click(".row")
    assert page.locator(".card .tag").all_text_contents() == ["false mark", "missed"]
    press(page, "t")
    assert not page.is_visible(".view .mark.true")


@in_browser
def test_an_evaluation_without_boxes_counts_no_misses(open_page, pipeline, tmp_path):
    page = open_page(evaluation(tmp_path, pipeline, {"a.png": ()}, ()))
    assert not [word for word in ("miss", "false mark") if word in page.inner_text("body")]
