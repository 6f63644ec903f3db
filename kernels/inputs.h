// Rounds a token's inputs to whole numbers.
#pragma once

#include "simd.h"

#include <algorithm>
#include <cmath>

namespace dlc {

constexpr int block_length = 32;

using InputBytes [[gnu::vector_size(block_length)]] = int8_t;
using InputShorts [[gnu::vector_size(block_length)]] = int16_t;

inline float largest_size(const float * values, int length) {
    using namespace simd;
    constexpr int parts = block_length / lanes;
    Floats largest[parts] = {};
    for (int at = 0; at < length; at += block_length)
        unroll<parts>(
            [&](int part) { largest[part] = max(largest[part], abs(load<Floats>(values + at + part * lanes))); });
    unroll<parts - 1>([&](int part) { largest[0] = max(largest[0], largest[part + 1]); });
    return fold(largest[0], max)[0];
}

inline InputBytes round_block(const float * values, float factor) {
    using namespace simd;
    Ints rounded[block_length / lanes];
    unroll<block_length / lanes>(
        [&](int part) { rounded[part] = round_to_ints(load<Floats>(values + part * lanes) * factor); });
    return InputBytes(to_bytes(rounded));
}

// Returns the scale, which gives the values a Euclidean length just under 2^15. So each fits 16 bits, and the dot
// product of two such runs fits 32. Of 256 values, the error is about that of half precision.
float round_to_shorts(auto && read, int length, int32_t * words) {
    using namespace simd;
    constexpr int parts = block_length / lanes;
    constexpr float smallest_length = 1e-15f; // the squares of much smaller values vanish
    Floats squares[parts] = {};
    for (int at = 0; at < length; at += block_length)
        unroll<parts>([&](int part) { squares[part] += read(at + part * lanes) * read(at + part * lanes); });
    unroll<parts - 1>([&](int part) { squares[0] += squares[part + 1]; });
    const float scale = std::max(std::sqrt(fold(squares[0], std::plus())[0]), smallest_length) / 32760;
    const auto rounded = [&, factor = 1 / scale](int at) { return round_to_ints(read(at) * factor); };
    for (int at = 0; at < length; at += 2 * lanes) store(words + at / 2, to_shorts(rounded(at), rounded(at + lanes)));
    return scale;
}

// Over a run of 32-bit words, the sum of their lower two bytes and that of their upper two.
struct ByteSums {
    int lower, upper;

    ByteSums operator+(ByteSums other) const { return {lower + other.lower, upper + other.upper}; }
    int total() const { return lower + upper; }
};

// Of the first 16 bytes, and of the rest.
inline std::pair<ByteSums, ByteSums> sum_halves(InputBytes bytes) {
    using Words [[gnu::vector_size(block_length)]] = int32_t;
    InputShorts sums = (InputShorts(bytes) << 8 >> 8) + (InputShorts(bytes) >> 8);
    sums += InputShorts(__builtin_shuffle(Words(sums), Words{2, 3, 0, 1, 6, 7, 4, 5}));
    sums += InputShorts(__builtin_shuffle(Words(sums), Words{1, 0, 3, 2, 5, 4, 7, 6}));
    return {{sums[0], sums[1]}, {sums[8], sums[9]}};
}

} // namespace dlc
