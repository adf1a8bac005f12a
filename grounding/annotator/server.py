"""The page's web server. It answers only this machine's own page, opened with the token that it printed."""

import contextlib
import json
import logging
import secrets
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import uvicorn
from fastapi import APIRouter, Depends, FastAPI, Header, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, NonNegativeInt

from grounding.annotator.assistant import MODEL
from grounding.annotator.documents import Document, Sentence
from grounding.annotator.exporting import LABEL_FILES, Snapshot
from grounding.annotator.importing import RenumberingError, add_photo
from grounding.annotator.project import Class, RemovedError, StaleError, StoredPhoto, UnwritableError
from grounding.annotator.workspace import Workspace
from grounding.data.sets.writing import upright_copy
from grounding.detection.prompts import prompt_for
from grounding.errors import GroundingError
from grounding.io import limits
from grounding.io.files import user_path
from grounding.io.images import thumbnail

log = logging.getLogger(__name__)

_LISTED, _THUMBNAIL_SIDE = 40, 120
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# A photo's address holds its digest, so what it gives never changes.
_FOREVER = {"Cache-Control": "private, max-age=31536000, immutable"}


class _OtherProjectError(GroundingError):
    pass


# The browser keeps a change and sends it again, unless the status is 400, 409 or 410.
_STATUSES: dict[type, int] = {StaleError: 409, RemovedError: 410, _OtherProjectError: 412, UnwritableError: 507}


class _Save(BaseModel):
    document: Document
    confirm: bool
    revision: int
    writer: str
    seen: list[str] = []


class _Class(BaseModel):
    name: str
    words: str = ""


class _Absent(BaseModel):
    classes: list[int] = []
    undo: list[tuple[int, int]] = []


class _Import(BaseModel):
    path: str
    may_renumber: bool = False


def _row(photo: StoredPhoto) -> dict[str, Any]:
    fields = {name: getattr(photo, name) for name in ("id", "digest", "name", "width", "height", "state", "revision")}
    return fields | {"edited": photo.edited, "checked": photo.confirmed and photo.confirmed.classes}


def _is_negated(one: Class) -> bool:
    return not prompt_for(one.words or one.name).wanted


def _project_routes(workspace: Workspace) -> APIRouter:
    routes, project = APIRouter(), workspace.project

    @routes.get("/project")
    def summary(state: Literal["left", "done"] = "left", page: NonNegativeInt = 0) -> Any:
        return {
            "id": project.fact("id"),
            "folder": str(project.folder.resolve()),
            "classes": [one._asdict() | {"negated": _is_negated(one)} for one in project.classes()],
            "unchecked": project.fact("unchecked", []),
            "counts": project.counts(),
            "confirmed": bool(
                project.rows("SELECT 1 FROM photos WHERE confirmed NOT NULL AND state != 'removed' LIMIT 1")
            ),
            "photos": list(map(_row, project.listed(state, _LISTED, page * _LISTED))),
            "next": [photo.id for photo in project.listed("left", 3)],
            "pageSize": _LISTED,
            "uploadLimit": limits.UPLOAD_BYTES,
            "current": project.fact("current"),
            "history": workspace.assistant.history(),
            "generation": workspace.assistant.learnt.generation,
            "behind": workspace.assistant.is_behind,
            "hasModel": (project.folder / MODEL).is_file(),
            "exported": project.fact("exported", 0) == project.version,
            "doing": dict(workspace.doing),
            "problems": list(dict(workspace.problems).values()),
        }

    @routes.post("/classes")
    def add_class(given: _Class) -> Any:
        return {"id": project.add_class(given.name, given.words)}

    @routes.put("/classes/{number}")
    def rename_class(number: int, given: _Class) -> None:
        project.rename_class(number, given.name, given.words)

    @routes.delete("/classes/{number}")
    def remove_class(number: int) -> None:
        project.remove_class(number)

    @routes.post("/classes/{number}/restore")
    def restore_class(number: int) -> None:
        project.remove_class(number, removed=False)

    @routes.post("/absent")
    def declare_absent(given: _Absent) -> Any:
        project.undo_absent(given.undo)
        return {"undo": project.declare_absent(given.classes)}

    @routes.post("/import")
    def bring_in(given: _Import) -> Any:
        if not (typed := given.path.strip().strip("\"'")) or "\0" in typed:
            raise GroundingError("Type the path of a folder of photos, or of a COCO, YOLO or VOC set.")
        try:
            return {"said": workspace.bring_in(user_path(typed), True, given.may_renumber)}
        except RenumberingError as error:
            return {"renumbered": error.changes}

    @routes.post("/export/{kind}")
    def write_folder(kind: Literal["yolo", "coco", "voc", "pictures"]) -> Any:
        snapshot = Snapshot(project)
        return {"written": str(snapshot.write_folder(kind).resolve()), "leftOut": snapshot.left_out(kind)}

    @routes.get("/left-out")
    def left_out() -> Any:
        return Snapshot(project).left_out("coco")

    @routes.get("/files/{name}")
    def download(name: str) -> Response:
        if name in LABEL_FILES:
            workspace.export()
        if name not in (*LABEL_FILES, MODEL) or not (project.folder / name).is_file():
            raise GroundingError("There is no such file yet. Confirm a photo first.")
        return FileResponse(project.folder / name, filename=name)

    return routes


def _photo_routes(workspace: Workspace) -> APIRouter:
    routes, project, assistant = APIRouter(prefix="/photos"), workspace.project, workspace.assistant

    def suggested_by(source: Callable[..., Any], photo: StoredPhoto, classes: list[Class]) -> Any:
        # Read first, so that boxes never pass for those of a newer model than gave them.
        fields = {"generation": assistant.learnt.generation, "classes": [one.id for one in classes]}
        boxes = source(photo, classes)
        return None if boxes is None else {"boxes": boxes, **fields}

    @routes.post("")
    async def upload(name: str, request: Request) -> Any:
        return {"id": await run_in_threadpool(add_photo, project, name, await request.body())}

    @routes.post("/{number}/open")
    def open_photo(number: int) -> Any:
        photo, classes = project.photo(number), project.classes()
        # A full disk must not keep anyone from looking.
        with contextlib.suppress(UnwritableError):
            project.note("current", number)
        suggested = suggested_by(assistant.suggestions, photo, classes)
        return _row(photo) | {
            "document": photo.draft or photo.confirmed,
            "confirmed": photo.confirmed,
            "kept": photo.kept,
            "suggested": suggested,
        }

    @routes.post("/{number}/suggest")
    def suggest(number: int) -> Any:
        return suggested_by(assistant.suggest, project.photo(number), project.classes())

    @routes.get("/{number}/beside")
    def done_beside(number: int, after: bool) -> Any:
        found = project.done_beside(number, after)
        return found and {"id": found[0], "page": found[1] // _LISTED}

    @routes.put("/{number}")
    def save(number: int, given: _Save) -> Any:
        return {
            "revision": project.save(number, given.document, given.confirm, given.revision, given.writer, given.seen)
        }

    @routes.delete("/{number}")
    def remove(number: int) -> None:
        project.remove_photo(number)

    @routes.post("/{number}/restore")
    def restore(number: int) -> None:
        project.remove_photo(number, removed=False)

    @routes.post("/{number}/ground")
    def ground(number: int, sentence: Sentence) -> Any:
        answered, warnings = assistant.ground(project.photo(number), sentence)
        return {"sentence": answered, "warnings": warnings}

    @routes.post("/{number}/explain")
    def explain(number: int, sentence: Sentence) -> Any:
        return assistant.explain(project.photo(number), sentence)

    @routes.get("/{number}/{digest}/full")
    def picture(number: int, digest: str) -> Response:
        suffix, content = upright_copy(project.path(project.photo(number)))
        return Response(content, headers=_FOREVER, media_type="image/png" if suffix == ".png" else "image/jpeg")

    @routes.get("/{number}/{digest}/small")
    def small_picture(number: int, digest: str) -> Response:
        content = thumbnail(project.path(project.photo(number)), _THUMBNAIL_SIDE)
        return Response(content, headers=_FOREVER, media_type="image/jpeg")

    return routes


def _refusal(status: int, message: str) -> Response:
    return Response(json.dumps({"error": message}), status, media_type="application/json")


async def _guard(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
    headers, is_read = request.headers, request.method in ("GET", "HEAD")
    # Another site's name may stand for this machine, and any site's page may send a request here.
    is_local = request.url.hostname in ("127.0.0.1", "localhost")
    is_own = headers.get("origin", own := f"http://{headers.get('host')}") == own
    is_link = is_read and request.url.path == "/"
    if not (is_local and is_own and (is_link or headers.get("sec-fetch-site", "none") in ("same-origin", "none"))):
        return _refusal(403, "This server answers only its own page, at 127.0.0.1.")
    # Browsers share cookies among the ports of a host, so each port has its own.
    cookie, token = f"grounding-{request.url.port}", request.app.state.token
    given = (
        request.query_params.get("token"),
        request.cookies.get(cookie),
        headers.get("authorization", "").removeprefix("token "),
    )
    if not any(secrets.compare_digest((one or "").encode(), token.encode()) for one in given):
        return _refusal(403, "Open the address that the server printed when it last started, with its token.")
    if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > limits.UPLOAD_BYTES:
        return _refusal(413, f"An upload must state its size, which may be up to {limits.UPLOAD_BYTES // 10**6} MB.")
    response = await respond(request)
    if is_link:
        response.set_cookie(cookie, token, httponly=True, samesite="strict")
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-cache")
    return response


def _as_refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return _refusal(400, f"The request is not valid: {error.errors()[0]['msg']}.")
    return _refusal(_STATUSES.get(type(error), 400), str(error))


def application(workspace: Workspace, token: str) -> FastAPI:
    errors = dict.fromkeys((GroundingError, OSError, RequestValidationError), _as_refusal)
    app = FastAPI(openapi_url=None, exception_handlers=errors)  # type: ignore[arg-type]
    app.state.token = token
    app.middleware("http")(_guard)

    def same_project(x_project: Annotated[str, Header()] = "") -> None:
        if x_project not in ("", workspace.project.fact("id")):
            raise _OtherProjectError("The server now has another project open. Reload the page to see it.")

    for routes in (_project_routes(workspace), _photo_routes(workspace)):
        app.include_router(routes, prefix="/api", dependencies=[Depends(same_project)])
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


def listening(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError:
        raise GroundingError(f"Port {port} is in use. Choose another with --port.") from None


def serve(workspace: Workspace, listener: socket.socket) -> None:
    folder, port, token = workspace.project.folder, listener.getsockname()[1], secrets.token_hex(24)
    server = uvicorn.Server(uvicorn.Config(application(workspace, token), log_level="warning", lifespan="off"))
    with workspace.working():
        log.info("Open http://127.0.0.1:%d/?token=%s in a browser.", port, token)
        log.info("Your work is kept in %s. Stop with Ctrl-C.", folder)
        server.run([listener])
