"""Routes for the web pages and their static files. The pages load no third-party resources."""

from importlib.resources import read_binary
from pathlib import Path

from fastapi import FastAPI, Response
from starlette.exceptions import HTTPException

from wlac.server.auth.access_control import STATIC_PATH_PREFIX

STATIC_DIRECTORY = Path(__file__).parent.parent / "static"

_SWAGGER_FILE_NAMES = ("swagger-ui-bundle.js", "swagger-ui.css")
_MEDIA_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def add_routes(app: FastAPI) -> None:
    contents_by_name = {
        path.relative_to(STATIC_DIRECTORY).as_posix(): path.read_bytes()
        for path in STATIC_DIRECTORY.rglob("*")
        if path.suffix in _MEDIA_TYPES
    }
    for name in _SWAGGER_FILE_NAMES:
        contents_by_name[f"swagger/{name}"] = read_binary("fastapi_swagger.resources", name)

    @app.get(STATIC_PATH_PREFIX + "{name:path}", include_in_schema=False)
    async def get_static_file(name: str) -> Response:
        if name not in contents_by_name:
            raise HTTPException(404)
        return Response(contents_by_name[name], 200, _HEADERS, _MEDIA_TYPES[Path(name).suffix])

    @app.get("/", include_in_schema=False)
    async def get_editor_page() -> Response:
        return await get_static_file("editor.html")

    @app.get("/wlac.js", include_in_schema=False)
    async def get_widget_module() -> Response:
        return await get_static_file("wlac.js")

    @app.get("/docs", include_in_schema=False)
    async def get_docs_page() -> Response:
        return await get_static_file("docs.html")

    @app.get("/latency", include_in_schema=False)
    async def get_latency_page() -> Response:
        return await get_static_file("latency.html")
