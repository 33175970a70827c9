"""Receives by DICOMweb's STOW-RS."""

from collections.abc import AsyncIterator, Callable
from typing import Any

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from python_multipart.exceptions import MultipartParseError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import ClientDisconnect

from cad.service.inbox import Inbox, Receipt, Upload

_REFERENCED, _FAILED = "00081199", "00081198"
_CHUNK_BYTES = 2**20


async def store_instances(request: Request, inbox: Inbox, study: str | None) -> JSONResponse:
    """Stores each part of the request. `study` is the StudyInstanceUID in its address, if it has one."""
    kind, parameters = parse_options_header(request.headers.get("content-type"))
    parts = parameters.get(b"type", b"application/dicom")
    if (kind.lower(), parts.lower()) != (b"multipart/related", b"application/dicom"):
        raise HTTPException(415, 'expected multipart/related; type="application/dicom"')
    receipts: list[Receipt] = []
    await read_parts(request, inbox.begin, lambda upload: receipts.append(inbox.accept(upload, study)))

    answer: dict[str, Any] = {}
    for receipt in receipts:
        item = {"00081150": _element("UI", receipt.sop_class), "00081155": _element("UI", receipt.sop_instance)}
        if receipt.refusal:
            item["00081197"] = _element("US", receipt.refusal.dicom_status)
        answer.setdefault(_FAILED if receipt.refusal else _REFERENCED, {"vr": "SQ", "Value": []})["Value"].append(item)
    refusals = [receipt.refusal for receipt in receipts if receipt.refusal]
    status = 200 if not refusals else 202 if len(refusals) < len(receipts) else refusals[0].http_status
    return JSONResponse(answer, status, media_type="application/dicom+json")


async def read_parts(request: Request, begin: Callable[[], Upload], take: Callable[[Upload], None]) -> None:
    """Streams each part of a multipart body into an upload from `begin`, and hands the whole ones to `take`."""
    _, parameters = parse_options_header(request.headers.get("content-type"))
    if not parameters.get(b"boundary"):
        raise HTTPException(400, "the Content-Type names no boundary")
    unfinished: list[Upload] = []
    parts, has_ended = 0, False

    def end_part() -> None:
        nonlocal parts
        parts += 1
        take(unfinished.pop())

    def end_body() -> None:
        nonlocal has_ended
        has_ended = True

    callbacks: Any = {
        "on_headers_finished": lambda: unfinished.append(begin()),
        "on_part_data": lambda content, start, end: unfinished[0].write(memoryview(content)[start:end]),
        "on_part_end": end_part,
        "on_end": end_body,
    }
    try:
        parser = MultipartParser(parameters[b"boundary"], callbacks)
        async for chunk in large_chunks(request):
            await run_in_threadpool(parser.write, chunk)
    except (MultipartParseError, ValueError, ClientDisconnect):
        raise HTTPException(400, "the multipart body is malformed") from None
    finally:
        for upload in unfinished:
            upload.discard()
    if not (parts and has_ended):
        raise HTTPException(400, "the multipart body is empty or cut short")


async def large_chunks(request: Request) -> AsyncIterator[bytes]:
    """The body, in parts that are worth handing to a thread."""
    gathered = bytearray()
    async for chunk in request.stream():
        gathered += chunk
        if len(gathered) >= _CHUNK_BYTES:
            yield bytes(gathered)
            gathered.clear()
    yield bytes(gathered)


def _element(kind: str, value: str | int) -> dict[str, Any]:
    return {"vr": kind, "Value": [value]} if value else {"vr": kind}
