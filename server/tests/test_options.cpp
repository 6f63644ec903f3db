#include "core/options.h"
#include "support.h"

#include <doctest/doctest.h>

using namespace dlc;

namespace {

using Words = std::vector<std::string>;

Options options(const Environment & environment, const Words & arguments = {}) {
    return {sample_options, arguments, environment};
}

} // namespace

TEST_CASE("each source of options beats the next") {
    Environment environment = {{"LLAMA_ARG_CTX_SIZE", "1"}};
    CHECK(options(environment).value("-c") == "1");
    environment["SM_LLAMA_CPP_CTX_SIZE"] = "2";
    CHECK(options(environment).value("-c") == "2");
    environment["SM_LLAMACPP_CTX_SIZE"] = "3";
    CHECK(options(environment).variables() == Environment{{"LLAMA_ARG_CTX_SIZE", "3"}});

    const auto flagged = options(environment, {"--ctx_size=4"});
    CHECK(flagged.arguments() == Words{"--ctx-size", "4"});
    CHECK(flagged.variables().empty());
    CHECK(flagged.consumed_variables().size() == 3);
}

TEST_CASE("false turns a feature off, however the flag is spelt") {
    CHECK(options({{"SM_LLAMACPP_WARMUP", " False "}}).arguments() == Words{"--no-warmup"});
    CHECK(options({{"SM_LLAMACPP_NO_WARMUP", "false"}}).arguments() == Words{"--warmup"});
    CHECK(options({{"SM_LLAMACPP_WARMUP", ""}}).arguments() == Words{"--warmup"});
    CHECK(options({{"SM_LLAMACPP_HOST", "false"}}).arguments() == Words{"--no-host"});
    CHECK(options({{"SM_LLAMACPP_NO_HOST", "false"}}).arguments().empty());
    CHECK(options({{"LLAMA_ARG_NO_UI", "false"}}).value("--ui") == "true");
    CHECK(options({{"LLAMA_ARG_ENDPOINT_METRICS", "1"}, {"SM_LLAMA_CPP_METRICS", "off"}}).value("--metrics") ==
          "false");
}

TEST_CASE("values arrive unchanged, and secrets stay out of the flags") {
    const auto given = options({{"SM_LLAMACPP_API_KEY", " a \"b\" $c\n"}, {"SM_LLAMACPP_LORA", "true"}});
    CHECK(given.variables() == Environment{{"LLAMA_API_KEY", " a \"b\" $c\n"}});
    CHECK(given.arguments() == Words{"--lora", "true"});
    CHECK(options({{"SM_LLAMACPP_LAYER_RANGE", "1 5"}}).arguments() == Words{"--layer-range", "1", "5"});
    CHECK(options({}, {"--lora", "a", "--lora", "--ui"}).arguments() == Words{"--lora", "a", "--lora", "--ui"});
}

TEST_CASE("a mistake is named with its fix") {
    CHECK_COMPLAINT(options({{"SM_LLAMACPP_CTX_SIZ", "1"}}), "Did you mean SM_LLAMACPP_CTX_SIZE?");
    CHECK_COMPLAINT(options({{"LLAMA_ARG_PARALLEL", "1"}}), "Did you mean LLAMA_ARG_N_PARALLEL?");
    CHECK_COMPLAINT(options({{"SM_LLAMACPP_CTX_SIZE", "4k"}}), "SM_LLAMACPP_CTX_SIZE is '4k'");
    CHECK_COMPLAINT(options({{"SM_LLAMACPP_UI", "maybe"}}), "true or false");
    CHECK_COMPLAINT(options({}, {"--paralel", "2"}), "Did you mean --parallel?");
    CHECK_COMPLAINT(options({}, {"-c"}), "-c needs a value");
    CHECK_COMPLAINT(options({}, {"train"}), "not a command");
}

TEST_CASE("our own settings") {
    const auto settings = Settings::read({{"DLC_DRAIN_SECONDS", " 1.5\r"},
                                          {"DLC_MEMORY_MB", "8192"},
                                          {"SAGEMAKER_MULTI_MODEL", "True"},
                                          {"SM_LLAMA_CPP_MODEL_DIR", "/models"},
                                          {"DLC_CHAT_SERVICE_HOST", "a Kubernetes service link"}});
    CHECK(settings.drain == Seconds(1.5));
    CHECK(settings.memory == 8192 * MiB);
    CHECK(settings.multi_model);
    CHECK(settings.model_folder == "/models");

    CHECK_COMPLAINT(Settings::read({{"DLC_DRAIN_SECOND", "1"}}), "Did you mean DLC_DRAIN_SECONDS?");
    CHECK_COMPLAINT(Settings::read({{"DLC_MAX_QUEUE", "1.5"}}), "whole number from 0 to 512");
    CHECK_COMPLAINT(Settings::read({{"DLC_CPUS", "nan"}}), "DLC_CPUS is 'nan'");
}
