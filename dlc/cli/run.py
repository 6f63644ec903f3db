import re
import socket
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from threading import Thread
from typing import Any

from dlc.cli import containers
from dlc.config.settings import read_settings
from dlc.engine.client import Engine
from dlc.errors import BadInput, DlcError, Failed, Missing
from dlc.models.pack import PackOptions, pack
from dlc.progress import Progress
from dlc.verify.launcher import Launcher, is_foreign
from dlc.verify.runtime_api import runtime_api
from dlc.verify.server import PORT, Server, wait_for

# SageMaker's own wait between SIGTERM and SIGKILL.
_STOP_SECONDS = 30
_BIND_TO_PORT = "SAGEMAKER_BIND_TO_PORT"
_MIB = 1 << 20


def configure(parser: ArgumentParser) -> None:
    containers.configure(parser)
    parser.add_argument("--model", required=True, help="a GGUF, a folder or a hub id; weights are converted and cached")
    parser.add_argument("--settings", metavar="FILE", type=Path, help="server settings in a file; --env wins over it")
    parser.add_argument("--cpus", type=_cpus, help="a CPU limit, such as 2 or 0.5")
    parser.add_argument(
        "--memory", metavar="SIZE", type=_bytes, help="a memory limit, such as 2g; a number alone is MiB"
    )
    parser.add_argument(
        "--port", type=_port, default=PORT, help="on loopback; 0 takes a free one (default: %(default)s)"
    )
    explanation = "also serve SageMaker's runtime API, for boto3"
    parser.add_argument("--runtime-api", metavar="PORT", type=_port, nargs="?", const=0, help=explanation)
    parser.add_argument("flags", metavar="-- FLAG", nargs="*", help="llama-server's own flags")


def run(args: Namespace) -> None:
    env = (read_settings(args.settings) if args.settings else {}) | containers.environment(args)
    inner_port, (plan, *other_plans) = _inner_port(env), containers.chosen_plans(args)
    if other_plans:
        raise BadInput(f"{args.buildspec} describes several images.", "Choose one with --set, or name it with --image.")
    _require_free(args.port, "--port")
    _require_free(args.runtime_api, "--runtime-api")
    engine, progress = Engine(), Progress()
    limits = _limits(args, engine)
    reference, image = containers.chosen_image(args, plan, engine, progress)
    model = pack(args.model, progress, PackOptions(split_megabytes=None), engine)
    if model.facts is None:
        raise BadInput(f"{args.model} is an adapter, not a model.", "Name the model that it belongs to.")
    if is_foreign(engine, image):
        progress.warn(f"{reference} is for {image.architecture}, so it runs under QEMU, slowly.")
    with ExitStack() as stack:
        launch = stack.enter_context(Launcher(engine, image, env | {_BIND_TO_PORT: str(inner_port)}))
        placement: dict[str, Any] = {"mounts": model.mounts(), "port": inner_port, "host_port": args.port}
        server = launch(None, "serve", *args.flags, ready=False, **placement, **limits)
        log = Thread(target=_copy_log, args=(server, progress), daemon=True)
        log.start()
        try:
            if _becomes_ready(server):
                print(f"Serving on {server.url}", flush=True)
                if args.runtime_api is not None:
                    url = stack.enter_context(runtime_api(server.url, args.runtime_api))
                    print(f"SageMaker runtime API on {url}", flush=True)
            status = server.container.wait()
        except KeyboardInterrupt:
            progress.note("Stopping when the running requests end. Press Ctrl-C again to stop now.")
            if server.container.running:
                server.container.signal()
            status = server.wait(_STOP_SECONDS)
        log.join(5)
        if status:
            raise _failure(server, status)


def _becomes_ready(server: Server) -> bool:
    wait_for(lambda: server.health() == 200 or not server.container.running, "the server", float("inf"))
    return server.container.running


def _copy_log(server: Server, progress: Progress) -> None:
    try:
        for text in server.container.follow_logs():
            progress.stream.write(text)
            progress.stream.flush()
    except DlcError as error:
        progress.warn(error.message)


def _failure(server: Server, status: int) -> DlcError:
    if server.container.state["OOMKilled"]:
        return Missing("The server ran out of memory.", "Raise --memory, or set a smaller --ctx-size after `--`.")
    kind = {error.exit_status: error for error in (BadInput, Missing)}.get(status, Failed)
    return kind(f"The server stopped with status {status}.", "Its log is above.")


def _limits(args: Namespace, engine: Engine) -> dict[str, Any]:
    if args.cpus and args.cpus > engine.info["NCPU"]:
        raise BadInput(f"--cpus is {args.cpus:g}, and the engine has {engine.info['NCPU']}.", "Ask for fewer.")
    cpus = {"nano_cpus": round(args.cpus * 1e9)} if args.cpus else {}
    # An endpoint has no swap.
    return cpus | ({"mem_limit": args.memory, "memswap_limit": args.memory} if args.memory else {})


def _inner_port(env: Mapping[str, str]) -> int:
    try:
        return _port(env.get(_BIND_TO_PORT, "0")) or PORT
    except ArgumentTypeError as error:
        raise BadInput(f"{_BIND_TO_PORT}: {error}.", "To choose the port on this machine, use --port.") from None


def _require_free(port: int | None, option: str) -> None:
    """Known now, this is not found out after a long download."""
    try:
        socket.create_server(("127.0.0.1", port or 0)).close()
    except PermissionError:
        pass  # the engine may bind what we may not
    except OSError:
        raise Missing(f"Port {port} is in use.", f"Choose another with {option}; 0 takes a free one.") from None


def _port(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", text.strip()) or int(text) > 65535:
        raise ArgumentTypeError(f"'{text}' is not a port from 0 to 65535")
    return int(text)


def _cpus(text: str) -> float:
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", text.strip()) or float(text) < 0.01:
        raise ArgumentTypeError(f"'{text}' is not a number of CPUs, 0.01 or more")
    return float(text)


def _bytes(text: str) -> int:
    size = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) *(?:([mg])i?b?)?", text.strip().lower())
    if not size or (mebibytes := float(size[1]) * (1024 if size[2] == "g" else 1)) < 32:
        raise ArgumentTypeError(f"'{text}' is not a size of 32 MiB or more, such as 512m or 2g")
    return round(mebibytes * _MIB)
