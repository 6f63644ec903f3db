// Quantized weights times float inputs. The weights are read as the GGUF holds them, so they need no second copy.
#pragma once

#include "team.h"

namespace dlc {

enum class WeightType { q8_0, q4_0 };

struct Product {
    WeightType type;
    const std::byte * weights; // `rows` rows of `depth` values, with no gaps
    const float * inputs;      // `depth` values for each token
    float * outputs;           // `rows` values for each token
    int64_t rows, depth, tokens;
};

constexpr int64_t fewest_rows = 32;

size_t scratch_bytes(const Product & product, int threads);

// Every member of the team calls it. A token's outputs depend neither on the other tokens nor on the team's size.
void multiply(const Product & product, const Team & team);

} // namespace dlc
