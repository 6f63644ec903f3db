from argparse import ArgumentParser, Namespace

from dlc.build.builder import build_image
from dlc.cli import options
from dlc.engine.client import Engine
from dlc.progress import Progress


def configure(parser: ArgumentParser) -> None:
    options.add_buildspec(parser)
    options.add_json(parser)


def run(args: Namespace) -> None:
    plans = options.plans(args)
    engine, progress = Engine(), Progress()
    builds = [(plan, build_image(engine, plan, progress)) for plan in plans]
    if args.json:
        images = [plan.describe() | {"id": b.image_id, "gzipped_bytes": b.gzipped_bytes} for plan, b in builds]
        options.print_json({"images": images})
        return
    for plan, build in builds:
        print(f"Built {plan.name}, {build.gzipped_bytes / 1e6:.1f} MB gzipped:", *plan.tags, sep="\n  ")
