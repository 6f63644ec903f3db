from argparse import ArgumentParser, Namespace

from dlc.cli import deployments


def configure(parser: ArgumentParser) -> None:
    deployments.add_deployment(parser)
    parser.add_argument("--since", metavar="TIME", type=deployments.seconds, default=3600, help="default: 1h")
    parser.add_argument("--follow", "-f", action="store_true", help="keep printing new lines")


def run(args: Namespace) -> None:
    platform, deployment = deployments.connect(args)
    empty = True
    for line in platform.logs(deployment, since=args.since, follow=args.follow):
        empty = False
        print(line, flush=args.follow)
    if empty:
        platform.progress.note("The log has no lines from that time. --since looks further back.")
