"""The HTTP port: the review page, and the addresses that programs use."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import ClientDisconnect

import cad
from cad.findings import Result, Status
from cad.service.inbox import Inbox, Upload
from cad.service.metrics import Metrics
from cad.service.stow import large_chunks, read_parts, store_instances
from cad.store.identity import id_hash
from cad.store.results import read_results

HEALTH = "/health"
# On loopback they need no token unless one is set. The page, which can change what is stored, always does.
PROGRAM_PATHS = (HEALTH, "/metrics", "/openapi.json", "/exams", "/analyse", "/dicom-web")


def service_app(
    folder: Path,
    inbox: Inbox,
    metrics: Metrics,
    health: Callable[[], dict[str, Any]],
    examine: Callable[[Path], Result],
    page: FastAPI,
) -> FastAPI:
    """Serve it only behind a `TokenGuard`.

    Args:
        folder: The results.
        inbox: Takes what is received.
        metrics: For `/metrics`.
        health: Gives the answer of `/health`.
        examine: Analyses a file, and stores nothing.
        page: Answers every other address.
    """
    app = FastAPI(title="cad serve", version=cad.__version__, docs_url=None, redoc_url=None)

    @app.get(HEALTH)
    def get_health() -> Response:
        """`ok`, `degraded` while the destination takes nothing, or with status 503, `failing`."""
        state = health()
        return JSONResponse(state, 503 if state["status"] == "failing" else 200)

    @app.get("/metrics", response_class=Response)
    def get_metrics() -> Response:
        """Counts, queue lengths, latency and the scores' distribution, for Prometheus."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/exams/{exam:path}")
    def get_exam(exam: str) -> Response:
        """An exam's result, by its name in exams.csv or by its StudyInstanceUID."""
        with read_results(folder) as results:
            if found := results.exam(exam) or results.exam(id_hash(exam) or ""):
                return _json(found.to_dict())
        raise HTTPException(404, "there is no result for such an exam")

    @app.post("/analyse", openapi_extra=_takes("application/octet-stream"))
    async def analyse(request: Request) -> Response:
        """The result of one image file, sent as the body or as a form's only field. Nothing is stored or sent on."""
        uploads: list[Upload] = []
        try:
            await _read_one_file(request, inbox, uploads)
            await run_in_threadpool(uploads[0].complete)
            if refusal := uploads[0].refusal:
                raise HTTPException(refusal.http_status, refusal.text)
            result = await run_in_threadpool(examine, uploads[0].path)
        finally:
            for upload in uploads:
                upload.discard()
        return _json(result.to_dict() | {"source": "upload"}, 200 if result.status == Status.ANALYSED else 422)

    stow = _takes('multipart/related; type="application/dicom"')

    @app.post("/dicom-web/studies", openapi_extra=stow)
    async def store(request: Request) -> Response:
        """STOW-RS."""
        return await store_instances(request, inbox, None)

    @app.post("/dicom-web/studies/{study}", openapi_extra=stow)
    async def store_in_study(request: Request, study: str) -> Response:
        """STOW-RS, for the objects of one study."""
        return await store_instances(request, inbox, study)

    app.mount("/", page)
    return app


async def _read_one_file(request: Request, inbox: Inbox, uploads: list[Upload]) -> None:
    """Adds it to `uploads` as soon as it begins, so that the caller can discard it whatever happens."""

    def begin() -> Upload:
        if uploads:
            raise HTTPException(400, "expected one file")
        uploads.append(inbox.begin())
        return uploads[0]

    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        return await read_parts(request, begin, lambda _: None)
    upload = await run_in_threadpool(begin)
    try:
        async for chunk in large_chunks(request):
            await run_in_threadpool(upload.write, chunk)
            if upload.refusal:
                return
    except ClientDisconnect:
        raise HTTPException(400, "the body is cut short") from None


def _takes(media_type: str) -> dict[str, Any]:
    content = {media_type: {"schema": {"type": "string", "format": "binary"}}}
    return {"requestBody": {"required": True, "content": content}}


def _json(fields: dict[str, Any], status: int = 200) -> Response:
    return Response(json.dumps(fields), status, media_type="application/json")
