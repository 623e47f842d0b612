"""Routes that list, reload, promote and roll back the models."""

from collections.abc import Callable
from pathlib import Path

from fastapi import FastAPI, Request

from wlac.completion.request import InvalidRequest, Strict
from wlac.errors import WlacError
from wlac.runtime.bundle_versions import promote_candidate, roll_back_version
from wlac.server.errors import InvalidBundle, Overloaded
from wlac.server.http.body_reader import BodyReader, describe_error_responses, describe_request_body
from wlac.server.schemas import ModelInfo, Models, ShortString
from wlac.server.service import Service


class VersionChange(Strict):
    model: ShortString
    """The `name` of the version, not its alias, so that a repeated request changes nothing."""


def add_routes(app: FastAPI, service: Service, body_reader: BodyReader) -> None:
    @app.get("/models", responses=describe_error_responses())
    async def list_models(request: Request) -> Models:
        """List the loaded models. A key that is restricted to projects gets the default ones."""
        return Models(
            models=[
                ModelInfo(
                    name=model.name,
                    alias=bundle.alias,
                    default=bundle.source.is_default,
                    role=bundle.get_role(model),
                    percent=bundle.get_client_percent(model),
                    source_lang=bundle.pair.source,
                    target_lang=bundle.pair.target,
                    family=model.manifest.model.family,
                    backbone=model.manifest.backbone,
                    device=model.device,
                    precision=model.precision,
                )
                for bundle in service.model_registry.list_bundles(request["wlac.caller"])
                for model in bundle.models
            ]
        )

    async def change_versions(request: Request, change: Callable[[Path, str], None]) -> Models:
        request["wlac.caller"].check_operator()
        fields = VersionChange.from_fields(await body_reader.read_fields(request, allow_empty=True))
        await service.model_registry.change_versions(fields.model, change)
        try:
            await service.reload_models()
        except (InvalidBundle, Overloaded) as error:
            raise type(error)(f"the change is stored, but not served yet: {error}") from error
        return await list_models(request)

    @app.post("/models/reload", responses=describe_error_responses())
    async def reload_models(request: Request) -> Models:
        """Reload the API keys and the bundles that were named at startup. Takes no body."""
        request["wlac.caller"].check_operator()
        if await body_reader.read_json(request, allow_empty=True):
            raise InvalidRequest(
                "body: a reload takes none, and rereads the bundles that were named at startup"
            )
        try:
            await service.reload()
        except WlacError as error:
            raise InvalidRequest(f"the previous API keys remain active: {error}") from error
        return await list_models(request)

    @app.post("/models/promote", **describe_request_body(VersionChange))
    async def promote_model(request: Request) -> Models:
        """Make the candidate `model` its bundle's current version, and reload."""
        return await change_versions(request, promote_candidate)

    @app.post("/models/rollback", **describe_request_body(VersionChange))
    async def roll_back_model(request: Request) -> Models:
        """Withdraw the candidate or current version `model` from its bundle, and reload."""
        return await change_versions(request, roll_back_version)
