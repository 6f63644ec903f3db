"""The developer config's keys and defaults. They are those of aws/deep-learning-containers, whose files must load."""

import re
from typing import Any

from dlc.config import suites

FRAMEWORKS = ("llamacpp", "huggingface_llamacpp")
OVERRIDES = "buildspec_override"
JOB = "dlc-pr-llamacpp"

_HARDWARE_MODES = ("ei_mode", "neuron_mode", "neuronx_mode", "habana_mode")
_TRAINING_MODES = ("trcomp_mode", "huggingface_trcomp_mode", "hf_trcomp_mode")

_SECTIONS: dict[str, dict[str, Any]] = {
    "dev": {
        "partner_developer": "",
        **dict.fromkeys(("arm64_mode", "graviton_mode", "deep_canary_mode", "benchmark_mode"), False),
        **dict.fromkeys((*_HARDWARE_MODES, *_TRAINING_MODES), False),
    },
    "build": {
        "build_frameworks": ["llamacpp"],
        **dict.fromkeys(("build_training", "build_inference", "do_build", "datetime_tag"), True),
    },
    "notify": {"notify_test_failures": False, "notification_severity": "medium"},
    "test": {
        **dict.fromkeys(suites.STANDARD.values(), True),
        **dict.fromkeys((*suites.EXTRA.values(), "sagemaker_benchmark_tests"), False),
        **dict.fromkeys(("ec2_tests_on_heavy_instances", "nightly_pr_test_mode", "use_new_test_structure"), False),
        **dict.fromkeys(("safety_check_test", "ecr_scan_allowlist_feature", "enable_ipv6", "use_scheduler"), False),
        **dict.fromkeys(("sagemaker_remote_efa_instance_type", "ipv6_vpc_name"), ""),
    },
}
DEFAULTS = {key: value for section in _SECTIONS.values() for key, value in section.items()}
SECTION_OF = {key: name for name, section in _SECTIONS.items() for key in section}

INAPPLICABLE = {
    **dict.fromkeys(_HARDWARE_MODES, "it has no back end for that accelerator"),
    **dict.fromkeys(_TRAINING_MODES, "there are no training images"),
    **dict.fromkeys(("enable_ipv6", "ipv6_vpc_name"), "the suites create no VPC"),
    "partner_developer": "there are no partner builds",
    "deep_canary_mode": "there are no canaries; sagemaker_rc_tests tests a published image",
    "benchmark_mode": "ec2_benchmark_tests has taken its place",
    "datetime_tag": "a pull request's image always gets a tag with no date",
    "notify_test_failures": "dlc sends no alerts; use those of GitHub or CodeBuild",
    "safety_check_test": "the image holds no Python packages",
    "ecr_scan_allowlist_feature": "the scan always reads its allowlists",
    "use_scheduler": "each image has a CI machine of its own",
    "use_new_test_structure": "a buildspec's `tests` always narrow its suites",
}


def is_our_job(job: str) -> bool:
    return bool(re.fullmatch(r"dlc-pr-(huggingface-)?llamacpp(-.+)?", job))
