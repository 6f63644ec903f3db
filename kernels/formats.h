// How a block of 32 weights meets a block of 32 inputs, for each type of weight.
//
// Each type gives the exact sums of `lanes` rows, one in each lane, in two ways. `dot` suits weights that are used
// once. For weights that serve many tokens, `unpack` turns a block into `steps` vectors, with a 32-bit word of each
// row, and each `step` multiplies one of those by the matching word of a token's inputs.
#pragma once

#include "simd.h"

namespace dlc {

constexpr int block_length = 32;

using InputBytes [[gnu::vector_size(block_length)]] = int8_t;

// The inputs, as ggml quantizes them.
struct InputBlock {
    InputBytes values;
    int32_t sum;
    float scale;

    const int8_t * half(int which) const { return reinterpret_cast<const int8_t *>(&values) + 16 * which; }
};

template <int Steps> struct InputWords {
    int32_t words[Steps];
    int32_t start; // of each sum, to cancel the offset that makes the weights unsigned
    float scale;
};

namespace formats {

using namespace simd;

// A GGUF block is a half-precision scale, and then the values.
constexpr size_t scale_bytes = 2;

inline Floats load_scales(const std::byte * blocks, size_t stride) {
    Halves scales{};
    unroll<lanes>([&](int row) { scales[row] = load<uint16_t>(blocks + row * stride); });
    return to_floats(scales);
}

// For weights that are unsigned bytes, `Offset` above their true value.
template <int Offset> struct ByteSteps {
    static constexpr int steps = 8;
    using Inputs = InputWords<steps>;

    static void arrange(const InputBlock & block, Inputs & inputs) {
        store(inputs.words, block.values);
        inputs.start = start_at(-Offset * block.sum);
        inputs.scale = block.scale;
    }

#ifdef DLC_VNNI
    static int32_t start_at(int value) { return value; }
    static Ints step(Ints sum, Ints weights, Ints inputs) { return add_dot_bytes(sum, weights, inputs); }
    static Ints total(Ints sum) { return sum; }
#else
    // Each half of a lane keeps a sum of its own. With 4-bit weights it ends within 32 * 8 * 127, so 16 bits hold it.
    static_assert(Offset <= 8);
    static int32_t start_at(int value) { return uint16_t(value); }
    static Ints step(Ints sum, Ints weights, Ints inputs) { return Ints(Words(sum) + dot_byte_pairs(weights, inputs)); }
    static Ints total(Ints sum) { return add_halves(Words(sum)); }
#endif
};

// Byte i holds value i in its low half and value i + 16 in its high half, each plus 8.
struct Q4_0 : ByteSteps<8> {
    static constexpr size_t block_bytes = scale_bytes + block_length / 2;

    static Ints low_nibbles(Ints bytes) { return bytes & 0x0f0f'0f0f; }

    static Ints dot(const std::byte * blocks, size_t stride, const InputBlock & block) {
        const Ints first = repeat_run(block.half(0)), second = repeat_run(block.half(1));
        const auto products = [&](const std::byte * from, size_t apart) {
            const Ints bytes = load_runs(from, apart);
            return total(step(step(Ints{}, low_nibbles(bytes), first), low_nibbles(bytes >> 4), second));
        };
        return sum_rows(blocks + scale_bytes, stride, products) - 8 * block.sum;
    }

    static void unpack(const std::byte * blocks, size_t stride, auto && use) {
        Ints columns[4];
        load_columns(blocks + scale_bytes, stride, columns);
        unroll<4>([&](int column) {
            use(column, low_nibbles(columns[column]));
            use(column + 4, low_nibbles(columns[column] >> 4));
        });
    }
};

struct SignedBytes {
    static constexpr size_t block_bytes = scale_bytes + block_length;

    // The multiply wants one side unsigned, so each weight hands its sign to its input.
    static Ints dot(const std::byte * blocks, size_t stride, const InputBlock & block) {
        return sum_rows(blocks + scale_bytes, stride, [&](const std::byte * from, size_t apart) {
            Ints sum{};
            unroll<2>([&](int half) {
                const Ints bytes = load_runs(from + 16 * half, apart);
                sum = add_dot_bytes(sum, abs_bytes(bytes), flip_bytes(repeat_run(block.half(half)), bytes));
            });
            return sum;
        });
    }

    static void for_each_column(const std::byte * blocks, size_t stride, auto && use) {
        unroll<2>([&](int half) {
            Ints columns[4];
            load_columns(blocks + scale_bytes + 16 * half, stride, columns);
            unroll<4>([&](int column) { use(4 * half + column, columns[column]); });
        });
    }
};

#ifdef DLC_VNNI
struct Q8_0 : SignedBytes, ByteSteps<128> {
    static void unpack(const std::byte * blocks, size_t stride, auto && use) {
        for_each_column(blocks, stride, [&](int column, Ints bytes) { use(column, bytes ^ int32_t(0x8080'8080)); });
    }
};
#else
// Products of whole bytes would overflow 16 bits, so both sides are widened. A weight moves to the upper byte of its
// 16 bits, which keeps its sign for free and makes it 256 times too large.
struct Q8_0 : SignedBytes {
    static constexpr int steps = 16;
    using Inputs = InputWords<steps>;

    static void arrange(const InputBlock & block, Inputs & inputs) {
        using Pairs [[gnu::vector_size(block_length)]] = int16_t;
        const Pairs pairs = Pairs(block.values);
        store(inputs.words, pairs << 8 >> 8); // the even values
        store(inputs.words + 8, pairs >> 8);  // the odd ones
        inputs.start = 0;
        inputs.scale = block.scale / 256;
    }

    static void unpack(const std::byte * blocks, size_t stride, auto && use) {
        for_each_column(blocks, stride, [&](int column, Ints bytes) {
            use(column, Ints(Words(bytes) << 8));
            use(column + 8, Ints(Words(bytes) & 0xff00));
        });
    }

    static Ints step(Ints sum, Ints weights, Ints inputs) { return sum + dot_shorts(weights, inputs); }
    static Ints total(Ints sum) { return sum; }
};
#endif

} // namespace formats
} // namespace dlc
