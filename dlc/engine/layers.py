"""Adds a layer to an image without a build, which would copy every file into a context and then into its cache."""

import contextlib
import uuid
from collections.abc import Iterable, Mapping

import docker.errors
import requests

from dlc.engine.client import Engine, Image, engine_errors


def add_layer(
    engine: Engine, base: Image, tar: Iterable[bytes], env: Mapping[str, str], labels: Mapping[str, str]
) -> Image:
    """An untagged image: `base` and the files of `tar`. Nothing runs, so `base` may be for any processor."""
    api, name = engine.sdk.api, f"dlc-{uuid.uuid4().hex[:12]}"
    usual_timeout = api.timeout
    try:
        api.timeout = None  # type: ignore[assignment]  # a commit is silent for as long as its files take to copy
        with engine_errors("add a layer to an image"):
            api.create_container(base.id, name=name, environment=dict(env), labels=dict(labels), use_config_proxy=False)
            api.put_archive(name, "/", tar)
            return engine.require_image(api.commit(name)["Id"])
    finally:
        api.timeout = usual_timeout
        with contextlib.suppress(docker.errors.NotFound, requests.ConnectionError):
            api.remove_container(name, force=True, v=True)
