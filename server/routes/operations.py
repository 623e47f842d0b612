"""Operational routes: health probes and metrics."""

import asyncio

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse

from wlac.server.schemas import Failure, Status
from wlac.server.service import Service


def add_routes(app: FastAPI, service: Service) -> None:
    @app.get("/healthz")
    async def check_liveness() -> Status:
        """Liveness probe: returns 200 while the process runs, even while the models load."""
        return Status(status="ok")

    @app.get("/readyz", responses={503: {"model": Failure}})
    async def check_readiness() -> Status:
        """Readiness probe: returns 200 once the models are warmed up, and 503 during shutdown."""
        service.check_ready()
        return Status(status="ready")

    @app.get("/latency.json", include_in_schema=False)
    async def get_latency_report() -> Response:
        snapshot = await service.metrics.collect_snapshot()
        report = snapshot.latency.build_report().model_dump()
        models = [f"{model.name} on {model.device}" for model in service.model_registry.models]
        return JSONResponse(report | {"models": models})

    @app.get("/metrics", response_class=PlainTextResponse)
    async def get_metrics(request: Request) -> Response:
        """Return metrics in the Prometheus text format or, if `Accept` lists it, OpenMetrics."""
        snapshot = await service.metrics.collect_snapshot()
        accept_header = request.headers.get("accept", "")
        content, media_type = await asyncio.to_thread(snapshot.render, accept_header)
        return Response(content, media_type=media_type)
