"""What a command that ran in this process printed."""

import json
from dataclasses import dataclass


@dataclass(frozen=True)
class Printed:
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)
