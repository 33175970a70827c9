"""`cad review` in a browser."""

import subprocess
import sys
import threading

import pytest
from playwright.sync_api import expect
from reviewing import HEIGHT, add_results, make_results, phantom_of, result_of, save_view
from samples import read_csv

from cad import read_results
from cad.review.app import review_app
from cad.review.server import WebServer
from cad.store.edits import Edits

from .steps import centre, drag, listed, opened, press

pytestmark = pytest.mark.slow
expect.set_options(timeout=60_000)


@pytest.fixture
def folder(tmp_path):
    return make_results(tmp_path)


@pytest.fixture
def serve(pipeline):
    running = []

    def started(folder, **options):
        server = WebServer(review_app(folder, pipeline, "<b>Ames</b>", **options), "127.0.0.1", 0)
        running.append((server, threading.Thread(target=server.run)))
        running[-1][1].start()
        return server.address

    yield started
    for server, thread in running:
        server.stop()
        thread.join()


def status(page):
    """What the page says once no edit is under way."""
    expect(page.locator("#status-line")).not_to_have_text("Saving…")
    return page.inner_text("#status-line")


def edit(page, *keys):
    press(page, *keys)
    assert "saved" in status(page).lower().replace("not saved", "")


def step(page, key, to):
    press(page, key)
    expect(page.locator("#details h2")).to_have_text(to)


def labels(page):
    return page.locator(".view svg > g > text:not(.ruler text)").all_text_contents()


def stored(folder, key="e0"):
    with read_results(folder) as results:
        return Edits(folder).latest(results.exam(key).images[0].sha256).reading


def on_screen(page, point):
    image = page.locator(".current .greys image").first.bounding_box()
    return image["x"] + point[0] * image["height"] / HEIGHT, image["y"] + point[1] * image["height"] / HEIGHT


def test_every_edit_works_from_the_keyboard_and_can_be_undone(open_page, serve, folder):
    page = open_page(serve(folder))
    edit(page, "n", "y", "g", "g", "4", "4", "Shift+ArrowRight", "Alt+Shift+ArrowUp", "n", "x")
    moved, rejected = stored(folder).marks
    assert (moved.type, moved.pathology, moved.birads) == ("distortion", "malignant", "4a")
    assert (moved.box.x0 > moved.tool_box.x0, moved.box.height > moved.tool_box.height) == (True, True)
    assert (rejected.decision, rejected.signed.reader) == ("rejected", "<b>Ames</b>")
    assert "<b>Ames</b>" in page.inner_text(".card")
    press(page, "f")
    assert "1 mark is still open" in status(page)
    edit(page, "Escape", "d", "Shift+ArrowUp", "Enter", "3", "Shift+A", "f")
    assert (stored(folder).marks[-1].birads, stored(folder).read.reader) == ("3", "<b>Ames</b>")
    assert page.locator(".row .tag").all_text_contents() == ["read"]

    step(page, "j", "e1")
    edit(page, *"zzzz")
    expect(page.locator("#details h2")).to_have_text("e0")
    assert (stored(folder).marks, stored(folder).read) == ((moved, rejected), None)
    edit(page, "Shift+Z")
    page.reload()
    page.wait_for_selector(".card")
    assert labels(page) == ["distortion #1: accepted", "calcification #2: rejected", "drawn mass", "mass #1"]


def test_the_pointer_draws_moves_resizes_and_measures(open_page, serve, folder):
    page = open_page(serve(folder))
    (left, top), (right, bottom) = on_screen(page, (60, 280)), on_screen(page, (90, 310))
    side = right - left
    page.click("#draw")
    drag(page, (right, bottom), (-side, -side))
    assert (status(page), stored(folder).marks[0].box) == ("Saved", pytest.approx((60, 280, 90, 310), abs=1))
    assert "Your box" in page.inner_text(".card[aria-current=true]")
    drag(page, (left + side / 2, top + side / 2), (side, 0))
    assert (status(page), stored(folder).marks[0].box) == ("Saved", pytest.approx((90, 280, 120, 310), abs=1))
    drag(page, (left + side, top), (-side, 0))
    assert (status(page), stored(folder).marks[0].box) == ("Saved", pytest.approx((60, 280, 120, 310), abs=1))
    page.select_option(".card[aria-current=true] [aria-label=Pathology]", "benign")
    assert (status(page), stored(folder).marks[0].pathology) == ("Saved", "benign")

    press(page, "u")
    drag(page, (left, top), (3 * side, -4 * side))
    assert float(page.text_content(".ruler text").removesuffix(" mm")) == pytest.approx(150 * 230 / HEIGHT, abs=0.5)
    assert page.locator(".tile").count() == 0
    press(page, "+", "+")
    expect(page.locator(".sharpness")).to_have_text("Full resolution")
    assert centre(page.locator(".tile")) == pytest.approx(centre(page.locator(".current .greys image").first))


def test_blinded_reading_shows_nothing_of_the_tool_until_the_exam_is_read(open_page, serve, folder):
    page = open_page(serve(folder, blind=True))
    press(page, "b", "d")
    box = phantom_of(0).box
    start, end = on_screen(page, box[:2]), on_screen(page, box[2:])
    drag(page, start, (end[0] - start[0], end[1] - start[1]))
    assert (status(page), labels(page)) == ("Saved", ["drawn mass"])
    shown = " ".join(page.locator("#counts, #rows, #exam, .card h3, .card p, #files").all_inner_texts())
    assert not [word for word in ("malignan", "0.9", "0.8", "finding", "#1") if word in shown]
    edit(page, "f")
    assert labels(page) == ["mass #1: accepted", "calcification #2", "mass #1"]
    assert stored(folder).was_blind
    step(page, "j", "e1")
    assert labels(page) == []


def test_two_tabs_never_overwrite_each_other_and_new_exams_arrive(open_page, serve, folder):
    address = serve(folder)
    first, second = open_page(address), open_page(address)
    # The second tab does not hear of the first one's edit before it makes its own.
    second.route("**/api/revisions?*", lambda route: route.abort())
    edit(first, "n", "a")
    press(second, "n", "x")
    assert "Not saved: this exam was changed elsewhere by <b>Ames</b>" in status(second)
    assert labels(second)[0] == "mass #1: accepted"
    edit(second, "g")
    add_results(folder.parent, [result_of(save_view(folder.parent, 2, "CC", 7), 2, 7)])
    expect(first.locator(".row")).to_have_count(3)
    press(first, "z")
    assert "changed elsewhere" in status(first)
    assert (stored(folder).marks[0].pathology, listed(first), opened(first)) == ("benign", ["e0", "e1", "e2"], "e0")


def test_the_loop_from_a_run_through_a_killed_server_to_fine_tuned_weights(open_page, cad, tmp_path):
    pytest.importorskip("torch", reason="the train extra is not installed")
    for exam in range(2):
        save_view(tmp_path, exam, "CC", exam)
    assert cad("run", "in", "-o", "out", "--jobs", 1).status == 0
    command = [sys.executable, "-m", "cad", "review", "out", "--reader", "Ames", "--blind"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            server.stdout.readline()
            page = open_page(server.stdout.readline().strip())
            for exam in range(2):
                page.click(f".row[title$='{exam}-CC.dcm']")
                expect(page.locator("#files")).to_contain_text(f"{exam}-CC.dcm")
                start, end = on_screen(page, phantom_of(exam).box[:2]), on_screen(page, phantom_of(exam).box[2:])
                press(page, "d")
                drag(page, start, (end[0] - start[0], end[1] - start[1]))
                edit(page, "g", "f")
            # The page notices its own edit as a change on the server, and must not take it for someone else's.
            page.wait_for_timeout(3000)
            assert status(page) == "Saved"
        finally:
            server.kill()
    press(page, "g")
    assert status(page) == "Not saved: the server does not answer"
    assert "The server is gone" in page.inner_text("#lost")

    assert cad("data", "export", "out", "-o", "data").status == 0
    assert [row["pathology"] for row in read_csv(tmp_path / "data/lesions.csv")] == ["benign", "benign"]
    assert cad("data", "check", "data").status == 0
    trained = cad("train", "segment", "data", "--from", "shipped", "--epochs", 1, "-o", "mine")
    assert trained.status == 0, trained.err
    assert cad("run", "in", "-o", "out", "--weights", "mine", "--jobs", 1).status == 0
    assert cad("data", "export", "out", "-o", "again").status == 0
    assert read_csv(tmp_path / "again/lesions.csv") == read_csv(tmp_path / "data/lesions.csv")
