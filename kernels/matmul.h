// Weights times float inputs. The weights are read as the GGUF holds them, so they need no second copy.
#pragma once

#include "team.h"

namespace dlc {

enum class WeightType { q8_0, q4_0, q5_0, mxfp4, iq4_nl, iq4_xs, q4_k, q5_k, q6_k, f16, bf16 };

// Sends each token to some of a mixture's experts. The default is a plain matrix: one expert, which every token uses.
struct Routing {
    const int32_t * choices = nullptr; // `used` experts for each token; -1 gives zeros
    size_t token_stride = 0;
    int64_t experts = 1, used = 1;
    int64_t inputs_per_token = 1; // 1, or `used` if each choice has inputs of its own
};

struct Product {
    WeightType type;
    const std::byte * weights; // for each expert, `rows` rows of `depth` values, with no gaps
    const float * inputs;      // rows of `depth` values
    float * outputs;           // `rows` values for each choice of each token
    int64_t rows, depth, tokens;
    Routing routing{};
    // A plain matrix can finish its outputs while they are in the cache.
    const float * biases = nullptr; // one for each row
    bool applies_gelu = false;
};

constexpr int64_t fewest_rows = 32, depth_unit = 32;

size_t scratch_bytes(const Product & product, int threads);

// Every member of the team calls it. A token's outputs depend neither on the other tokens nor on the team's size.
void multiply(const Product & product, const Team & team);

} // namespace dlc
