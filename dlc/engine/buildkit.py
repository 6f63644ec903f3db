"""Runs BuildKit through a docker client; the SDK cannot drive it."""

import os
import re
import shutil
import signal
import subprocess
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dlc import files
from dlc.errors import DlcError, Failed, Missing
from dlc.progress import Update

# From this version on, the client needs the buildx plugin for BuildKit.
_FIRST_CLIENT_WITHOUT_BUILDKIT = 23
_EXCERPT_LINES = 40


@dataclass(frozen=True)
class Client:
    command: tuple[str, ...]
    description: str


@dataclass(frozen=True)
class BuildRequest:
    context: Path
    """Holds the Dockerfile."""
    platform: str
    log: Path
    stage: str | None = None
    arguments: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    secrets: Mapping[str, str] = field(default_factory=dict)
    """By id. No layer, label, log or command line holds them."""
    inherited: tuple[str, ...] = ()
    """Build arguments whose values the client takes from the environment."""


def find_client() -> Client:
    """The first docker on PATH that can drive BuildKit, which need not be the first docker."""
    programs = (shutil.which("docker", path=folder) for folder in os.get_exec_path())
    for program in dict.fromkeys(filter(None, programs)):
        if (buildx := _output_of(program, "buildx", "version")) is not None:
            # An attestation would make the image an OCI index, which SageMaker refuses.
            return Client((program, "buildx", "build", "--load", "--provenance=false"), buildx)
        version = _output_of(program, "--version") or ""
        major = re.search(r"Docker version (\d+)", version)
        if major and int(major[1]) < _FIRST_CLIENT_WITHOUT_BUILDKIT:
            return Client((program, "build"), version)
    raise Missing("No docker client on PATH can drive BuildKit.", "Install the buildx plugin. `make setup` does so.")


def _output_of(*command: str) -> str | None:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return result.stdout.strip() if result.returncode == 0 else None


def build(request: BuildRequest, update: Update) -> str:
    """Returns the id of the new image, which has no tag yet."""
    with files.scratch_folder(request.context.parent) as scratch:
        command = [*find_client().command, "--progress=plain", "--network=host", f"--platform={request.platform}"]
        command += [f"--iidfile={scratch / 'id'}", *([f"--target={request.stage}"] if request.stage else [])]
        command += [f"--build-arg={name}={value}" for name, value in request.arguments.items()]
        command += [f"--build-arg={name}" for name in request.inherited]
        command += [f"--label={name}={value}" for name, value in request.labels.items()]
        for name, content in request.secrets.items():
            (scratch / name).write_text(content)
            command.append(f"--secret=id={name},src={scratch / name}")
        _run([*command, str(request.context)], request.log, update)
        return (scratch / "id").read_text().strip()


def _run(command: list[str], log: Path, update: Update) -> None:
    output = BuildOutput()
    log.parent.mkdir(parents=True, exist_ok=True)
    with (
        log.open("w", buffering=1) as log_file,
        subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | {"DOCKER_BUILDKIT": "1"},
            text=True,
            errors="replace",
        ) as process,
    ):
        try:
            for raw_line in process.stdout or ():
                line = re.sub(r"://[^/\s@]+@", "://***@", raw_line)
                log_file.write(line)
                if status := output.read(line.rstrip()):
                    update(status)
        except BaseException:
            process.send_signal(signal.SIGINT)  # BuildKit cancels the step, and keeps the compiler cache
            raise
    if process.returncode:
        raise output.failure(log)


class BuildOutput:
    """Follows BuildKit's plain progress, in which each line starts with the number of its step."""

    def __init__(self) -> None:
        self._stages: dict[str, str] = {}
        self._lines: defaultdict[str, deque[str]] = defaultdict(lambda: deque(maxlen=2000))
        self._failed_step = ""

    def read(self, line: str) -> str | None:
        """Returns a status to show, when the line changes it."""
        match = re.match(r"#(\d+) (.*)", line)
        if not match:
            self._lines[""].append(line)
            return None
        step, text = match.groups()
        if stage := re.match(r"\[(?:linux/\S+ )?([\w.-]+) +\d+/\d+\]", text):
            self._stages[step] = stage[1]
            return f"stage {stage[1]}"
        if text.startswith("ERROR") and "cancel" not in text and not self._failed_step:
            self._failed_step = step
        if printed := re.match(r"\d+\.\d+ (.*)", text):
            self._lines[step].append(printed[1])
            if count := re.match(r"\[(\d+)/(\d+)\]", printed[1]):
                return f"stage {self._stages.get(step, '?')}, compiled {count[1]} of {count[2]}"
        return None

    def failure(self, log: Path) -> DlcError:
        lines = list(self._lines[self._failed_step] or self._lines[""])
        whole, see_log = "\n".join([*lines, *self._lines[""]]).lower(), f"The full log is {log}"
        if "no space left on device" in whole:
            return Missing("The disk is full.", f"Free some space and build again; compiled files are kept. {see_log}")
        if "killed signal terminated program" in whole:
            return Missing("The compiler ran out of memory.", f"Set DLC_JOBS to fewer jobs. {see_log}")
        # Ninja and CMake mark where the cause starts; what follows it is mostly noise.
        start = next((i for i, line in enumerate(lines) if line.startswith(("FAILED:", "CMake Error"))), None)
        excerpt = lines[-_EXCERPT_LINES:] if start is None else lines[start : start + _EXCERPT_LINES]
        shown = "\n".join(f"  {line[:400]}" for line in excerpt if not line.startswith("ccache "))
        stage = self._stages.get(self._failed_step)
        return Failed(f"The build failed{f' in stage {stage}' if stage else ''}:\n{shown}", see_log)
