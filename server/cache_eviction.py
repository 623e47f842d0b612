"""Removes an erased project's text from the models' caches and the memoized text functions."""

import re
import sys
from collections.abc import Iterable
from functools import lru_cache

import regex

from wlac.completion.model_loader import LoadedModel
from wlac.decoding.capabilities import SupportsAlignment

_LRU_CACHE_TYPE = type(lru_cache(str))


def evict_from_models(models: Iterable[LoadedModel], cache_namespace: str) -> None:
    """Evict `cache_namespace`, and clear the caches that have no namespaces.

    Call this on the inference thread.
    """
    _clear_module_caches()
    # Patterns are compiled from `keep` phrases and from concordance queries.
    re.purge()
    regex.purge()
    for model in models:
        model.engine.normalizer.normalize_source.cache_clear()
        if steerer := model.engine.memory_steerer:
            steerer.state_cache.evict_namespace(cache_namespace)
        if isinstance(model.completer, SupportsAlignment):
            model.completer.tree_cache.evict_namespace(cache_namespace)
        else:
            model.completer.clear_cache()


def _clear_module_caches() -> None:
    """Clear each bounded `lru_cache` of wlac's modules. An unbounded one holds no request text."""
    for name, module in sys.modules.copy().items():
        if name.startswith("wlac."):
            for value in list(vars(module).values()):
                if type(value) is _LRU_CACHE_TYPE and value.cache_info().maxsize:
                    value.cache_clear()
