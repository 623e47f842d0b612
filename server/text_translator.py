"""Translates whole texts for LibreTranslate's API, as one continuation for each segment."""

import asyncio
from collections.abc import Awaitable, Callable

from starlette.requests import ClientDisconnect

from wlac.completion.request import InvalidRequest
from wlac.continuation.text_plan import TextPlan
from wlac.server.errors import Overloaded, UnknownPair
from wlac.server.libretranslate_schemas import DetectedLanguage, TranslateRequest, Translation
from wlac.server.schemas import MAX_SEGMENT_CHARACTERS, ContinueRequest, Languages
from wlac.server.service import RequestContext, Service
from wlac.text.languages import LanguagePair

MAX_ACTIVE_REQUESTS = 32
MAX_SEGMENT_COUNT = 1000
MAX_RUNNING_SEGMENTS = 2
"""Equal to the scheduler's limit for one client. Other segments wait here, with no deadline: after
a 429, Weblate sends nothing for 30 minutes."""


class TextTranslator:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._active_request_count = 0
        self._semaphore = asyncio.Semaphore(MAX_RUNNING_SEGMENTS)

    async def translate_texts(
        self,
        request: TranslateRequest,
        project: str | None,
        context: RequestContext,
        is_disconnected: Callable[[], Awaitable[bool]],
    ) -> Translation:
        pair = self._select_pair(request)
        if self._active_request_count >= MAX_ACTIVE_REQUESTS:
            raise Overloaded(f"{MAX_ACTIVE_REQUESTS} translations are already in progress")
        self._active_request_count += 1
        try:
            terms = [{"source": key, "target": value} for key, value in request.glossary.items()]
            fields = {"source_lang": pair.source, "target_lang": request.target, "terms": terms}
            template = ContinueRequest.from_fields(fields | {"source": "", "project": project})
            async with self._semaphore:
                plans = await asyncio.to_thread(_plan_texts, request, pair.source)
            translations = {}
            for source in dict.fromkeys(source for plan in plans for source in plan.sources):
                async with self._semaphore:
                    if await is_disconnected():
                        raise ClientDisconnect
                    segment = template.model_copy(update={"source": source})
                    continuation = await self._service.continue_translation(segment, context)
                    translations[source] = continuation.text
            texts = await asyncio.to_thread(
                lambda: [plan.join_translations(translations) for plan in plans]
            )
        finally:
            self._active_request_count -= 1
        return _build_response(request, pair, texts)

    def _select_pair(self, request: TranslateRequest) -> LanguagePair:
        source = None if request.source == "auto" else request.source
        languages = Languages(source_lang=source, target_lang=request.target)
        try:
            return self._service.model_registry.select_pair(languages)
        except (InvalidRequest, UnknownPair) as error:
            raise type(error)(str(error).replace("_lang", "")) from None  # this API's field names


def _plan_texts(request: TranslateRequest, language: str) -> list[TextPlan]:
    is_html = request.format == "html"
    plans = [
        TextPlan(text, language, MAX_SEGMENT_CHARACTERS, is_html=is_html) for text in request.texts
    ]
    sources = {source for plan in plans for source in plan.sources}
    if len(sources) > MAX_SEGMENT_COUNT:
        raise InvalidRequest(f"q: over {MAX_SEGMENT_COUNT} segments")
    if any(len(source) > MAX_SEGMENT_CHARACTERS for source in sources):
        raise InvalidRequest(f"q: a sentence has over {MAX_SEGMENT_CHARACTERS} characters")
    return plans


def _build_response(request: TranslateRequest, pair: LanguagePair, texts: list[str]) -> Translation:
    is_list = isinstance(request.q, list)
    response = Translation(translatedText=texts if is_list else texts[0])
    if request.source == "auto":
        language = DetectedLanguage(language=pair.source)
        response.detectedLanguage = [language] * len(texts) if is_list else language
    if request.alternatives:
        empty_lists: list[list[str]] = [[] for _ in texts]
        response.alternatives = empty_lists if is_list else []
    return response
