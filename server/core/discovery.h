// Finds the one model in a folder, as people pack them.
#pragma once

#include "gguf_header.h"

#include <optional>
#include <vector>

namespace dlc {

struct Model {
    std::vector<std::filesystem::path> shards; // in order; one for a model that is not split
    std::optional<std::filesystem::path> projector;
    GgufHeader header;
    uint64_t bytes = 0; // of the shards and the projector
};

// `place` is a folder or a file. Throws a Refusal unless there is exactly one whole model.
Model find_model(const std::filesystem::path & place);
std::filesystem::path find_adapter(const std::filesystem::path & place);

// All the files of NAME-00002-of-00003.gguf, whether or not they exist.
std::vector<std::filesystem::path> shards_of(const std::filesystem::path & file);

bool holds_gguf(const std::filesystem::path & folder);

// Whether `path` lies below `root`, once links are resolved. One with ".." in it never does.
bool is_inside(const std::filesystem::path & path, const std::filesystem::path & root);

} // namespace dlc
