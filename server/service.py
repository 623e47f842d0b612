"""The service behind the routes: it selects a model, schedules a job and builds the response."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import NamedTuple

from wlac.completion.engine import CompletionEngine
from wlac.completion.model_loader import LoadedModel
from wlac.completion.preferences import NO_PREFERENCES
from wlac.completion.word_alignment import compute_word_links
from wlac.continuation.pipeline import Continuation, ContinuationTask, generate_continuation
from wlac.decoding.capabilities import SupportsAlignment
from wlac.decoding.coroutines import DecodingCoroutine
from wlac.decoding.encoder_runner import create_encoder_pool
from wlac.decoding.query import (
    RECALL_TOP_K,
    CompletionResult,
    Phrase,
    Query,
    ScoredSuggestion,
)
from wlac.decoding.text_thread import TextThread
from wlac.projects.errors import IndexNotReadyError
from wlac.projects.snapshot import ProjectSnapshot
from wlac.runtime.options import Device
from wlac.server.acceptance import AcceptanceTracker
from wlac.server.auth.access_control import AccessControl
from wlac.server.auth.api_keys import ApiKeyStore, Caller
from wlac.server.cache_eviction import evict_from_models
from wlac.server.errors import NotReady, UnknownModel
from wlac.server.file_workers import FileWorkerPool
from wlac.server.metrics import Metrics
from wlac.server.model_registry import ModelLoader, ModelRegistry
from wlac.server.peer_workers import KeyState, PeerWorkers
from wlac.server.project_service import ProjectService
from wlac.server.request_observer import RequestObserver
from wlac.server.request_record import RequestRecord
from wlac.server.scheduling.load_shedding import LoadSheddingConfig, LoadSheddingPolicy
from wlac.server.scheduling.prefetching import Prefetcher
from wlac.server.scheduling.queued_request import RequestClass, Sender
from wlac.server.scheduling.response_cache import ResponseCache
from wlac.server.scheduling.scheduler import DisconnectWaiter, Scheduler
from wlac.server.scheduling.state_tasks import MAX_SOURCES_WITH_STATES, create_state_tasks
from wlac.server.schemas import (
    AlignRequest,
    CompleteRequest,
    Completion,
    Continued,
    ContinueRequest,
    Link,
    Links,
    PhraseEdit,
    PrepareRequest,
    SequencedRequest,
    Suggestion,
    Timing,
    WordEnd,
)
from wlac.server.settings import Settings
from wlac.text.languages import LanguagePair
from wlac.text.offsets import Span, compute_utf16_offsets

MAX_INLINE_CHARACTERS = 4000
"""A request with more text is a long job, uses the text thread, and causes no idle work."""
MAX_INLINE_PREFERENCE_CHARACTERS = 8000
"""The same limit for the text of `terms` and `matches`."""
UNLOADED_MODEL_WARNING = "project: its model is not loaded, so these suggestions use the default"
UNINDEXED_PROJECT_WARNING = "project: its index is being built, so these suggestions do not use it"

type _EngineRequest = CompleteRequest | ContinueRequest | PrepareRequest | AlignRequest
type _Job[T] = Callable[[], DecodingCoroutine[T]]


class RequestContext(NamedTuple):
    """What the HTTP layer knows about a request besides its body."""

    record: RequestRecord
    caller: Caller
    address: str
    client_header: bytes | None
    """`X-Wlac-Client`, which distinguishes the clients behind a proxy."""
    wait_for_disconnect: DisconnectWaiter


class Service:
    def __init__(
        self, settings: Settings, loader: ModelLoader, api_keys: ApiKeyStore | None = None
    ) -> None:
        """`api_keys` are by default read as `settings` say."""
        self.settings = settings
        self.access_control = AccessControl(
            settings, ApiKeyStore(settings) if api_keys is None else api_keys
        )
        self.peer_workers = PeerWorkers()
        self.project_service = ProjectService(settings, on_project_erased=self.evict_project)
        self.file_workers = FileWorkerPool()
        self.metrics = metrics = Metrics()
        self.observer = RequestObserver(metrics, log_all_requests=settings.log_requests)
        shedding_config = LoadSheddingConfig(deadline_seconds=settings.deadline_ms / 1000)
        policy = LoadSheddingPolicy(shedding_config)
        self.scheduler = Scheduler(policy, metrics, self._evict_namespace)
        encoder_pool = create_encoder_pool()
        pooled_loader = loader._replace(
            load_model=lambda bundle: _attach_encoder_pool(loader.load_model(bundle), encoder_pool)
        )
        self.model_registry = registry = ModelRegistry(pooled_loader, self.scheduler, metrics)
        self._acceptance_tracker = AcceptanceTracker(metrics.count_top_suggestion)
        self.draining = False
        self._response_cache = ResponseCache()
        self._prefetcher = Prefetcher(self._response_cache)
        self._text_thread = TextThread()
        metrics.queue_depth.set_function(self.scheduler.queue.__len__)
        metrics.ready.set_function(
            lambda: bool(registry.models) and self.peer_workers.have_started and not self.draining
        )
        metrics.database_up.set_function(lambda: self.project_service.database_up)
        metrics.cache_bytes.labels("answers").set_function(lambda: self._response_cache.size_bytes)
        metrics.cache_bytes.labels("models").set_function(
            lambda: sum(model.completer.cached_bytes for model in registry.models)
        )

    def check_ready(self) -> None:
        self.model_registry.check_loaded()
        if not self.peer_workers.have_started:
            raise NotReady("other workers are still loading the models")
        if self.draining:
            raise NotReady("the server is shutting down")

    async def reload(self) -> None:
        """Reload the API keys, then the models: a key is revoked even if a bundle is invalid."""
        key_state = KeyState(self.access_control.api_keys, has_reload_failed=True)
        try:
            key_state = KeyState(ApiKeyStore(self.settings))
        finally:
            self.set_keys(key_state)
            await self.peer_workers.publish_keys(key_state)
        await self.reload_models()

    async def reload_models(self) -> None:
        await self.model_registry.reload()
        await self.peer_workers.publish_models(self.model_registry.export_state())

    def set_keys(self, state: KeyState) -> None:
        self.access_control.api_keys = state.api_keys
        self.metrics.key_reload_failed.set(state.has_reload_failed)

    def evict_project(self, project_id: str) -> None:
        """Remove an erased project's text from every cache. Thread-safe; does not block."""
        self.scheduler.erase_namespace(project_id)

    async def complete_word(self, request: CompleteRequest, context: RequestContext) -> Completion:
        """Return suggestions from the response cache or the model, and schedule idle tasks."""
        engine, cache_namespace, warnings = self._resolve_engine(request, context)
        sender = _identify_sender(request, context)
        is_large = _is_large(
            engine, request.source, request.left, request.right, request.typed or ""
        )
        if is_large:
            parse_job = self._move_to_text_thread(partial(_build_query, request, engine))
            query = await self._run_long_job(parse_job, sender, context, cache_namespace)
        else:
            query = request.build_query(engine)
        query = replace(query, cache_namespace=cache_namespace)
        cached_result = self._response_cache.get(engine, query)
        if cached_result is not None:
            self.scheduler.queue.cancel_superseded_requests(sender)
            result, queue_seconds = cached_result, 0.0
        else:
            job: _Job[CompletionResult]
            job = partial(self._response_cache.compute_and_cache_result, engine, query)
            if is_large and isinstance(engine.model, SupportsAlignment):  # a masked job has no pin
                job = self._move_to_text_thread(job)
            request_class = RequestClass.LONG_RUNNING if is_large else _classify_query(query)
            result, queue_seconds = await self.scheduler.run_request(
                job, sender, context.wait_for_disconnect, request_class, cache_namespace
            )
        if self.settings.idle_work and not is_large:
            task = self._prefetcher.create_keystroke_task(engine, query, result, sender.client_key)
            self.scheduler.schedule_idle_tasks(task, *create_state_tasks(engine, query))

        suggestions = [
            _serialize_suggestion(suggestion, query, include_span=request.spans)
            for suggestion in result.suggestions[: request.limit]
        ]
        durations = (queue_seconds, *result.timings, perf_counter() - context.record.start_time)
        queue, encode, recall, rerank, total = (round(1000 * seconds, 3) for seconds in durations)
        timing = Timing(queue=queue, encode=encode, recall=recall, rerank=rerank, total=total)
        is_cache_hit = cached_result is not None
        if not is_cache_hit:
            context.record.stage_ms = {
                "queue": queue,
                "encode": encode,
                "recall": recall,
                "rerank": rerank,
            }

        def record_completion() -> None:
            self.metrics.observe_completion(queue_seconds, result.timings, is_cache_hit)
            self._acceptance_tracker.record_result(sender.client_key, query, engine.name, result)

        asyncio.get_running_loop().call_soon(record_completion)  # the response is sent first
        completion = Completion(
            suggestions=suggestions,
            typed=query.caret.raw_typed_prefix,
            seq=request.seq,
            model=engine.name,
            warnings=warnings,
            timing_ms=timing,
        )
        if request.phrase:
            completion["phrase"] = _serialize_phrase(result.phrase) if result.phrase else None
        return completion

    async def continue_translation(
        self, request: ContinueRequest, context: RequestContext
    ) -> Continued:
        engine, namespace, _ = self._resolve_engine(request, context)
        task = ContinuationTask(
            request.source, request.left, request.right, request.keep, request.word_ended, namespace
        )
        job: _Job[Continuation] = partial(generate_continuation, engine, task)
        # The source counts twice, since the output is about as long.
        if _is_large(engine, task.source, task.source, task.left, task.right):
            job = self._move_to_text_thread(job)
        elif self.settings.idle_work:
            query = Query(task.source, engine.parse_caret(""), cache_namespace=namespace)
            self.scheduler.schedule_idle_tasks(*create_state_tasks(engine, query))
        sender = _identify_sender(request, context)
        text, words = await self._run_long_job(job, sender, context, namespace)
        offsets = compute_utf16_offsets(text)
        word_ends = [
            WordEnd(end=offsets[end], confidence=round(probability, 4))
            for end, probability in words
        ]
        return Continued(text=text, words=word_ends, seq=request.seq, model=engine.name)

    async def align_words(self, request: AlignRequest, context: RequestContext) -> Links:
        engine, cache_namespace, _ = self._resolve_engine(request, context)
        job: _Job[list[tuple[Span, Span]]] = partial(
            compute_word_links,
            engine.require_alignment().tree_cache,
            engine.normalizer,
            request.source,
            request.target,
            cache_namespace,
        )
        # The cost is the product of the two lengths.
        if _is_large(engine, request.source, request.source, request.target):
            job = self._move_to_text_thread(job)
        sender = _identify_sender(SequencedRequest(), context)  # /align has no `client` or `seq`
        links = await self._run_long_job(job, sender, context, cache_namespace)
        return Links(links=[Link(source=source, target=target) for source, target in links])

    def prefetch_segments(self, request: PrepareRequest, context: RequestContext) -> None:
        engine, cache_namespace, _ = self._resolve_engine(request, context)
        query = Query(
            "",
            engine.parse_caret(""),
            spans=request.spans,
            cache_namespace=cache_namespace,
            phrase=request.phrase,
        )
        tasks = []
        for index, source in enumerate(request.sources):
            if not _is_large(engine, source):
                query = replace(query, source=source)
                if self.settings.idle_work and index < MAX_SOURCES_WITH_STATES:
                    tasks += create_state_tasks(engine, query, is_upcoming=True)
                tasks.append(self._prefetcher.create_segment_task(engine, query, is_next=not index))
        self.scheduler.schedule_idle_tasks(*tasks)

    def _move_to_text_thread[T](self, job: _Job[T]) -> _Job[T]:
        return lambda: self._text_thread.run_job(job())

    async def _run_long_job[T](
        self, job: _Job[T], sender: Sender, context: RequestContext, cache_namespace: str
    ) -> T:
        start_time = perf_counter()
        result, queue_seconds = await self.scheduler.run_request(
            job, sender, context.wait_for_disconnect, RequestClass.LONG_RUNNING, cache_namespace
        )
        durations = {"queue": queue_seconds, "run": perf_counter() - start_time - queue_seconds}
        context.record.stage_ms = {
            stage: round(1000 * seconds, 3) for stage, seconds in durations.items()
        }
        return result

    def _evict_namespace(self, cache_namespace: str) -> None:
        # A request in flight may have searched the erased index, through a connection still open.
        self.project_service.follower.evict_matches(cache_namespace)
        self._response_cache.evict_namespace(cache_namespace)
        evict_from_models(self.model_registry.models, cache_namespace)

    def _resolve_engine(
        self, request: _EngineRequest, context: RequestContext
    ) -> tuple[CompletionEngine, str, list[str]]:
        """Return the engine, the cache namespace and any warnings for `request`."""
        registry, caller = self.model_registry, context.caller
        client_id = _identify_client(request, context)
        pair = registry.select_pair(request, request.model, caller)
        snapshot, namespace = self._read_project(request, pair, caller)
        warnings = [UNINDEXED_PROJECT_WARNING] if request.project and not snapshot else []
        project_alias = snapshot.settings.model if snapshot else None
        if project_alias and not (request.model or registry.has_alias(project_alias)):
            warnings.append(UNLOADED_MODEL_WARNING)
        try:
            model = registry.select_model(pair, request.model, project_alias, caller, client_id)
        except UnknownModel:
            if snapshot or not request.project or caller.projects is None:
                raise
            # It may be the project's model, which is unknown until the project is indexed.
            model = registry.select_model(pair, None, None, caller, client_id)
        context.record.model = model.name
        if isinstance(request, SequencedRequest):
            context.record.client = request.client
        preferences = NO_PREFERENCES
        if not isinstance(request, AlignRequest):
            preferences = request.build_preferences(request.target_lang)
        return model.engine.bind_project(snapshot, preferences), namespace, warnings

    def _read_project(
        self, request: _EngineRequest, pair: LanguagePair, caller: Caller
    ) -> tuple[ProjectSnapshot | None, str]:
        """Return the snapshot, if `request` has an indexed project, and the cache namespace."""
        if request.project is None:
            return None, caller.key_id
        projects = self.project_service
        try:
            snapshot = projects.get_snapshot(request.project, pair, caller)
        except IndexNotReadyError:
            if not isinstance(request, CompleteRequest):
                raise
            key = projects.check_access(request.project, caller)
            return None, projects.follower.reserve_cache_namespace(key)
        return snapshot, snapshot.project_id


def _attach_encoder_pool(model: LoadedModel, pool: Executor) -> LoadedModel:
    """Let a CPU model encode on `pool`. A CUDA graph is fast, and belongs to one thread."""
    if model.device is Device.CPU and isinstance(model.completer, SupportsAlignment):
        model.completer.tree_cache.encoder.attach_pool(pool)
    return model


def _identify_client(request: _EngineRequest, context: RequestContext) -> bytes:
    """Prefer `X-Wlac-Client`, which every route has, so that all of them use one version."""
    client = request.client if isinstance(request, SequencedRequest) else None
    return context.client_header or (client or context.address).encode()


def _identify_sender(request: SequencedRequest, context: RequestContext) -> Sender:
    """Ignore the address if `client` is set: one client may connect through several proxies."""
    key_id = context.caller.key_id
    origin = key_id if request.client else (key_id, context.address, context.client_header)
    is_continuation, caller = isinstance(request, ContinueRequest), (key_id, context.address)
    segment_hash = hash(request.source) if isinstance(request, CompleteRequest) else 0
    return Sender(origin, request.client, request.seq, is_continuation, caller, segment_hash)


def _is_large(engine: CompletionEngine, *texts: str) -> bool:
    return (
        sum(map(len, texts)) > MAX_INLINE_CHARACTERS
        or engine.preferences.character_count > MAX_INLINE_PREFERENCE_CHARACTERS
    )


def _build_query(request: CompleteRequest, engine: CompletionEngine) -> DecodingCoroutine[Query]:
    yield from ()  # a coroutine, so that the request queue limits it
    return request.build_query(engine)


def _classify_query(query: Query) -> RequestClass:
    if query.gap or query.limit > 2 * RECALL_TOP_K:
        return RequestClass.LONG_RUNNING
    return RequestClass.KEYSTROKE


def _serialize_phrase(phrase: Phrase) -> PhraseEdit:
    text, replace_before, replace_after = phrase.edit
    return PhraseEdit(
        text=text,
        confidence=round(phrase.confidence, 4),
        replace_before=replace_before,
        replace_after=replace_after,
    )


def _serialize_suggestion(
    suggestion: ScoredSuggestion, query: Query, *, include_span: bool
) -> Suggestion:
    text, replace_before, replace_after = query.caret.build_edit(suggestion.text)
    fields = Suggestion(
        text=text,
        confidence=round(suggestion.confidence, 4),
        replace_before=replace_before,
        replace_after=replace_after,
        origin=suggestion.origin,
    )
    if include_span:
        fields["source_span"] = suggestion.source_span
    return fields
