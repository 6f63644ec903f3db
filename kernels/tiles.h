// The inner loops of a product. A tile is what the registers hold: one or two vectors of rows, by a few tokens.
//
// A lane belongs to a row. Each step multiplies one 32-bit word of every row by the matching word of a token's inputs,
// so no sum crosses lanes. Weights come in groups that share a scale. Each kind of tile has the same parts:
//   Inputs      a token's inputs to the depth of a panel, as `arrange` writes them
//   add_group   adds a group's products to a `Total` for each token and vector
//   finish      adds a total to its sum, with the `Header` that the groups of a panel share
#pragma once

#include "inputs.h"
#include "panels.h"

#include <algorithm>

namespace dlc::tiles {

using namespace simd;

constexpr int panel_blocks = panel_depth / block_length, block_words = block_length / 4;
constexpr int byte_tile_tokens = lanes == 16 ? 6 : 4;
constexpr float smallest_unit = 1e-30f; // of inputs, so that dividing by it gives no infinity

constexpr int32_t pack_shorts(int lower, int upper) { return int32_t(uint16_t(lower) | uint32_t(upper) << 16); }

// Sums of unsigned bytes times signed ones.
#ifdef DLC_VNNI
struct ByteDots {
    static int32_t start(int offset, ByteSums inputs) { return -offset * inputs.total(); }
    static Ints step(Ints sum, Ints weights, Ints inputs) { return add_dot_bytes(sum, weights, inputs); }
    static Ints total(Ints sum) { return sum; }
    static Ints unsigned_factor(Ints words, int byte) { return words >> 8 * byte & 0xff; }
    static Ints signed_factor(Ints words, int byte) { return words << (24 - 8 * byte) >> 24; }
    static Ints scaled_total(Ints sum, Ints factor) { return sum * factor; }
};
#else
// Each half of a lane keeps a 16-bit sum of its own. It may wrap on the way, but must end within those bits.
struct ByteDots {
    static int32_t start(int offset, ByteSums inputs) {
        return pack_shorts(-offset * inputs.lower, -offset * inputs.upper);
    }
    static Ints step(Ints sum, Ints weights, Ints inputs) { return Ints(Words(sum) + dot_byte_pairs(weights, inputs)); }
    static Ints total(Ints sum) { return add_halves(Words(sum)); }
    static Ints unsigned_factor(Ints words, int byte) { return Ints(Words(repeat_byte(words, byte)) >> 8); }
    static Ints signed_factor(Ints words, int byte) { return Ints(SignedWords(repeat_byte(words, byte)) >> 8); }
    static Ints scaled_total(Ints sum, Ints factor) { return dot_shorts(sum, factor); }
};
#endif

struct Nothing {};

// For weights with a scale for every 32, which are unsigned bytes, `Offset` above their true value.
template <int Offset> struct Blocks {
    static constexpr int tokens = byte_tile_tokens, group_length = block_length, steps = block_words;
    using Scale = Floats;
    using Header = Nothing;
    using Total = Floats;

    struct Inputs {
        struct {
            int32_t words[block_words];
            int32_t start; // of each sum, to cancel the offset
            float scale;
        } blocks[panel_blocks];
    };

    static void arrange(const float * values, int depth, Inputs & inputs) {
        for (int block = 0; block < depth / block_length; block++, values += block_length) {
            const float peak = largest_size(values, block_length);
            const InputBytes bytes = round_block(values, 127 / std::max(peak, smallest_unit));
            const auto [first, second] = sum_halves(bytes);
            store(inputs.blocks[block].words, bytes);
            inputs.blocks[block].start = ByteDots::start(Offset, first + second);
            inputs.blocks[block].scale = peak / 127;
        }
    }

    template <int Tokens, int Vectors>
    static void add_group(Total (&totals)[Tokens][Vectors], const Inputs * const * inputs, int group, auto && scale_of,
                          auto && word_of) {
        Ints dots[Tokens][Vectors];
        unroll<Tokens, Vectors>([&](int t, int v) { dots[t][v] = splat(inputs[t]->blocks[group].start); });
        unroll<steps, Tokens>([&](int step, int t) {
            const Ints word = splat(inputs[t]->blocks[group].words[step]);
            unroll<Vectors>([&](int v) { dots[t][v] = ByteDots::step(dots[t][v], word_of(v, step), word); });
        });
        unroll<Tokens, Vectors>([&](int t, int v) {
            totals[t][v] += to_floats(ByteDots::total(dots[t][v])) * (scale_of(v) * inputs[t]->blocks[group].scale);
        });
    }

    static void finish(Total total, const Inputs &, Header, Floats & sum) { sum += total; }
};

// Likewise for weights that fill their bytes.
#ifdef DLC_VNNI
using WholeBytes = Blocks<128>;
#else
// Four products are added in 16 bits: two from a step, and two from the step that is half a block further on. So their
// positive inputs may add up to 128 at most, and so may the negative ones. The instruction that widens those sums also
// multiplies them, for free. So each four inputs have a factor of their own, and use all of that range.
struct WholeBytes {
    static constexpr int tokens = byte_tile_tokens, group_length = block_length, steps = block_words;
    static constexpr int largest_factor = 8000;  // keeps a block's sum within 32 bits
    static constexpr float largest_sum = 126.9f; // rounding adds less than 2
    using Scale = Floats;
    using Header = Nothing;
    using Total = Floats;

    struct InputBlock {
        int32_t words[steps], factors[steps / 2];
        int32_t start;
    };
    struct Inputs {
        InputBlock blocks[panel_blocks];
        float scale;
    };

    static void arrange(const float * values, int depth, Inputs & inputs) {
        const float unit = std::max(4 * largest_size(values, depth) / largest_factor, smallest_unit);
        for (int block = 0; block < depth / block_length; block++)
            arrange_block(values + block * block_length, 1 / unit, inputs.blocks[block]);
        inputs.scale = unit / largest_sum;
    }

    static void arrange_block(const float * values, float per_unit, InputBlock & block) {
        constexpr int half = block_length / lanes / 2;
        const auto add_neighbours = [](Floats values) { return values + swap_neighbours(values); };
        Ints rounded[2 * half], factors[half], sum{};
        unroll<half>([&](int part) {
            const Floats first = load<Floats>(values + part * lanes),
                         second = load<Floats>(values + (half + part) * lanes);
            const Floats twice_larger_sum =
                add_neighbours(abs(first) + abs(second)) + abs(add_neighbours(first + second));
            factors[part] = truncate_to_ints(twice_larger_sum * (per_unit / 2) + 1);
            const Floats scale = per_unit * largest_sum / to_floats(factors[part]);
            rounded[part] = round_to_ints(first * scale);
            rounded[half + part] = round_to_ints(second * scale);
            sum += dot_shorts(rounded[part] + rounded[half + part], factors[part]);
        });
        store(block.words, to_bytes(rounded));
        store(block.factors, even_lanes(factors));
        block.start = int32_t(-128u * fold(sum, std::plus())[0]);
    }

    template <int Tokens, int Vectors>
    static void add_group(Total (&totals)[Tokens][Vectors], const Inputs * const * inputs, int group, auto && scale_of,
                          auto && word_of) {
        Ints dots[Tokens][Vectors];
        unroll<Tokens, Vectors>([&](int t, int v) { dots[t][v] = splat(inputs[t]->blocks[group].start); });
        unroll<steps / 2, Tokens>([&](int step, int t) {
            const InputBlock & block = inputs[t]->blocks[group];
            Words sums[Vectors] = {};
            unroll<2, Vectors>([&](int half, int v) {
                const int at = half * steps / 2 + step;
                sums[v] += dot_byte_pairs(word_of(v, at), splat(block.words[at]));
            });
            unroll<Vectors>([&](int v) { dots[t][v] += dot_shorts(Ints(sums[v]), splat(block.factors[step])); });
        });
        unroll<Tokens, Vectors>([&](int t, int v) { totals[t][v] += to_floats(dots[t][v]) * scale_of(v); });
    }

    static void finish(Total total, const Inputs & inputs, Header, Floats & sum) { sum += total * inputs.scale; }
};
#endif

// The K types have a floating-point scale for all 256 values, and a whole number for each group. So the totals stay
// whole numbers. Weights are either `Offset` above their true value, or each group has a minimum to subtract.
template <int GroupLength, int Offset> struct SuperBlocks {
    static constexpr int tokens = byte_tile_tokens, group_length = GroupLength, steps = GroupLength / 4;
    static constexpr bool has_minimums = Offset == 0;
    using Scale = Ints; // one of ByteDots' factors
    using Total = Ints;

    struct Header {
        Floats scale, minimum_scale{};
        Ints minimums[panel_blocks / 2]{}; // of blocks 0 and 2, 1 and 3, 4 and 6, 5 and 7
    };
    struct Inputs {
        int32_t words[panel_depth / 4];
        int32_t offsets[has_minimums ? panel_blocks / 2 : 2 * panel_blocks]; // pairs of blocks' sums, or groups' starts
        float scale;
    };

    static void arrange(const float * values, int, Inputs & inputs) {
        const float peak = largest_size(values, panel_depth), factor = 127 / std::max(peak, smallest_unit);
        int sums[panel_blocks];
        for (int block = 0; block < panel_blocks; block++) {
            const InputBytes bytes = round_block(values + block * block_length, factor);
            store(inputs.words + block * block_words, bytes);
            const auto [first, second] = sum_halves(bytes);
            sums[block] = (first + second).total();
            if constexpr (!has_minimums) {
                static_assert(2 * GroupLength == block_length);
                inputs.offsets[2 * block] = ByteDots::start(Offset, first);
                inputs.offsets[2 * block + 1] = ByteDots::start(Offset, second);
            }
        }
        if constexpr (has_minimums)
            unroll<2, 2>([&](int half, int odd) {
                inputs.offsets[2 * half + odd] = pack_shorts(sums[4 * half + odd], sums[4 * half + odd + 2]);
            });
        inputs.scale = peak / 127;
    }

    template <int Tokens, int Vectors>
    static void add_group(Total (&totals)[Tokens][Vectors], const Inputs * const * inputs, int group, auto && scale_of,
                          auto && word_of) {
        Ints dots[Tokens][Vectors] = {};
        if constexpr (!has_minimums)
            unroll<Tokens, Vectors>([&](int t, int v) { dots[t][v] = splat(inputs[t]->offsets[group]); });
        unroll<steps, Tokens>([&](int step, int t) {
            const Ints word = splat((inputs[t]->words + group * steps)[step]);
            unroll<Vectors>([&](int v) { dots[t][v] = ByteDots::step(dots[t][v], word_of(v, step), word); });
        });
        unroll<Tokens, Vectors>([&](int t, int v) { totals[t][v] += ByteDots::scaled_total(dots[t][v], scale_of(v)); });
    }

    static void finish(Total total, const Inputs & inputs, const Header & header, Floats & sum) {
        sum += to_floats(total) * (header.scale * inputs.scale);
        if constexpr (has_minimums) {
            Ints excess{};
            unroll<panel_blocks / 2>(
                [&](int pair) { excess += dot_shorts(header.minimums[pair], splat(inputs.offsets[pair])); });
            sum -= to_floats(excess) * (header.minimum_scale * inputs.scale);
        }
    }
};

// For floating-point weights. They are rounded to 16 bits as the inputs are, since one instruction multiplies twice as
// many of those as of floats.
struct Shorts {
    static constexpr int tokens = lanes == 16 ? 12 : 6, group_length = 8, steps = group_length / 2;
    using Scale = Nothing;
    using Header = Floats; // each row's scale
    using Total = Ints;

    struct Inputs {
        int32_t words[panel_depth / 2];
        float scale;
    };

    static void arrange(const float * values, int depth, Inputs & inputs) {
        inputs.scale = round_to_shorts([&](int at) { return load<Floats>(values + at); }, depth, inputs.words);
    }

    template <int Tokens, int Vectors>
    static void add_group(Total (&totals)[Tokens][Vectors], const Inputs * const * inputs, int group, auto &&,
                          auto && word_of) {
        unroll<steps, Tokens>([&](int step, int t) {
            const Ints word = splat((inputs[t]->words + group * steps)[step]);
            unroll<Vectors>([&](int v) { totals[t][v] = add_dot_shorts(totals[t][v], word_of(v, step), word); });
        });
    }

    static void finish(Total total, const Inputs & inputs, Header scale, Floats & sum) {
        sum += to_floats(total) * (scale * inputs.scale);
    }
};

} // namespace dlc::tiles
