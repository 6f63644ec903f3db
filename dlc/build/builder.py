"""Takes a plan to a tagged image."""

import hashlib
import json
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dlc import files, paths
from dlc.build import dialect, host
from dlc.build.base import ensure_base
from dlc.build.context import Context, server_files, template_files
from dlc.build.hooks import check_hooks
from dlc.build.render import render
from dlc.build.source import Source, fetch_source
from dlc.engine import buildkit
from dlc.engine.client import Engine
from dlc.engine.resources import GIB, compile_jobs, free_disk_bytes
from dlc.errors import Failed, Missing
from dlc.plan.dialect_context import OwnDockerfile
from dlc.plan.image import LABEL_PREFIX, ImagePlan
from dlc.plan.source import GitSource
from dlc.progress import Progress
from dlc.records import Build

KEPT_LOGS = 30


@dataclass(frozen=True)
class Recipe:
    """All that decides an image's content."""

    name: str
    context: Context
    platform: str
    base: str | None
    """None for a user's own Dockerfile, where only BuildKit can tell whether a base has changed."""
    stage: str | None = None
    arguments: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    memory_per_job_gib: float = 1.5
    disk_gib: int = 2


def build_image(engine: Engine, plan: ImagePlan, progress: Progress) -> Build:
    if plan.dockerfile:
        return _build_own(engine, plan, plan.dockerfile, progress)
    source = fetch_source(plan.source, progress)
    recipe = Recipe(
        name=plan.name,
        context=Context(render(plan), template_files() | server_files(), source),
        platform=str(plan.platform),
        base=plan.base,
        arguments=source_arguments(plan, source),
        labels=_source_labels(source) | dict(plan.labels),
        memory_per_job_gib=plan.target.memory_per_job_gib,
        disk_gib=plan.target.disk_gib,
    )
    build = build_recipe(engine, recipe, progress, preflight=lambda: check_hooks(source.tree))
    if plan.size_budget_bytes and build.gzipped_bytes > plan.size_budget_bytes:
        raise Failed(
            f"The image is {build.gzipped_bytes / 1e6:.1f} MB gzipped, over its budget of "
            f"{plan.size_budget_bytes / 1e6:g} MB, and was not tagged.",
            "Raise size_budget_mb, or drop packages, tools or variants.",
        )
    for tag in plan.tags:
        engine.tag(build.image_id, tag)
    return build


def _build_own(engine: Engine, plan: ImagePlan, own: OwnDockerfile, progress: Progress) -> Build:
    if own.released:
        build = dialect.take_released(engine, own.released, progress)
    else:
        with dialect.context_of(own, progress) as context:
            recipe = Recipe(plan.name, context, str(plan.platform), None, own.stage, own.arguments, plan.labels)
            build = build_recipe(engine, recipe, progress)
        dialect.check_size(own, engine.require_image(build.image_id))
    for tag in plan.tags:
        engine.tag(build.image_id, tag)
    return build


def build_recipe(
    engine: Engine, recipe: Recipe, progress: Progress, preflight: Callable[[], None] = lambda: None
) -> Build:
    """Builds unless the engine still has an image from the very same inputs. Tags nothing."""
    base_name, base = ensure_base(engine, recipe.base, progress) if recipe.base else (None, None)
    inputs = (recipe.context.digest(), base and base.id, recipe.platform, recipe.stage, recipe.arguments, recipe.labels)
    key = hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()
    folder = paths.cache_dir() / "contexts" / f"{recipe.name}-{recipe.platform.replace('/', '-')}"
    with files.locked(folder, on_wait=lambda: progress.note(f"Waiting for another build of {recipe.name}...")):
        if base and (known := Build.load(key)) and engine.image(known.image_id):
            progress.note(f"{recipe.name} is up to date.")
            return known
        preflight()
        _check_disk(engine, recipe)
        jobs = compile_jobs(engine.info["NCPU"], engine.info["MemTotal"], recipe.memory_per_job_gib)
        request = buildkit.BuildRequest(
            context=folder,
            platform=recipe.platform,
            log=_new_log(recipe.name),
            stage=recipe.stage,
            arguments={"BASE": base_name, "JOBS": str(jobs), **recipe.arguments} if base_name else recipe.arguments,
            labels=recipe.labels,
            secrets=host.secrets(),
            inherited=host.proxy_variables(),
        )
        progress.note(f"Log: {request.log}")
        with progress.step(f"Building {recipe.name} for {recipe.platform} with {jobs} jobs") as update:
            recipe.context.write(folder)
            image_id = buildkit.build(request, update)
            with files.scratch_folder(paths.cache_dir()) as scratch:
                build = Build(image_id=image_id, gzipped_bytes=engine.gzipped_size(image_id, scratch))
        build.save(key)
        return build


def source_arguments(plan: ImagePlan, source: Source) -> dict[str, str]:
    """Without .git, llama.cpp cannot work out its own commit and build number."""
    release = re.fullmatch(r"b(\d+)", plan.source.ref) if isinstance(plan.source, GitSource) else None
    return {"COMMIT": source.commit or "unknown", "BUILD_NUMBER": release[1] if release else "0"}


def _source_labels(source: Source) -> dict[str, str]:
    return {"org.opencontainers.image.revision": source.commit or "unknown", f"{LABEL_PREFIX}source": source.origin}


def _check_disk(engine: Engine, recipe: Recipe) -> None:
    free = free_disk_bytes(engine)
    if free is not None and free < recipe.disk_gib * GIB:
        raise Missing(
            f"Docker's disk has {free / GIB:.1f} GiB free, and building {recipe.name} takes {recipe.disk_gib} GiB.",
            "Free some space; `docker system df` shows what Docker holds.",
        )


def _new_log(name: str) -> Path:
    folder = paths.cache_dir() / "logs"
    for old in sorted(folder.glob("*.log"))[:-KEPT_LOGS]:
        old.unlink(missing_ok=True)
    return folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{name}.log"
