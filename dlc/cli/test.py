from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from dlc.cli import containers, options
from dlc.config import developer
from dlc.engine.client import Engine
from dlc.progress import Progress
from dlc.verify import suites


def configure(parser: ArgumentParser) -> None:
    containers.configure(parser)
    choices = f"from {', '.join(suites.available_suites())} (default: the [test] switches of {developer.FILE_NAME})"
    parser.add_argument("--suite", metavar="NAME", nargs="+", action="extend", help=choices)
    parser.add_argument("--slow", action="store_true", help="also run the tests that take minutes")
    parser.add_argument("--junit", metavar="FILE", type=Path, help="write a JUnit report")
    options.add_json(parser)


def run(args: Namespace) -> None:
    progress, names, slow = Progress(), args.suite, args.slow
    if not names:
        config = developer.load()
        for warning in config.warnings:
            progress.warn(warning)
        names, slow = config.image_suites, slow or config.slow
    names, env, plan = suites.known_suites(names), containers.environment(args), containers.chosen_plan(args)
    engine = Engine()
    reference, image = containers.chosen_image(args, plan, engine, progress)
    matrix = plan.matrix if plan else None
    results = suites.run_suites(engine, reference, names, progress, env=env, slow=slow, junit=args.junit, matrix=matrix)
    if args.json:
        outcomes = [asdict(result) | {"ok": result.ok} for result in results]
        options.print_json({"image": reference, "id": image.id, "suites": outcomes})
    else:
        print(*(result.summary for result in results), sep="\n")
    suites.require_passes(results)
