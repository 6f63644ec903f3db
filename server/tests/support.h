#pragma once

#include "core/errors.h"
#include "core/options.h"

#include <filesystem>
#include <fstream>
#include <unistd.h>

namespace dlc {

namespace fs = std::filesystem;

// A few of llama-server's options, with one of each kind.
inline const std::vector<Option> sample_options = {
    {Option::integer, {"-c", "--ctx-size"}, {}, "LLAMA_ARG_CTX_SIZE"},
    {Option::integer, {"-np", "--parallel"}, {}, "LLAMA_ARG_N_PARALLEL"},
    {Option::toggle, {"--ui"}, {"--no-ui"}, "LLAMA_ARG_UI"},
    {Option::toggle, {"--warmup"}, {"--no-warmup"}, ""},
    {Option::presence, {"--metrics"}, {}, "LLAMA_ARG_ENDPOINT_METRICS"},
    {Option::presence, {"--no-host"}, {}, ""},
    {Option::string, {"--api-key"}, {}, "LLAMA_API_KEY"},
    {Option::string, {"--lora"}, {}, ""},
    {Option::pair, {"--layer-range"}, {}, ""},
};

struct Folder {
    Folder() {
        std::string name = fs::temp_directory_path() / "dlc-XXXXXX";
        path = mkdtemp(name.data());
    }
    ~Folder() { fs::remove_all(path); }

    fs::path write(const fs::path & name, std::string_view content) const {
        fs::create_directories((path / name).parent_path());
        std::ofstream(path / name, std::ios::binary) << content;
        return path / name;
    }

    fs::path path;
};

// The message of the Refusal or HttpError that `action` throws.
inline std::string complaint(const auto & action) {
    try {
        action();
    } catch (const Refusal & refusal) {
        return refusal.what();
    } catch (const HttpError & error) {
        return text::cat(error.status, " ", error.what());
    }
    return "no complaint";
}

} // namespace dlc

#define CHECK_COMPLAINT(expression, part)                                                                              \
    CHECK(complaint([&] { (void)(expression); }).c_str() == doctest::Contains(part))
