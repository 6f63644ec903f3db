"""Hugging Face's and AWS's variables, llama.cpp's own and plain flags all work, in one order of precedence."""

import pytest

from .support import context_per_request

# From the strongest to the weakest.
PREFIXES = ("SM_LLAMACPP_", "SM_LLAMA_CPP_", "LLAMA_ARG_")


def test_precedence(serve, models):
    """Each of four settings is given by one source and by all the weaker ones."""
    env = {}
    for strongest, name in enumerate(["TOP_K", "CTX_SIZE", "ALIAS", "TAGS"]):
        for rank, prefix in enumerate(PREFIXES, 1):
            if rank >= strongest:
                env[prefix + name] = str(256 * (rank + 1))
    server = serve(models.chat, "serve", "--top-k", "256", env=env)
    assert server.props()["default_generation_settings"]["params"]["top_k"] == 256
    assert context_per_request(server) == 512
    (model,) = server.get("/v1/models").json()["data"]
    assert (model["aliases"], model["tags"]) == (["768"], ["1024"])


def test_llama_cpps_config_file_beats_our_defaults_and_yields_to_variables(serve, models, pack):
    mounts = {"/etc/llama.cpp": pack({"config.ini": b"[*]\nctx-size = 512\nparallel = 2\n"})}
    server = serve(models.chat, mounts=mounts, env={"LLAMA_ARG_N_PARALLEL": "3"})
    assert (context_per_request(server), server.props()["total_slots"]) == (512, 3)


@pytest.mark.parametrize("prefix", PREFIXES)
def test_values_arrive_unchanged_and_false_turns_a_feature_off(serve, models, prefix):
    alias = """it's "my" $HOME  * \\n `é` --x=1"""
    template = "{% for message in messages %}\n{{ message['content'] }}  \"$1\"\n{% endfor %}"
    switch = "ENDPOINT_" if prefix == "LLAMA_ARG_" else ""
    env = {"ALIAS": alias, "CHAT_TEMPLATE": template, f"{switch}SLOTS": "false", f"{switch}METRICS": "false"}
    server = serve(models.embedding, env={prefix + name: value for name, value in env.items()})
    assert (server.props()["model_alias"], server.props()["chat_template"]) == (alias, template)
    assert (server.get("/slots").status_code, server.get("/metrics").status_code) == (501, 501)


@pytest.mark.parametrize(("value", "on"), [("", True), ("True", True), ("1", True), ("off", False)])
def test_a_switch_takes_the_usual_words(serve, models, value, on):
    props = serve(models.embedding, env={"SM_LLAMACPP_PROPS": value, "SM_LLAMA_CPP_NO_SLOTS": value}).props()
    assert (props["endpoint_props"], props["endpoint_slots"]) == (on, not on)


@pytest.mark.parametrize(
    "env",
    [
        {"SAGEMAKER_BIND_TO_PORT": "9000", "SM_LLAMA_CPP_PORT": "9001"},
        {"SM_LLAMA_CPP_PORT": "9000", "LLAMACPP_SAGEMAKER_PORT": "9001"},
        {"LLAMACPP_SAGEMAKER_PORT": "9000"},
    ],
    ids=lambda env: next(iter(env)),
)
def test_the_port(serve, models, env):
    assert serve(models.embedding, env=env, port=9000).get("/ping").status_code == 200


@pytest.mark.parametrize("name", ["DLC_MODEL_DIR", "SM_LLAMA_CPP_MODEL_DIR", "SM_LLAMACPP_MODEL_DIR"])
def test_the_model_folder(serve, models, name):
    server = serve(env={name: "/elsewhere"}, mounts={"/elsewhere": models.embedding})
    assert server.props()["model_path"].startswith("/elsewhere/")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("SM_LLAMACPP_CTX_SZIE", "SM_LLAMACPP_CTX_SIZE"),
        ("SM_LLAMA_CPP_THREDS", "SM_LLAMA_CPP_THREADS"),
        ("LLAMA_ARG_N_PARALEL", "LLAMA_ARG_N_PARALLEL"),
        ("DLC_MAX_QUEU", "DLC_MAX_QUEUE"),
    ],
)
def test_a_variable_that_means_nothing_stops_the_start(refused, models, typed, meant):
    reason = refused(models.embedding, env={typed: "1"})
    assert typed in reason and meant in reason


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SM_LLAMACPP_CTX_SIZE", "large"),
        ("SM_LLAMACPP_METRICS", "maybe"),
        ("DLC_DRAIN_SECONDS", "-1"),
        ("SAGEMAKER_BIND_TO_PORT", "70000"),
    ],
)
def test_a_value_that_means_nothing_stops_the_start(refused, models, name, value):
    assert name in refused(models.embedding, env={name: value})
