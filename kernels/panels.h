// Multiplies a band of rows by a list of tokens, one panel at a time. A panel is the band's weights to a depth of 256:
// it is unpacked once, and then serves every token from the first-level cache.
#pragma once

#include "matmul.h"
#include "simd.h"

#include <span>

namespace dlc {

constexpr int tile_vectors = 2, band_rows = tile_vectors * simd::lanes, panel_depth = 256;
static_assert(band_rows <= fewest_rows);

// One token's outputs for a band.
using Sums = simd::Floats[tile_vectors];

// Where the caller will store the sums, so that those lines can be fetched while the tiles compute.
struct Outputs {
    const float * first;
    int64_t stride;
};

// Lane l of vector v has the row at `first + v * vector_stride + l * lane_stride`.
struct Band {
    const std::byte * first;
    size_t vector_stride, lane_stride;
    // The next band, as a stream of two rows for each lane. Not a pointer, since it may pass the end of the weights.
    uintptr_t coming;
    size_t coming_stride;
    Outputs outputs;
};

// A row of inputs that meets a matrix, and the row of outputs that it gives.
struct Use {
    int32_t input, output;
};

// The inputs as a tile reads them: every row's part for the first panel, then for the second, and so on.
struct ArrangedInputs {
    std::byte * parts;
    int64_t rows, depth;
};

// The code for one type of weight.
struct Kernel {
    int block_length;
    size_t block_bytes, part_bytes;
    void (*arrange)(const float * values, int depth, std::byte * part);
    // Adds to the sums.
    void (*multiply)(const Band & band, const ArrangedInputs & inputs, std::span<const Use> uses, Sums * sums);
};

const Kernel & kernel_for(WeightType type);

} // namespace dlc
