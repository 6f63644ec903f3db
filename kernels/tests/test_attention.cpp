#include "attention.h"
#include "support.h"

#include <algorithm>
#include <array>
#include <bit>
#include <doctest/doctest.h>

using namespace dlc;

namespace {

constexpr uint16_t hidden = 0xfc00, not_a_number = 0x7e00;

template <class Value> struct Table {
    std::vector<std::remove_const_t<Value>> values;

    Rows<Value> fill(size_t length, size_t positions, size_t heads, size_t sequences, auto make) {
        std::generate_n(std::back_inserter(values), length * positions * heads * sequences, make);
        return {values.data(), length * heads, length, sequences > 1 ? length * heads * positions : 0};
    }
};

double value_of(const Cache & cache, const uint16_t * row, int at) {
    if (cache.type == Cache::f32) return std::bit_cast<float>(row[2 * at] | row[2 * at + 1] << 16);
    if (cache.type == Cache::f16) return from_half(row[at]);
    const uint16_t * block = row + at / 32 * 17;
    return from_half(block[0]) * reinterpret_cast<const int8_t *>(block + 1)[at % 32];
}

struct Case {
    Table<const float> queries;
    Table<const uint16_t> keys, values, mask;
    Table<const int32_t> cells;
    Table<float> outputs;
    std::vector<float> sinks;
    Attention a{};

    enum Masking { none, causal, scattered };

    Case(Random & random, Masking masking, bool with_cells, int64_t unit = length_unit) {
        a.sequences = random.between(1, 2);
        a.tokens = std::array{1, 1, random.between(2, 3), random.between(4, 40)}[random.between(0, 3)];
        a.columns = a.tokens + random.between(0, 100);
        a.key_heads = random.between(1, a.tokens <= 3 ? 5 : 2);
        a.heads = a.key_heads * random.between(1, 5);
        a.key_length = unit * random.between(1, 3);
        a.value_length = unit * random.between(1, 5);
        a.scale = random.between(0, 3) ? 0.125f : 8; // the larger makes one key outweigh all others

        const auto half = [&] { return random.half(); };
        const int64_t caches = with_cells ? 1 : a.sequences, positions = a.columns + 1;
        a.queries = queries.fill(a.key_length, a.tokens, a.heads, a.sequences, [&] { return random.normal(); });
        a.keys = {keys.fill(a.key_length, positions, a.key_heads, caches, half)};
        a.values = {values.fill(a.value_length, positions, a.key_heads, caches, half)};
        a.outputs = outputs.fill(a.value_length, a.tokens, a.heads, a.sequences, [] { return NAN; });
        if (with_cells)
            a.cells = cells.fill(a.columns, 1, 1, a.sequences, [&] { return random.between(0, a.columns); });

        int64_t index = 0;
        if (masking != none)
            a.mask = mask.fill(a.columns, a.tokens, 1, a.sequences, [&]() -> uint16_t {
                const int64_t column = index % a.columns, token = index / a.columns % a.tokens;
                index++;
                if (masking == causal) return column <= token + (a.columns - a.tokens) / 2 ? 0 : hidden;
                return random.between(0, 9) ? hidden : random.half();
            });
    }

    // A cache in Q8_0 or F32. The word of each block or number that holds its exponent is kept moderate.
    Cache cache_in(Cache::Type type, Random & random, Table<const uint16_t> & table, int64_t length) const {
        const bool is_float = type == Cache::f32;
        const auto word = [&, index = 0]() mutable -> uint16_t {
            if (is_float) return index++ % 2 ? random.between(0, 1) << 15 | random.between(0x3d80, 0x3fff) : random();
            return index++ % 17 ? random() : random.half() - 0x1c00;
        };
        table.values.clear();
        const int64_t words = is_float ? 2 * length : length / 32 * 17;
        return {table.fill(words, a.columns + 1, a.key_heads, a.sequences, word), type};
    }

    std::vector<double> expected(int64_t token, int64_t head, int64_t sequence) const {
        const int64_t key_head = head / (a.heads / a.key_heads);
        std::vector<std::pair<double, const uint16_t *>> seen;
        for (int64_t column = 0; column < a.columns; column++) {
            const double bias = a.mask.data ? from_half(a.mask.at(token, 0, sequence)[column]) : 0;
            if (std::isinf(bias)) continue;
            const int64_t position = a.cells.data ? a.cells.at(0, 0, sequence)[column] : column;
            const uint16_t * key = a.keys.at(position, key_head, sequence);
            double score = 0;
            for (int at = 0; at < a.key_length; at++)
                score += a.scale * a.queries.at(token, head, sequence)[at] * value_of(a.keys, key, at);
            if (a.soft_cap) score = a.soft_cap * std::tanh(score / a.soft_cap);
            seen.emplace_back(score + bias, a.values.at(position, key_head, sequence));
        }
        std::vector<double> mean(a.value_length);
        double total = 0;
        const double peak = seen.empty() ? 0 : std::ranges::max(seen).first;
        if (a.sinks) total += std::exp(a.sinks[head] - peak);
        for (const auto & [score, value] : seen) total += std::exp(score - peak);
        for (const auto & [score, value] : seen) {
            const double weight = std::exp(score - peak) / total;
            for (int at = 0; at < a.value_length; at++) mean[at] += weight * value_of(a.values, value, at);
        }
        return mean;
    }

    int wrong_outputs(int threads, int64_t first_unchecked_token = INT64_MAX) const {
        run_team(threads, scratch_bytes(a, threads), [&](const Team & team) { attend(a, team); });
        int wrong = 0;
        for (int64_t sequence = 0; sequence < a.sequences; sequence++)
            for (int64_t token = 0; token < std::min(a.tokens, first_unchecked_token); token++)
                for (int64_t head = 0; head < a.heads; head++) {
                    const float * output = a.outputs.at(token, head, sequence);
                    for (const double mean : expected(token, head, sequence))
                        wrong += !(std::abs(*output++ - mean) <= 3e-5 * a.scale);
                }
        return wrong;
    }
};

} // namespace

TEST_CASE("attention of any shape is right, with and without a mask and a list of cells") {
    for (int seed = 0; seed < 42; seed++) {
        CAPTURE(seed);
        Random random(seed);
        CHECK(Case(random, Case::Masking(seed % 3), seed % 2).wrong_outputs(random.between(1, 5)) == 0);
    }
}

TEST_CASE("a hidden key changes nothing, even if it is NaN or has no cell") {
    for (int seed = 0; seed < 6; seed++) {
        Random random(seed);
        Case c(random, Case::causal, true);
        for (size_t index = 0; index < c.mask.values.size(); index++)
            if (index % c.a.columns < 2) c.mask.values[index] = hidden;
        for (size_t index = 0; index < c.cells.values.size(); index++) {
            const int64_t column = index % c.a.columns;
            c.cells.values[index] = column == 1 ? -1 : column;
        }
        std::fill_n(c.keys.values.begin(), c.a.keys.position_stride, not_a_number);
        std::fill_n(c.values.values.begin(), c.a.values.position_stride, not_a_number);
        CHECK(c.wrong_outputs(2) == 0);
    }
}

TEST_CASE("one token's NaN spoils no token that cannot see it") {
    for (int seed = 0; seed < 16; seed++) {
        Random random(seed);
        Case c(random, Case::causal, false);
        if (c.a.tokens == 1) continue;
        const int64_t last = c.a.tokens - 1, only_its_own = last + (c.a.columns - c.a.tokens) / 2;
        for (auto * table : {&c.keys, &c.values}) {
            const size_t length = (table == &c.keys ? c.a.keys : c.a.values).position_stride;
            std::fill_n(&table->values[only_its_own * length], length, not_a_number);
        }
        CHECK(c.wrong_outputs(2, last) == 0);
    }
}

TEST_CASE("keys, values or both in Q8_0 or F32 are right") {
    for (int seed = 0; seed < 36; seed++) {
        CAPTURE(seed);
        Random random(seed);
        Case c(random, Case::causal, seed % 2, 32);
        const auto type = seed < 24 ? Cache::q8_0 : Cache::f32;
        if (seed % 3 != 0) c.a.keys = c.cache_in(type, random, c.keys, c.a.key_length);
        if (seed % 3 != 1) c.a.values = c.cache_in(type, random, c.values, c.a.value_length);
        CHECK(c.wrong_outputs(2) == 0);
    }
}

TEST_CASE("a soft cap and sinks are right, alone and together") {
    for (int seed = 0; seed < 18; seed++) {
        CAPTURE(seed);
        Random random(seed);
        Case c(random, Case::Masking(seed / 3 % 3), seed % 2);
        if (seed % 3 != 0) c.a.soft_cap = random.between(1, 10);
        std::generate_n(std::back_inserter(c.sinks), c.a.heads, [&] { return 5 * random.normal(); });
        if (seed % 3 != 1) c.a.sinks = c.sinks.data();
        CHECK(c.wrong_outputs(2) == 0);
    }
}

TEST_CASE("a token gets the same bits alone as in a batch") {
    for (int seed = 0; seed < 12; seed++) {
        CAPTURE(seed);
        Random random(seed);
        Case c(random, Case::causal, seed % 2);
        CHECK(c.wrong_outputs(3) == 0);
        const auto together = c.outputs.values;
        c.a.tokens = 1;
        CHECK(c.wrong_outputs(1) == 0);
        CHECK(c.outputs.values == together);
    }
}
