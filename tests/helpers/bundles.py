"""Helpers that derive bundles from another one, and serve loaded models in process."""

import shutil
from pathlib import Path

from wlac.runtime.bundle import Bundle, BundleVersions, Manifest, format_manifest_fields
from wlac.server.model_registry import ModelLoader
from wlac.server.served_bundles import BundleSource, ServedBundle
from wlac.server.service import Service


def update_manifest(directory, **fields):
    """Replace `fields` of the manifest, with a valid checksum. Return the new name."""
    manifest = Manifest.model_validate(Bundle(directory).manifest_fields | fields)
    BundleVersions(current=format_manifest_fields(manifest)).write(directory)
    return manifest.name


def copy_bundle(source_directory, directory, **fields):
    """Copy a bundle, and replace `fields` of its manifest. Return the copy's name."""
    return update_manifest(shutil.copytree(source_directory, directory), **fields)


def create_service(settings, *models):
    service = Service(settings, ModelLoader(list, None))
    service.model_registry.bundles = [
        ServedBundle(BundleSource(model.name, Path()), model) for model in models
    ]
    return service
