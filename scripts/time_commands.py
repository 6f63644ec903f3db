"""Times `dlc plan` on buildspecs of growing size, and a build with nothing changed. Run it after `make image`."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS = 7
HEAD = """\
version: &VERSION "1.0"
shared: &SHARED
  repository: team/llamacpp
  docker_file: Dockerfile
  device_type: cpu
images:
"""
IMAGE = """\
  Image{number}:
    <<: *SHARED
    tag: !join [*VERSION, "-{number}"]
    labels: {{com.example.number: "{number}"}}
"""


def report(title: str, *arguments: str | Path) -> None:
    seconds = []
    for _ in range(RUNS):
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "dlc", *arguments], check=True, capture_output=True)
        seconds.append(time.perf_counter() - started)
    print(f"{title:<28}{statistics.median(seconds):.2f} s")


def main() -> None:
    report("build, nothing changed", "build", "--buildspec", "cpu.yml")
    report("plan, cpu.yml", "plan", "--buildspec", "cpu.yml")
    with tempfile.TemporaryDirectory() as folder:
        buildspec = Path(folder, "buildspec.yml")
        buildspec.with_name("Dockerfile").write_text("FROM scratch\n")
        for count in (50, 100, 200):
            buildspec.write_text(HEAD + "".join(IMAGE.format(number=number) for number in range(count)))
            report(f"plan, {count} images", "plan", "--buildspec", buildspec)


if __name__ == "__main__":
    main()
