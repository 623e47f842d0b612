"""One model's memory head and cached states, from which it builds the steering of each source."""

from wlac.corpus.parallel import Segment
from wlac.decoding.tree_cache import TreeCache
from wlac.steering.match_states import MatchStateCache
from wlac.steering.match_tokens import compute_token_properties
from wlac.steering.memory_steering import MemoryHeadFunction, MemorySteering


class MemorySteerer:
    def __init__(self, tree_cache: TreeCache, head: MemoryHeadFunction) -> None:
        self.head = head
        self.state_cache = MatchStateCache(tree_cache)
        self._tokenizer = tree_cache.vocabulary.tokenizer
        compute_token_properties(self._tokenizer.target)  # too slow for the first keystroke

    def create_steering(
        self,
        source: str,
        matches: tuple[Segment, ...],
        distant_matches: tuple[Segment, ...],
        cache_namespace: str,
    ) -> MemorySteering:
        """Steer by all `matches`, and by the cached states of those and of `distant_matches`."""
        states = self.state_cache.get_states(matches, cache_namespace)
        items = zip(
            distant_matches,
            self.state_cache.get_states(distant_matches, cache_namespace),
            strict=True,
        )
        distant_states = {match: each for match, each in items if each}
        return MemorySteering(source, matches, states, distant_states, self._tokenizer, self.head)
