"""A served bundle's loaded versions, and the assignment of each client to one of them."""

import hashlib
import os
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from wlac.completion.model_loader import LoadedModel
from wlac.errors import WlacError
from wlac.runtime.bundle import Bundle, BundleVersions, ManifestFields
from wlac.text.languages import LanguagePair
from wlac.text.words import normalize_nfc


class BundleSource(NamedTuple):
    alias: str
    """The name that requests and projects use. It stays the same across versions."""
    directory: Path
    is_default: bool = True
    """Whether it serves the requests for its pair that name no model."""


def create_bundle_sources(
    directories: Iterable[Path], backbone_pairs: Collection[LanguagePair]
) -> list[BundleSource]:
    """Name each directory. The first for a pair is its default, unless `--pair` serves it too."""
    aliases_by_pair = {pair: {str(pair)} for pair in backbone_pairs}
    sources = []
    for directory in directories:
        directory = directory.absolute()
        name = os.fsencode(Path(os.path.normpath(directory)).name).decode(errors="replace")
        alias, pair = normalize_nfc(name), Bundle(directory).manifest.pair  # macOS stores NFD
        aliases = aliases_by_pair.setdefault(pair, set())
        if alias in aliases:
            raise WlacError(f"two models for {pair} have the alias {alias}: rename {directory}")
        sources.append(BundleSource(alias, directory, is_default=not aliases))
        aliases.add(alias)
    return sources


@dataclass(frozen=True)
class ServedBundle:
    source: BundleSource
    current: LoadedModel
    candidate: LoadedModel | None = None
    candidate_percent: float = 0

    @property
    def models(self) -> list[LoadedModel]:
        return [self.current, self.candidate] if self.candidate else [self.current]

    @property
    def alias(self) -> str:
        return self.source.alias

    @property
    def pair(self) -> LanguagePair:
        return self.current.manifest.pair

    @property
    def versions(self) -> BundleVersions:
        """The loaded versions. The directory may have changed since."""
        return BundleVersions(
            current=self.current.parts.bundle.manifest_fields,
            candidate=self.candidate.parts.bundle.manifest_fields if self.candidate else None,
            candidate_percent=self.candidate_percent,
        )

    def has_name(self, name: str) -> bool:
        return name == self.alias or self.find_version(name) is not None

    def find_version(self, name: str) -> LoadedModel | None:
        return next((model for model in self.models if model.name == name), None)

    def select_version(self, client_id: bytes) -> LoadedModel:
        """Depends on nothing but the arguments and the manifest, so all replicas agree.

        The candidate keeps its clients when its share grows, and each candidate gets others.
        """
        if self.candidate is None:
            return self.current
        digest = hashlib.sha256(self.candidate.name.encode() + client_id).digest()
        percentile = 100 * int.from_bytes(digest[:4]) / 2**32
        return self.candidate if percentile < self.candidate_percent else self.current

    def get_client_percent(self, model: LoadedModel) -> float:
        return self.candidate_percent if model is self.candidate else 100 - self.candidate_percent

    def get_role(self, model: LoadedModel) -> Literal["current", "candidate"]:
        return "candidate" if model is self.candidate else "current"


def load_served_bundle(
    source: BundleSource,
    versions: BundleVersions,
    load_model: Callable[[Bundle], LoadedModel],
    loaded_models: Iterable[LoadedModel] = (),
) -> ServedBundle:
    """Load the versions that have clients. One in `loaded_models` is verified and reused."""

    def load_version(manifest_fields: ManifestFields) -> LoadedModel:
        bundle = Bundle(source.directory, manifest_fields)
        for model in loaded_models:
            if model.manifest == bundle.manifest:
                # Report damage now, and not when a restart fails on it.
                bundle.verify_parts(list(model.parts.bundle.verified_parts))
                return model
        return load_model(bundle)

    current = load_version(versions.current)
    if not (versions.candidate and versions.candidate_percent):
        return ServedBundle(source, current)
    candidate = load_version(versions.candidate)
    return ServedBundle(source, current, candidate, versions.candidate_percent)
