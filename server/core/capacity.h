// Chooses how many requests run side by side, and how much context each gets.
#pragma once

#include "gguf_header.h"

#include <functional>
#include <optional>
#include <vector>

namespace dlc {

struct Shape {
    int slots;
    int context; // tokens for each request

    bool operator==(const Shape &) const = default;
};

struct Wishes {
    std::optional<int> slots;
    std::optional<int> context;
    int trained_context;
};

// The shapes that respect `wishes`, smallest first. Memory buys a usable context first, then a few slots, then the
// whole context, then more slots.
std::vector<Shape> ladder(const Wishes & wishes);

// The last shape that fits, or else the first. `fits` is slow, so it is asked only a few times.
Shape largest_fitting(const std::vector<Shape> & shapes, const std::function<bool(Shape)> & fits);

// The memory for one of several models in a container, judged without loading it.
uint64_t memory_share(const GgufHeader & header, uint64_t weights, const Wishes & wishes, uint64_t container);

} // namespace dlc
