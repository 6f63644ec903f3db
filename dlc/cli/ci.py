import os
import typing
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from dlc import files
from dlc.ci import codebuild, git, report
from dlc.ci.detect import detect
from dlc.ci.selection import Selection, select
from dlc.ci.trigger import Event, Trigger
from dlc.cli import options
from dlc.config import developer
from dlc.errors import BadInput
from dlc.progress import Progress


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    for name, action, summary in (
        ("plan", _plan, "show what CI would build and test"),
        ("run", _run, "build, test, scan and publish it"),
        ("stop-superseded", _stop_superseded, "in CodeBuild, stop the earlier batches of this pull request"),
    ):
        actions.add_parser(name, help=summary, description=summary).set_defaults(action=action)
    for name in ("plan", "run"):
        _add_selection(actions.choices[name])
    _add_run(actions.choices["run"])


def run(args: Namespace) -> None:
    args.action(args)


def _add_selection(parser: ArgumentParser) -> None:
    add = parser.add_argument_group(
        "what to build", "GitHub Actions and CodeBuild supply these themselves"
    ).add_argument
    add("--event", choices=typing.get_args(Event), help="why CI runs (default: pull-request)")
    add("--pr", metavar="NUMBER", type=int, help="the pull request's number, for the tags")
    add("--pr-body", metavar="FILE", type=Path, help="the pull request's description")
    add("--base", metavar="REF", help="what to compare this checkout with (default: the main branch)")
    add("--changed", metavar="PATH", nargs="*", action="extend", help="the changed paths, in place of asking git")
    add("--buildspec", metavar="FILE", action="append", help="build this, whatever changed; may be repeated")
    add("--ref", help="a llama.cpp tag, branch or commit in place of the pinned one")
    add("--slow", action="store_true", help="also run the slow tests")
    add = parser.add_argument_group("this machine's share").add_argument
    add("--only", metavar="JOB", nargs="+", action="extend", default=[], help="a job or a buildspec, if it is chosen")
    add("--skip", metavar="JOB", nargs="+", action="extend", default=[], help="what other machines do")
    options.add_json(parser)


def _add_run(parser: ArgumentParser) -> None:
    place, add = parser.add_mutually_exclusive_group(), parser.add_argument
    place.add_argument("--registry", metavar="HOST[/PATH]", help="publish there, with the login of `docker login`")
    place.add_argument("--ecr", action="store_true", help="publish to your account's ECR")
    add("--require-scan", action="store_true", help="fail if the vulnerability scan cannot run")
    add("--compiler-cache", metavar="LOCATION", help="a folder or s3://BUCKET/PREFIX; only the main branch saves to it")
    add("--builder", metavar="NAME", help="a buildx builder in place of the engine's own")
    add("--reports", metavar="FOLDER", type=Path, default=Path("reports"), help="for JUnit files and summary.md")


def _plan(args: Namespace) -> None:
    selection = _selection(args)
    if args.json:
        options.print_json(selection.describe())
        return
    width = max((len(job.name) for job in selection.jobs), default=0)
    lines = [f"{job.name:<{width}}  {job.machine:<5}  {job.reason}" for job in selection.jobs]
    print(*lines or [selection.why_nothing], sep="\n")
    print(f"Suites: {', '.join(selection.suites) or 'none'}{'; with the slow tests' if selection.slow else ''}")


def _run(args: Namespace) -> None:
    # These take most of a second to import, which `ci plan` should not pay.
    from dlc.aws.session import Aws
    from dlc.build.builder import BuildOptions
    from dlc.build.cache_stores import store_at
    from dlc.build.compiler_cache import CompilerCache
    from dlc.ci.pipeline import ImageRun, Settings
    from dlc.engine.client import Engine

    selection, progress = _selection(args), Progress()
    on_main = selection.trigger.event == "main"
    cache = CompilerCache(store_at(args.compiler_cache), saves=on_main) if args.compiler_cache else None
    destination = Aws() if args.ecr or args.registry == "ecr" else args.registry  # one variable of a job can say either
    settings = Settings(args.reports, BuildOptions(args.builder or None, cache), destination, args.require_scan)
    runs = [ImageRun(job, plan, selection, settings, progress) for job in selection.jobs for plan in job.plans]
    files.write_text(args.reports / "summary.md", "This run did not finish.\n")
    outcomes = [image.run(Engine()) for image in runs]
    summary = report.markdown(selection, outcomes)
    files.write_text(args.reports / "summary.md", summary)
    if page := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(page).open("a", encoding="utf-8") as file:
            file.write(summary)
    if args.json:
        options.print_json(selection.describe() | {"images": [outcome.describe() for outcome in outcomes]})
    else:
        print(summary, end="")
    if errors := [error for outcome in outcomes for error in outcome.errors]:
        raise errors[0]


def _stop_superseded(args: Namespace) -> None:
    from dlc.aws.session import Aws, aws_errors

    if "CODEBUILD_BUILD_ID" not in os.environ:
        raise BadInput("This is not a CodeBuild build.", "On GitHub, the workflow's `concurrency` does this.")
    with aws_errors("stop superseded batches"):
        stopped = codebuild.stop_superseded(Aws().client("codebuild"), os.environ)
    print(f"Stopped {', '.join(stopped)}." if stopped else "No batch is superseded.")


def _selection(args: Namespace) -> Selection:
    git.require_top_folder(Path(developer.FILE_NAME))
    selection = select(_trigger(args), developer.load(), os.environ, args.changed).narrowed(args.only, args.skip)
    for warning in selection.warnings:
        Progress().warn(warning)
    return selection


def _trigger(args: Namespace) -> Trigger:
    about_pull_request = args.pr_body or args.pr is not None
    if about_pull_request and args.event not in (None, "pull-request"):
        raise BadInput(f"--pr and --pr-body mean nothing with --event {args.event}.", "Leave one out.")
    if (args.pr or 0) < 0:
        raise BadInput(f"--pr cannot be {args.pr}.", "Give the pull request's number.")
    if args.base is not None and not git.commit_of(args.base):
        raise BadInput(f"git knows no commit {args.base!r}.", "Check its spelling, and fetch it.")
    trigger = detect(os.environ, "pull-request" if about_pull_request else args.event)
    if args.pr_body:
        trigger = replace(trigger, description=files.read_text(args.pr_body), description_origin=str(args.pr_body))
    return replace(
        trigger,
        number=args.pr or trigger.number,
        base=args.base or trigger.base,
        buildspecs=tuple(args.buildspec or trigger.buildspecs),
        ref=args.ref or trigger.ref,
        slow=args.slow or trigger.slow,
    )
