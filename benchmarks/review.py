"""How long a reader waits in `cad review`, measured in Chromium from the key or the release of the mouse.

A few full-size phantom exams are analysed and read. The rest of the list are copies of their results, without findings.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median

from archive import VIEWS, copies, write_exams
from playwright.sync_api import Page, sync_playwright

import cad
from cad.store.writer import Writer

REAL_EXAMS = 4
FULL_HEIGHT = 4096
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
# Notes when the reader last acted, and counts the views' pictures that have loaded since.
WATCH = """
window.acted = window.loaded = 0;
for (const kind of ["keydown", "pointerup"]) {
  addEventListener(kind, () => { acted = performance.now(); loaded = 0; }, true);
}
addEventListener("DOMContentLoaded", () => window.views?.addEventListener("load", ({ target }) => {
  loaded += target.matches(".greys image");
}, true));
"""


def seconds_until(page: Page, condition: str) -> float:
    """From the last act, or else from the start of the page's loading, to the first frame in which it holds."""
    waited = page.wait_for_function(f"() => ({condition}) && performance.now() - acted", timeout=120_000)
    return float(waited.json_value()) / 1000


def fill(work: Path, exams: int, height: int) -> None:
    inputs = write_exams(work / "in", range(REAL_EXAMS), height)
    cad.run_batch(inputs, work / "out", formats=["html"])
    with cad.read_results(work / "out") as results:
        exam = [replace(result, findings=(), candidates=()) for result in next(iter(results)).images]
    with Writer(work / "out") as writer:
        writer.add_results(copies(exam, len(VIEWS) * (exams - REAL_EXAMS)))
    # This run finds nothing new, and renders the copies' rows.
    cad.run_batch(inputs, work / "out", formats=["csv"])


def measure(page: Page, address: str) -> dict[str, list[float]]:
    page.add_init_script(WATCH)
    times: dict[str, list[float]] = {"The list opens": [], "The next exam shows": [], "A drawn box is outlined": []}
    for _ in range(3):
        page.goto("about:blank")
        page.goto(address)
        times["The list opens"].append(seconds_until(page, "document.querySelector('.row')"))
    page.fill("#search", "-L-CC.dcm")
    page.click(".row >> nth=0")
    for _ in range(REAL_EXAMS - 1):
        page.keyboard.press("j")
        times["The next exam shows"].append(seconds_until(page, f"loaded >= {len(VIEWS)}"))
        view = page.locator(".view.current").bounding_box()
        assert view is not None
        x, y = view["x"] + view["width"] / 2, view["y"] + view["height"] / 2
        page.keyboard.press("d")
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x + 30, y + 30)
        # About as long as a hand takes over a box.
        page.wait_for_timeout(1000)
        page.mouse.up()
        is_outlined = "document.querySelector('.view .mark.own')?.points.length > 4"
        times["A drawn box is outlined"].append(seconds_until(page, is_outlined))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--exams", type=int, default=50_000, help="in the list, each of four views")
    parser.add_argument("--height", type=int, default=FULL_HEIGHT, help="of the images that are read, in pixels")
    size = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, sync_playwright() as playwright:
        fill(Path(temporary), size.exams, size.height)
        command = [sys.executable, "-m", "cad", "review", f"{temporary}/out", "--reader", "benchmark"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout is not None
                address = next(line.strip() for line in server.stdout if line.startswith("http"))
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
                times = measure(browser.new_page(viewport={"width": 1920, "height": 1080}), address)
            finally:
                server.terminate()
    print(f"| With {size.exams:,} exams | Median seconds | Slowest |\n|---|---|---|")
    for what, seconds in times.items():
        print(f"| {what} | {median(seconds):.2f} | {max(seconds):.2f} |")


if __name__ == "__main__":
    main()
