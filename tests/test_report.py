import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import sync_playwright
from samples import save

from cad import run_batch
from cad.images.phantom import make_phantom
from cad.outputs.report.page import entry, report_page

HOSTILE_NAME = "<img src=x onerror=alert(1)><!--<script>&amp; \"$x' #?%20.png"


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def open_page(browser):
    """Fails the test if the page raises, opens a dialog, or asks for anything but a file."""
    context, problems = browser.new_context(viewport={"width": 1600, "height": 900}, offline=True), []

    def opened(path):
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.on("requestfailed", lambda request: "ABORTED" in request.failure or problems.append(request))
        page.on("request", lambda request: request.url.startswith("file:") or problems.append(request))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.goto(path.resolve().as_uri())
        return page

    yield opened
    context.close()
    assert problems == []


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One study of four views, all stored with the chest wall on the left, and three other files."""
    folder = tmp_path_factory.mktemp("report")
    for seed, (side, view) in enumerate([("L", "MLO"), ("L", "CC"), ("R", "MLO"), ("R", "CC")]):
        dataset = make_phantom(seed, height=768).to_dicom()
        dataset.update({"StudyInstanceUID": "1.2.3456789", "ImageLaterality": side, "ViewPosition": view})
        dataset.update({"PatientName": "Secret^Sue", "PatientID": "secret-id", "PatientBirthDate": "19470203"})
        save(dataset, folder / f"in/{side}-{view}.dcm")
    save(make_phantom(height=768).pixels, folder / "in" / HOSTILE_NAME)
    save(b"DICM", folder / "in/broken.dcm")
    save("notes", folder / "in/<" / "script>.txt")
    run_batch(folder / "in", folder / "out")
    return folder


@pytest.fixture
def page(open_page, folder):
    return open_page(folder / "out/report.html")


def listed(page):
    return [name.rsplit("/in/")[-1] for name in page.locator(".row .name").all_text_contents()]


def test_the_worklist_leads_with_failures_then_ranks_and_filters(page):
    names, scores = listed(page), page.locator(".row .score").all_text_contents()
    assert (names[0], names[-1], len(names)) == ("broken.dcm", "</script>.txt", 7)
    assert scores[1:-1] == sorted(scores[1:-1], reverse=True)
    assert "1 file failed" in page.inner_text("#failures")
    assert "Not analysed" in page.inner_text("#details")
    page.select_option("#type", "mass")
    assert len(listed(page)) == 5
    page.select_option("#assessment", "normal")
    assert listed(page) == []
    page.click("#failures")
    assert listed(page) == ["broken.dcm"]


def test_a_file_name_is_text_and_no_identifier_is_there(page, folder):
    page.fill("#search", "onerror")
    assert listed(page) == [HOSTILE_NAME]
    assert page.inner_text("#details h2").endswith(HOSTILE_NAME)
    assert page.locator("img").count() == 0
    content = (folder / "out/report.html").read_text()
    assert not [word for word in ("Secret", "secret-id", "19470203", "1.2.3456789") if word in content]


def test_views_hang_back_to_back_with_marks_on_the_lesions(page):
    page.click(".row:has-text('L-CC.dcm')")
    assert page.locator(".view .label").all_text_contents() == ["R CC", "L CC", "R MLO", "L MLO"]
    views = page.locator(".view")
    seam = views.nth(1).bounding_box()["x"]
    for place, seed, direction in ((0, 3, -1), (1, 1, 1)):
        image, mark = (views.nth(place).locator(part).first.bounding_box() for part in ("image", ".mark"))
        assert image["x"] + (image["width"] if direction < 0 else 0) == pytest.approx(seam, abs=3)
        x, y = (value * image["height"] / 768 for value in make_phantom(seed, height=768).box.centre)
        assert mark["x"] + mark["width"] / 2 == pytest.approx(seam + direction * x, abs=8)
        assert mark["y"] + mark["height"] / 2 == pytest.approx(image["y"] + y, abs=8)
    card = page.locator(".card").first
    assert all(word in card.inner_text() for word in (" mm", "Confidence", "Malignancy", "What drove the score"))


def test_zoom_pan_greys_marks_and_keys(page):
    page.keyboard.press("ArrowDown")
    assert page.inner_text("#details h2").endswith(listed(page)[1])
    image, mark = page.locator(".current image"), page.locator(".current .mark").first
    start = image.bounding_box()
    area = page.locator(".current").bounding_box()
    x, y = area["x"] + area["width"] / 2, area["y"] + area["height"] / 2

    def drag(button):
        page.mouse.move(x, y)
        page.mouse.down(button=button)
        page.mouse.move(x + 40, y - 30)
        page.mouse.up(button=button)

    drag("left")
    assert image.bounding_box()["x"] == pytest.approx(start["x"] + 40, abs=1)
    page.keyboard.press("+")
    assert image.bounding_box()["width"] == pytest.approx(1.4 * start["width"], abs=1)
    drag("right")
    assert "brightness(1.1" in image.evaluate("node => getComputedStyle(node).filter")
    page.keyboard.press("r")
    assert image.bounding_box() == pytest.approx(start)
    assert image.evaluate("node => getComputedStyle(node).filter") == "brightness(1) contrast(1)"
    assert mark.is_visible()
    page.keyboard.press("m")
    assert not mark.is_visible()
    page.keyboard.press("k")
    assert page.inner_text("#details h2").endswith("broken.dcm")


def test_a_resumed_run_and_a_single_file_keep_the_report_whole(open_page, folder):
    before = (folder / "out/report.html").read_text()
    assert run_batch(folder / "in", folder / "out").resumed == 5
    single = run_batch(folder / "in/L-CC.dcm", folder / "out").report
    assert (folder / "out/report.html").read_text() == before
    assert listed(open_page(single)) == ["L-CC.dcm"]


def test_5000_images_put_only_those_in_view_on_the_page(open_page, pipeline, phantom, tmp_path):
    result = pipeline.run(phantom.pixels)
    with report_page(tmp_path / "report.html", "many", pipeline) as add:
        for number in range(5000):
            add(entry(replace(result, source=f"{number}.dcm", malignancy=number / 5000), None, None, None))
    page = open_page(tmp_path / "report.html")
    assert listed(page)[0] == "4999.dcm"
    assert len(listed(page)) < 40
    page.evaluate("document.getElementById('scroller').scrollTop = 1e9")
    page.get_by_text("0.dcm", exact=True).click()
    assert page.inner_text("#details h2") == "0.dcm"


def test_an_evaluation_shows_the_truth_with_misses_and_false_marks(open_page, cad, dataset, tmp_path):
    moved = shutil.copytree(dataset, tmp_path / "moved")
    lines = (moved / "lesions.csv").read_text().splitlines()
    (moved / "lesions.csv").write_text("\n".join([*lines[:-1], "images/19.png,mass,5,40,25,60,,benign"]))
    assert cad("evaluate", moved, "-o", "out").status == 0
    assert "secret-" not in (tmp_path / "out/report.html").read_text()
    page = open_page(tmp_path / "out/report.html")
    assert "hit" in page.inner_text("#details") or "false mark" in page.inner_text("#details")
    page.get_by_role("button", name="1 miss").click()
    assert [name.rsplit("/")[-1] for name in listed(page)] == ["19.png"]
    assert {"false mark", "missed"} <= set(page.locator(".card .tag").all_text_contents())
    truth = page.locator(".view .mark.true")
    assert truth.is_visible()
    page.keyboard.press("t")
    assert not truth.is_visible()
