"""Adds to the generated OpenAPI document what viewers and client generators need."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.constants import REF_PREFIX

from wlac.server.auth.access_control import PROBE_PATHS, PUBLIC_PATHS
from wlac.server.errors import list_error_codes
from wlac.server.http.receive_time import MAX_CLIENT_QUEUE_SECONDS

BINARY_MEDIA_TYPE = "application/octet-stream"

_SOURCE, _TARGET = "Close the door.", "Schließen Sie die Tür."
_TERM = {"source": "door", "target": "Tür"}
_TRANSLATE_BODY: dict[str, object] = {"q": _SOURCE, "source": "en", "target": "de"}
_EXAMPLE_BODIES: dict[str, dict[str, object]] = {
    "post /complete": {"source": _SOURCE, "left": "Schließen Sie die T"},
    "post /continue": {"source": _SOURCE, "left": "Schließen Sie "},
    "post /align": {"source": _SOURCE, "target": _TARGET},
    "post /prepare": {"sources": [_SOURCE]},
    "post /matches": {"source": _SOURCE, "project": "acme"},
    "post /concordance": {"query": "door", "project": "acme"},
    "post /check": {"source": "Close <b>%d</b> doors.", "target": "Schließen Sie <b>Türen."},
    "post /translate": _TRANSLATE_BODY,
    "post /projects/{name}/translate": _TRANSLATE_BODY,
    "put /projects/{name}": {"formality": "formal"},
    "put /projects/{name}/segments/{id}": {"source": _SOURCE, "target": _TARGET},
    "patch /projects/{name}/glossary": {"add": [_TERM]},
    "delete /projects/{name}/glossary": {"terms": [_TERM]},
}
"""A viewer would otherwise fill each optional field with a value such as `string`."""
_TAG_BY_PATH_PREFIX = {
    **dict.fromkeys(("complete", "continue", "align", "prepare"), "Typing"),
    **dict.fromkeys(("matches", "concordance", "check"), "Segments"),
    **dict.fromkeys(("documents", "sentences"), "Documents"),
    **dict.fromkeys(("translate", "languages"), "LibreTranslate"),
    "projects": "Projects",
}
_CLIENT_HEADER = {
    "name": "X-Wlac-Client",
    "in": "header",
    "schema": {"type": "string"},
    "description": "A random id of the editor window, which routes its requests to one cache.",
}
_QUEUE_TIME_HEADER = {
    "name": "X-Wlac-Queued-Ms",
    "in": "header",
    "schema": {"type": "number", "minimum": 0, "maximum": 1000 * MAX_CLIENT_QUEUE_SECONDS},
    "description": "How long the client held this request before sending it. Used only in metrics.",
}
_RETRY_HEADERS = {
    "Retry-After": {"schema": {"type": "integer"}, "description": "Seconds to wait before a retry."}
}


def describe_file_response(*media_types: str) -> dict[int | str, dict[str, Any]]:
    """Return the OpenAPI `responses` entry for a file that has one of `media_types`."""
    schema = {"type": "string", "format": "binary"}
    return {200: {"content": {media_type: {"schema": schema} for media_type in media_types}}}


def extend_document(app: FastAPI) -> None:
    generate_document = app.openapi

    def get_document() -> dict[str, Any]:
        return app.openapi_schema or _annotate_document(generate_document())

    app.openapi = get_document  # type: ignore[method-assign]


def _annotate_document(document: dict[str, Any]) -> dict[str, Any]:
    scheme = {"type": "http", "scheme": "bearer", "description": "If the server has API keys."}
    document["components"]["securitySchemes"] = {"apiKey": scheme}
    schemas = document["components"]["schemas"]
    schemas["ErrorCode"] = {"title": "ErrorCode", "type": "string", "enum": list_error_codes()}
    schemas["Fault"]["properties"]["code"] = {"$ref": f"{REF_PREFIX}ErrorCode"}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            operation["tags"] = [_TAG_BY_PATH_PREFIX.get(path.split("/")[1], "Operations")]
            first_sentence = operation["description"].split(". ")[0]
            operation["summary"] = first_sentence.removesuffix(".").replace("`", "")
            if path not in PROBE_PATHS | PUBLIC_PATHS and not path.endswith("/languages"):
                operation["security"] = [{"apiKey": []}, {}]
                operation.setdefault("parameters", []).append(_CLIENT_HEADER)
            if path == "/complete":
                operation["parameters"].append(_QUEUE_TIME_HEADER)
            for status in operation["responses"].keys() & {"429", "503"}:
                operation["responses"][status]["headers"] = _RETRY_HEADERS
            _move_body_schemas(operation, schemas)
            if example := _EXAMPLE_BODIES.get(f"{method} {path}"):
                operation["requestBody"]["content"]["application/json"]["example"] = example
    return document


def _move_body_schemas(operation: dict[str, Any], schemas: dict[str, Any]) -> None:
    """Move the request's schemas to the components, which generators name classes after.

    A form stays inline, since its `file` is no part of the class that its title names.
    """
    for media_type, content in operation.get("requestBody", {}).get("content", {}).items():
        schema = content["schema"]
        definitions = schema.pop("$defs", {})
        if media_type == "application/json":
            definitions[schema["title"]] = schema
            content["schema"] = {"$ref": REF_PREFIX + schema["title"]}
        else:
            del schema["title"]
        for name, definition in definitions.items():
            if schemas.setdefault(name, definition) != definition:
                raise ValueError(f"two different schemas are named {name}")
