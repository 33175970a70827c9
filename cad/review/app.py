"""The web application behind `cad review`. Serve it only behind a `TokenGuard`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse, Response

from cad.errors import CadError, ImageError, UsageError
from cad.outputs.report.entries import inert_json
from cad.outputs.report.page import page_parts
from cad.outputs.report.pictures import PICTURE_FOLDER
from cad.pipeline import Pipeline
from cad.review.answers import read_exams, reviewed_exam, worklist_rows
from cad.review.editing import BIRADS, LONGEST_NAME, Edit, apply_edit
from cad.review.sources import TILE_SIDE, Sources
from cad.store.edits import Conflict, Edits
from cad.store.records import ExamRecord, StoredFile
from cad.store.results import read_results

_STATIC = Path(__file__).parent / "static"
_STATUSES: Mapping[type[CadError], int] = {Conflict: 409, UsageError: 400, ImageError: 404}

TilePlace = Annotated[int, Query(ge=0)]


def review_app(folder: Path, pipeline: Pipeline, reader: str = "", blind: bool = False) -> FastAPI:
    """The page and all that it asks for. Its addresses are relative, so it can be mounted anywhere.

    Args:
        folder: The results. A run may be writing to them: the page follows.
        pipeline: Outlines and scores the boxes that readers draw.
        reader: The name that the page starts with.
        blind: Whether the page must hide the tool's results of an exam until it is read.
    """
    app = FastAPI(openapi_url=None)
    app.add_exception_handler(CadError, _explain)
    app.add_exception_handler(RequestValidationError, _explain)
    edits, sources = Edits(folder), Sources(pipeline)

    def record_of(exam: str) -> ExamRecord:
        with read_results(folder) as results:
            if record := results.record(exam):
                return record
        raise HTTPException(404, "there is no such exam")

    def file_of(exam: str, image: str) -> StoredFile:
        for file in record_of(exam).files:
            if file.result.sha256 == image and file.result.image:
                return file
        raise HTTPException(404, "this exam has no such image")

    @app.get("/")
    def page() -> HTMLResponse:
        with read_results(folder) as results:
            about = results.about | {"title": "cad review", "reader": reader, "blind": blind}
        about |= {"birads": BIRADS, "longest_name": LONGEST_NAME, "tile_side": TILE_SIDE}
        return HTMLResponse("".join(page_parts(_STATIC / "served.js", about, [_STATIC / "review.css"])))

    @app.get("/api/revisions")
    def revisions() -> Response:
        with read_results(folder) as results:
            return _json({"results": results.revision, "edits": edits.newest_number()})

    @app.get("/api/rows")
    def rows() -> Response:
        with read_results(folder) as results:
            return Response(f"[{','.join(worklist_rows(results))}]", media_type="application/json")

    @app.get("/api/read")
    def read() -> Response:
        with read_results(folder) as results:
            return _json(read_exams(results, edits))

    @app.get("/api/exam")
    def exam(key: str) -> Response:
        return _json(reviewed_exam(record_of(key), folder, edits, sources))

    @app.post("/api/edits")
    def save(edit: Edit) -> Response:
        record = record_of(edit.exam)
        apply_edit(edit, record, edits, sources.measured)
        return _json(reviewed_exam(record, folder, edits, sources))

    @app.get("/api/prepare")
    def prepare(exam: str, image: str) -> None:
        sources.prepared(file_of(exam, image))

    @app.get("/api/tile")
    def tile(exam: str, image: str, column: TilePlace, row: TilePlace) -> Response:
        return Response(sources.tile(file_of(exam, image), column, row), media_type="image/png")

    @app.get("/api/picture")
    def drawn_picture(exam: str, image: str, path: str) -> Response:
        _, files = sources.pictures(file_of(exam, image))
        if path not in files:
            raise HTTPException(404, "there is no such picture")
        return Response(files[path], media_type="image/jpeg")

    @app.get(f"/{PICTURE_FOLDER}/{{name:path}}")
    def stored_picture(name: str) -> FileResponse:
        if not _is_picture_in(folder, name):
            raise HTTPException(404, "there is no such picture")
        return FileResponse(folder / PICTURE_FOLDER / name)

    return app


def _is_picture_in(folder: Path, name: str) -> bool:
    """Neither `..` nor a link may lead out of the pictures' folder."""
    try:
        path = (folder / PICTURE_FOLDER / name).resolve(strict=True)
    except (OSError, ValueError, RuntimeError):
        return False
    return path.is_relative_to(folder.resolve() / PICTURE_FOLDER) and path.suffix in (".jpg", ".png") and path.is_file()


def _json(content: Any, status: int = 200) -> Response:
    """FastAPI's own encoder is slow, and fails on a file name that is not valid text."""
    return Response(inert_json(content), status, media_type="application/json")


def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        return _json({"detail": f"{problem['loc'][-1]}: {problem['msg']}"}, 422)
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 503)
    return _json({"detail": str(error)}, status)
