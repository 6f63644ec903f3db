import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from dlc.api.benchmarking import NO_PEERS, bench_image, require_measured
from dlc.arguments import server_variables
from dlc.cli import containers, limits, options
from dlc.errors import Failed
from dlc.measure.bench import peers, report
from dlc.measure.bench.measurements import MEASUREMENTS
from dlc.measure.bench.results import Run, regressions
from dlc.models import samples


def configure(parser: ArgumentParser) -> None:
    def add_list(option: str, metavar: str, explanation: str) -> None:
        parser.add_argument(option, metavar=metavar, nargs="+", action="extend", help=explanation)

    containers.configure(parser)
    others = f"{peers.ONNX}, an image with its tag, or {NO_PEERS}"
    add_list("--peer", "NAME", f"{', '.join(peers.BUILT_IN)} (the default), {others}")
    parser.add_argument("--peer-env", metavar="NAME=VALUE", action="append", default=[], help="as --env, for each peer")
    add_list("--measure", "NAME", f"from {', '.join(MEASUREMENTS)} (default: all)")
    add_list("--model", "MODEL", f"chat models: GGUFs, folders, hub ids or oci://... (default: {samples.CHAT})")
    add_list("--quant", "TYPE", "such as Q4_K_M Q8_0 (default: a GGUF as it is, and weights as Q8_0)")
    parser.add_argument("--encoder", metavar="MODEL", default=samples.EMBEDDING, help="default: %(default)s")
    parser.add_argument("--reranker", metavar="MODEL", default=samples.RERANK, help="default: %(default)s")
    limits.configure(parser)
    parser.add_argument("--rounds", type=limits.between(1, 100), default=3, help="default: %(default)s")
    parser.add_argument("--out", metavar="FOLDER", type=Path, help="write bench.md, bench.svg and bench.json there")
    parser.add_argument("--baseline", metavar="FILE", type=Path, help="fail if worse than this bench.json")
    explanation = "how much worse than the baseline still passes (default: %(default)s)"
    parser.add_argument("--tolerance", metavar="PERCENT", type=limits.between(0.0, 99.0), default=10, help=explanation)
    options.add_json(parser)


def run(args: Namespace) -> None:
    baseline = Run.read(args.baseline) if args.baseline else None
    env, peer_env = containers.environment(args), server_variables(args.peer_env)
    subject = containers.chosen_plan(args) or args.image
    given = options.keywords(args, memory_bytes=args.memory, baseline=baseline, env=env, peer_env=peer_env)
    for name in ("image", "buildspec", "set", "ref", "memory", "tolerance"):
        given.pop(name, None)
    result = bench_image(subject, _command(args, env, peer_env), **given)
    if args.json:
        options.print_json(result.describe())
    else:
        print(report.markdown(result), end="")
    require_measured(result)
    if baseline and (worse := regressions(result, baseline, args.tolerance / 100)):
        raise Failed("\n  ".join([f"Worse than {args.baseline}:", *worse]))


def _command(args: Namespace, env: dict[str, str], peer_env: dict[str, str]) -> str:
    """The options that decide the figures. Variables appear by name only, since one may be a secret."""
    words = ["dlc", "bench", *(["--image", args.image] if args.image else ["--buildspec", args.buildspec])]
    for option in ("peer", "measure", "model", "quant"):
        if values := getattr(args, option):
            words += [f"--{option}", *values]
    words += ["--encoder", args.encoder] if args.encoder != samples.EMBEDDING else []
    words += ["--reranker", args.reranker] if args.reranker != samples.RERANK else []
    words += ["--cpus", f"{args.cpus:g}"] if args.cpus else []
    words += ["--memory", f"{args.memory >> 20}m"] if args.memory else []
    words += [word for name in env for word in ("--env", name)]
    words += [word for name in peer_env for word in ("--peer-env", name)]
    return shlex.join([*words, "--rounds", str(args.rounds)])
