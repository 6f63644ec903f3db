"""The real cosign, against a real registry, with nothing else to reach."""

import base64
import json
import subprocess
import uuid

import pytest

from dlc.errors import BadInput, Failed, Missing
from dlc.ship import signing
from tests import programs
from tests.flows import outside

SBOM = {"bomFormat": "CycloneDX", "specVersion": "1.6", "components": [{"type": "library", "name": "llama.cpp"}]}
PROVENANCE = {
    "predicate": {
        "buildDefinition": {"buildType": "urn:dlc:build:v1", "externalParameters": {"name": "cpu"}},
        "runDetails": {"builder": {"id": "urn:dlc:builder:local"}},
    }
}


@pytest.fixture(autouse=True)
def _cosign_on_this_machine_only(monkeypatch):
    outside.on_path(monkeypatch, programs.conda("cosign", "cosign"))
    monkeypatch.setenv("COSIGN_PASSWORD", "for-tests")
    with outside.forbidden():
        yield


@pytest.fixture
def key_pair(tmp_path):
    def generate(name="cosign"):
        assert cosign("generate-key-pair", f"--output-key-prefix={tmp_path / name}").returncode == 0
        return str(tmp_path / f"{name}.key"), str(tmp_path / f"{name}.pub")

    return generate


@pytest.fixture
def pushed(engine, registry, tiny_image):
    name = f"{registry.host}/signing/{uuid.uuid4().hex}"
    tiny_image(f"{name}:v1")
    engine.sdk.images.push(name, "v1", auth_config=registry.auth_config)
    return engine.require_image(f"{name}:v1").repo_digests[0]


def cosign(*arguments):
    return subprocess.run(["cosign", *arguments], capture_output=True, text=True, check=False)


def verify(reference, public, *command):
    """The command that docs/security.md gives."""
    return cosign(*(command or ["verify"]), f"--key={public}", "--private-infrastructure", reference)


def attested(reference, public, kind):
    result = verify(reference, public, "verify-attestation", f"--type={kind}")
    assert result.returncode == 0, result.stderr
    return [json.loads(base64.b64decode(json.loads(line)["payload"])) for line in result.stdout.splitlines()]


def test_the_signature_and_attestations_verify_with_the_right_key_only(pushed, key_pair):
    (private, public), (_, other) = key_pair(), key_pair("other")
    assert "no signatures found" in verify(pushed, public).stderr
    signing.sign(pushed, private, sbom=SBOM, provenance=PROVENANCE)
    assert verify(pushed, public).returncode == 0
    assert "no matching signatures" in verify(pushed, other).stderr
    (statement,) = attested(pushed, public, "slsaprovenance1")
    assert pushed.endswith(statement["subject"][0]["digest"]["sha256"])
    assert statement["predicate"]["buildDefinition"] == PROVENANCE["predicate"]["buildDefinition"]
    signing.sign(pushed, private, sbom=SBOM)
    assert [statement["predicate"] for statement in attested(pushed, public, "cyclonedx")] == [SBOM]


def test_credentials_stand_in_for_a_docker_login(pushed, key_pair, registry, monkeypatch, tmp_path):
    private, public = key_pair()
    with monkeypatch.context() as logged_out:
        logged_out.setenv("DOCKER_CONFIG", str(tmp_path))
        with pytest.raises(Failed, match="UNAUTHORIZED"):
            signing.sign(pushed, private)
        signing.sign(pushed, private, credentials=(registry.username, registry.password))
    assert verify(pushed, public).returncode == 0


def test_a_key_that_cannot_sign_is_refused_up_front(key_pair, monkeypatch, tmp_path):
    private, public = key_pair()
    with pytest.raises(BadInput, match="has no digest"):
        signing.sign("127.0.0.1:1/a:latest", private)
    with pytest.raises(BadInput, match="cannot use the key"):
        signing.check_key(public)
    with pytest.raises(BadInput, match=r"^The key's text was given in place of its name\.$"):
        signing.check_key((tmp_path / "cosign.key").read_text())
    monkeypatch.delenv("COSIGN_PASSWORD")
    with pytest.raises(BadInput, match="decryption failed"):
        signing.check_key(private)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Missing, match="cosign is not on PATH"):
        signing.check_key(private)
