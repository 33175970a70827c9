"""Shared by the importers' tests."""

from samples import read_csv

from cad.datasets.cases import load_cases
from cad.images.phantom import make_phantom

PHANTOM = make_phantom(height=400)
SIZE = (300, 400)
TRIANGLE = [(30, 40), (90, 40), (60, 120)]


def imported(cad, tmp_path, layout, *options):
    call = cad("data", "import", layout, "download", "-o", "set", *options)
    assert call.status == 0, call.err
    log = [f"{row['case']} {row['action']} {row['what']}" for row in read_csv(tmp_path / "set/import-log.csv")]
    return load_cases([tmp_path / "set"]), "\n".join(log)
