// How a row of keys or values is read, for each type of cache.
#pragma once

#include "attention.h"
#include "simd.h"

namespace dlc {

struct FloatRows {
    static int64_t words(int64_t length) { return 2 * length; }
    static simd::Floats read(const uint16_t * row, size_t at) { return simd::load<simd::Floats>(row + words(at)); }
};

struct HalfRows {
    static int64_t words(int64_t length) { return length; }
    static simd::Floats read(const uint16_t * row, size_t at) { return simd::to_floats(simd::load_halves(row + at)); }
};

struct ByteRows {
    static constexpr size_t block_length = 32, block_words = 1 + block_length / 2;

    static int64_t words(size_t length) { return length / block_length * block_words; }
    static simd::Floats read(const uint16_t * row, size_t at) {
        using namespace simd;
        const uint16_t * block = row + words(at);
        const Ints bytes = widen_bytes(reinterpret_cast<const int8_t *>(block + 1) + at % block_length);
        return to_floats(bytes) * to_floats(Halves{} + block[0]);
    }
};

void with_type_of(const Cache & cache, auto && use) {
    if (cache.type == Cache::f32) use(FloatRows());
    else if (cache.type == Cache::f16) use(HalfRows());
    else use(ByteRows());
}

} // namespace dlc
