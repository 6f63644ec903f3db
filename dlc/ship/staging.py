"""From what the user typed as `--model` to an address in S3."""

from dataclasses import dataclass

from dlc.models.metadata import ModelFacts
from dlc.ship.plan import Plan


@dataclass(frozen=True)
class StagedModel:
    uri: str
    """One object, or a prefix that ends in a slash."""
    size: int
    """Of all its objects. 0 in a dry run, unless the model is on this machine."""
    facts: ModelFacts | None
    """None for an archive, and in a dry run unless the model is on this machine."""
    region: str | None = None
    """The bucket's, where it is known."""

    @property
    def is_archive(self) -> bool:
        return self.uri.endswith((".tar.gz", ".tgz"))


def stage(plan: Plan) -> StagedModel:
    """Packs the request's model if need be, and adds the steps that upload it."""
    return StagedModel(plan.request.model, 0, None)
