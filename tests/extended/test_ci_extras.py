"""The suites that only `dlc ci run` has. Each boots a model, so they are outside the default run."""

from pathlib import Path

from dlc.config import developer
from tests.flows.conftest import aws, dlc, moto_url, registry_server, state  # noqa: F401
from tests.flows.test_ci import add_aws_buildspec, repository  # noqa: F401

CONFIG = '[test]\nsagemaker_remote_efa_instance_type = "ml.p5.48xlarge"\n'


def test_rc_efa_and_benchmark_with_ecr(repository, dlc, aws):  # noqa: F811
    add_aws_buildspec(repository, suites="security, sagemaker, benchmark")
    repository.write({developer.FILE_NAME: CONFIG})
    dlc("dev", "-t", "security", "rc", "efa", "benchmark")
    (image,) = dlc("ci", "run", "--pr", 9, "--registry", "ecr", "--json").json["images"]
    steps = {step["name"]: step for step in image["steps"]}
    assert [steps[name]["status"] for name in ("efa", "benchmark", "publish", "rc")] == ["passed"] * 4
    assert "ml.p5.48xlarge" in steps["efa"]["detail"]
    assert image["published"] in steps["rc"]["detail"]
    written = {path.name for path in Path("reports/serving-buildspec-flow").iterdir()}
    assert written >= {"efa.xml", "rc.xml", "bench.json"}
