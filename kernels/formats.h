// How a GGUF stores each type of weight, and which tile multiplies it.
//
// `unpack` reads one block from each of `lanes` rows that lie `stride` apart. For each group of the block, it calls
// `use(group, scale, word_at)`, and `word_at(step)` gives the weights of a step. It returns the block's header.
#pragma once

#include "tiles.h"

namespace dlc::formats {

using namespace simd;
using namespace tiles;

// The 32-bit columns of `Bytes` bytes of each row.
template <int Bytes> struct Columns {
    Ints runs[Bytes / 16][4];

    Columns(const std::byte * rows, size_t stride) {
        unroll<Bytes / 16>([&](int run) { load_columns(rows + 16 * run, stride, runs[run]); });
    }

    Ints operator[](int column) const { return runs[column / 4][column % 4]; }
};

constexpr int32_t in_each_byte(uint8_t bits) { return int32_t(0x0101'0101u * bits); }

inline Ints low_nibbles(Ints bytes) { return bytes & in_each_byte(0x0f); }
inline Ints high_nibbles(Ints bytes) { return low_nibbles(bytes >> 4); }
inline Ints nibbles(Ints bytes, bool high) { return high ? high_nibbles(bytes) : low_nibbles(bytes); }

// Of 32 values in 16 bytes: byte i has value i in its low half, and value i + 16 in its high half.
inline Ints nibble_word(const Columns<16> & codes, int step) { return nibbles(codes[step % 4], step / 4); }

// Most blocks start with their scale, in half precision.
inline Floats leading_scale(const std::byte * blocks, size_t stride) {
    return to_floats(load_first_halves(blocks, stride));
}

struct Q8_0 {
    using Tile = WholeBytes;
    static constexpr int length = 32, bytes = 2 + 32;

    static Nothing unpack(const std::byte * blocks, size_t stride, auto && use) {
        const Columns<32> values(blocks + 2, stride);
        use(0, leading_scale(blocks, stride), [&](int step) { return values[step] ^ in_each_byte(0x80); });
        return {};
    }
};

struct Q4_0 {
    using Tile = Blocks<8>;
    static constexpr int length = 32, bytes = 2 + 16;

    static Nothing unpack(const std::byte * blocks, size_t stride, auto && use) {
        const Columns<16> values(blocks + 2, stride);
        use(0, leading_scale(blocks, stride), [&](int step) { return nibble_word(values, step); });
        return {};
    }
};

// The scale, then each value's fifth bit, then the nibbles.
struct Q5_0 {
    using Tile = Blocks<16>;
    static constexpr int length = 32, bytes = 2 + 4 + 16;

    static Nothing unpack(const std::byte * blocks, size_t stride, auto && use) {
        const Columns<16> values(blocks + 6, stride);
        const Ints fifth_bits = Columns<16>(blocks + 2, stride)[0];
        use(0, leading_scale(blocks, stride), [&](int step) {
            const Ints mask = splat(int32_t(0x0804'0201u << step % 2 * 4));
            return nibble_word(values, step) |
                   (bytes_with_bits(repeat_byte(fifth_bits, step / 2), mask) & in_each_byte(0x10));
        });
        return {};
    }
};

// An exponent, then 4-bit floating-point numbers. The table holds twice their values plus 16, to share Q5_0's tile.
struct MXFP4 {
    using Tile = Blocks<16>;
    static constexpr int length = 32, bytes = 1 + 16;
    static constexpr uint8_t table[16] = {16, 17, 18, 19, 20, 22, 24, 28, 16, 15, 14, 13, 12, 10, 8, 4};

    static Nothing unpack(const std::byte * blocks, size_t stride, auto && use) {
        const Columns<16> codes(blocks + 1, stride);
        const Ints exponent = Columns<16>(blocks, stride)[0] & 0xff;
        const Floats scale = Floats(exponent < 2 ? (exponent + 1) << 21 : (exponent - 1) << 23); // 2^(exponent - 128)
        use(0, scale, [&](int step) { return look_up(table, nibble_word(codes, step)); });
        return {};
    }
};

// Codes for values that lie closer together near 0. The table holds those plus 128.
struct IQ4_NL {
    using Tile = WholeBytes;
    static constexpr int length = 32, bytes = 2 + 16;
    static constexpr uint8_t table[16] = {1, 24, 45, 63, 79, 93, 106, 118, 129, 141, 153, 166, 181, 197, 217, 241};

    static Nothing unpack(const std::byte * blocks, size_t stride, auto && use) {
        const Columns<16> codes(blocks + 2, stride);
        use(0, leading_scale(blocks, stride), [&](int step) { return look_up(table, nibble_word(codes, step)); });
        return {};
    }
};

// Eight groups of IQ4_NL's codes, after the scale and the upper 2 and lower 4 bits of each group's own scale.
struct IQ4_XS {
    using Tile = WholeBytes;
    static constexpr int length = 256, bytes = 2 + 2 + 4 + 128;

    static Nothing unpack(const std::byte * blocks, size_t stride, auto && use) {
        const Columns<16> start(blocks, stride);
        const Floats scale = low_halves(start[0]);
        for (int group = 0; group < 8; group++) {
            const Ints upper = start[0] >> (16 + 2 * group) & 3, lower = start[1] >> 4 * group & 15;
            const Columns<16> codes(blocks + 8 + 16 * group, stride);
            use(group, scale * to_floats((upper << 4 | lower) - 32),
                [&](int step) { return look_up(IQ4_NL::table, nibble_word(codes, step)); });
        }
        return {};
    }
};

// The first 16 bytes of Q4_K and Q5_K: two scales in half precision, then a 6-bit scale and minimum for each 32 values.
// Those of the last four have their upper 2 bits in the spare bits of the first four.
template <class Tile> typename Tile::Header unpack_header(const std::byte * blocks, size_t stride, Ints (&factors)[8]) {
    const Columns<16> start(blocks, stride);
    const auto lower_bits = [](Ints bytes) { return bytes & in_each_byte(0x3f); };
    const auto spare_bits = [](Ints bytes) { return bytes >> 2 & in_each_byte(0x30); };
    const Ints scales[] = {lower_bits(start[1]), spare_bits(start[1]) | low_nibbles(start[3])};
    const Ints minimums[] = {lower_bits(start[2]), spare_bits(start[2]) | high_nibbles(start[3])};
    unroll<8>([&](int part) { factors[part] = ByteDots::unsigned_factor(scales[part / 4], part % 4); });
    const auto pair = [&](int which) { return minimums[which / 2] >> which % 2 * 8 & 0x00ff'00ff; };
    return {low_halves(start[0]), low_halves(start[0] >> 16), {pair(0), pair(1), pair(2), pair(3)}};
}

// In each quarter, byte i has value i in its low half, and value i + 32 in its high half.
struct Q4_K {
    using Tile = SuperBlocks<32, 0>;
    static constexpr int length = 256, bytes = 16 + 128;

    static Tile::Header unpack(const std::byte * blocks, size_t stride, auto && use) {
        Ints factors[8];
        const auto header = unpack_header<Tile>(blocks, stride, factors);
        for (int quarter = 0; quarter < 4; quarter++) {
            const Columns<32> values(blocks + 16 + 32 * quarter, stride);
            unroll<2>([&](int high) {
                use(2 * quarter + high, factors[2 * quarter + high],
                    [&](int step) { return nibbles(values[step], high); });
            });
        }
        return header;
    }
};

// As Q4_K, with 32 bytes before the nibbles. Bit b of byte i is the fifth bit of value 32 b + i.
struct Q5_K {
    using Tile = SuperBlocks<16, 0>; // without VNNI, the sums of 32 would pass 16 bits
    static constexpr int length = 256, bytes = 16 + 32 + 128;

    static Tile::Header unpack(const std::byte * blocks, size_t stride, auto && use) {
        Ints factors[8];
        const auto header = unpack_header<Tile>(blocks, stride, factors);
        for (int run = 0; run < 2; run++) {
            Columns<16> fifth_bits(blocks + 16 + 16 * run, stride);
            for (int quarter = 0; quarter < 4; quarter++) {
                const Columns<16> values(blocks + 48 + 32 * quarter + 16 * run, stride);
                unroll<2>([&](int high) {
                    use(4 * quarter + 2 * high + run, factors[2 * quarter + high], [&](int step) {
                        return nibbles(values[step], high) | (fifth_bits[step] << (4 - high) & in_each_byte(0x10));
                    });
                });
                unroll<4>([&](int column) { fifth_bits.runs[0][column] >>= 2; });
            }
        }
        return header;
    }
};

// The lower 4 bits of all values, their upper 2 bits, a signed scale for each 16, and the scale of the whole. In each
// half, byte i of the upper bits serves values i, i + 32, i + 64 and i + 96.
struct Q6_K {
    using Tile = SuperBlocks<16, 32>;
    static constexpr int length = 256, bytes = 128 + 64 + 16 + 2;

    static Tile::Header unpack(const std::byte * blocks, size_t stride, auto && use) {
        const Columns<16> scales(blocks + 192, stride);
        Ints factors[16];
        unroll<16>([&](int group) { factors[group] = ByteDots::signed_factor(scales[group / 4], group % 4); });
        for (int half = 0; half < 2; half++)
            for (int run = 0; run < 2; run++) {
                const Columns<16> upper(blocks + 128 + 32 * half + 16 * run, stride);
                unroll<2>([&](int part) {
                    const Columns<16> lower(blocks + 64 * half + 32 * part + 16 * run, stride);
                    unroll<2>([&](int high) {
                        const int group = 8 * half + 4 * high + 2 * part + run;
                        use(group, factors[group], [&](int step) {
                            const Ints bits = high ? upper[step] >> 2 * part : upper[step] << (4 - 2 * part);
                            return nibbles(lower[step], high) | (bits & in_each_byte(0x30));
                        });
                    });
                });
            }
        return {leading_scale(blocks + 208, stride)};
    }
};

// These have no blocks. A row's whole part of the panel gets one scale, so `unpack` takes its depth.
template <Floats (*ToFloats)(Halves)> struct Floating {
    using Tile = Shorts;
    static constexpr int length = 1, bytes = 2;

    static Floats unpack(const std::byte * rows, size_t stride, int depth, auto && before_row, auto && use) {
        alignas(Ints) int32_t words[lanes][panel_depth / 2];
        float scales[lanes];
        for (int row = 0; row < lanes; row++) {
            before_row();
            const auto * values = reinterpret_cast<const uint16_t *>(rows + row * stride);
            scales[row] =
                round_to_shorts([&](int at) { return ToFloats(load_halves(values + at)); }, depth, words[row]);
        }
        for (int group = 0; group < depth / Tile::group_length; group++) {
            const Columns<16> pairs(reinterpret_cast<std::byte *>(words[0] + group * Tile::steps), sizeof words[0]);
            use(group, Nothing(), [&](int step) { return pairs[step]; });
        }
        return load<Floats>(scales);
    }
};

inline Floats from_upper_halves(Halves halves) { return Floats(widen(halves) << 16); }

using F16 = Floating<to_floats>;
using BF16 = Floating<from_upper_halves>;

} // namespace dlc::formats
