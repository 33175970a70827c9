import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings
from samples import write_dataset

from cad import Pipeline
from cad.cli.main import main
from cad.images.phantom import make_phantom

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@dataclass
class Call:
    status: int
    out: str
    err: str

    @property
    def results(self):
        return [json.loads(line) for line in self.out.splitlines()]

    def assert_one_line_error(self, status, *words):
        assert self.status == status, self.err
        assert len(self.err.strip().splitlines()) == 1, self.err
        for word in words:
            assert word in self.err


@pytest.fixture
def cad(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "160")

    def call(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return Call(stopped.value.code, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def phantom():
    return make_phantom()


@pytest.fixture(scope="session")
def pipeline():
    return Pipeline()


@pytest.fixture
def scan(phantom, tmp_path):
    path = tmp_path / "scan.dcm"
    phantom.to_dicom().save_as(path, enforce_file_format=True)
    return path


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("data") / "phantoms")


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("CAD_DATA", "unset")).resolve()
    if not (folder / "dicom").is_dir():
        pytest.skip("CAD_DATA does not point to the research data")
    return folder
