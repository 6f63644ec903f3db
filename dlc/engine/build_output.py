"""What a build's output says of its progress, and of why it failed."""

import re
from collections import defaultdict, deque
from pathlib import Path

from dlc.errors import DlcError, Failed, Missing

_EXCERPT_LINES = 40


class BuildOutput:
    """Follows BuildKit's plain progress, in which each line starts with the number of its step."""

    def __init__(self, *, locked: bool = False) -> None:
        self._locked = locked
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
        if self._locked and re.search("no installation candidate|unmet dependencies", whole):
            fix = "Point DLC_DEBIAN_MIRROR at a snapshot from the lock's day, or run `dlc lock` again."
            see_log = f"The mirror no longer has a version that the lock names. {fix} {see_log}"
        return Failed(f"The build failed{f' in stage {stage}' if stage else ''}:\n{shown}", see_log)
