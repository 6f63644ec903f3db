#include "matmul.h"
#include "support.h"

#include <algorithm>
#include <cstring>
#include <doctest/doctest.h>

using namespace dlc;

namespace {

struct Case {
    WeightType type;
    int64_t rows, depth, tokens;
    std::vector<uint8_t> weights{};
    std::vector<float> inputs{};

    size_t block_bytes() const { return type == WeightType::q8_0 ? 34 : 18; }

    void fill(Random & random, auto weight_byte, auto input) {
        for (int64_t block = 0; block < rows * depth / 32; block++) {
            const uint16_t scale = random.half();
            weights.insert(weights.end(), {uint8_t(scale), uint8_t(scale >> 8)});
            std::generate_n(std::back_inserter(weights), block_bytes() - 2, weight_byte);
        }
        std::generate_n(std::back_inserter(inputs), tokens * depth, input);
    }

    std::vector<float> multiplied(int threads, int64_t first, int64_t count) const {
        std::vector<float> outputs(count * rows, NAN);
        const auto * bytes = reinterpret_cast<const std::byte *>(weights.data());
        const Product product{type, bytes, &inputs[first * depth], outputs.data(), rows, depth, count};
        run_team(threads, scratch_bytes(product, threads), [&](const Team & team) { multiply(product, team); });
        return outputs;
    }

    double weight(int64_t row, int64_t index) const {
        const uint8_t * block = &weights[(row * depth + index) / 32 * block_bytes()];
        const int at = index % 32;
        const int value =
            type == WeightType::q8_0 ? int8_t(block[2 + at]) : (block[2 + at % 16] >> at / 16 * 4 & 15) - 8;
        return value * from_half(block[0] | block[1] << 8);
    }

    // As ggml rounds them: to 127ths of a block's largest, with a scale of 11 bits.
    std::vector<double> quantized_inputs() const {
        std::vector<double> quantized;
        for (auto block = inputs.begin(); block != inputs.end(); block += 32) {
            const float peak = std::abs(*std::ranges::max_element(block, block + 32, {}, fabsf));
            int exponent;
            const double fraction = std::frexp(peak / 127, &exponent);
            const double scale = std::ldexp(std::nearbyint(fraction * 2048), exponent - 11);
            for (int at = 0; at < 32; at++)
                quantized.push_back(peak ? std::nearbyint(block[at] * (127 / peak)) * scale : 0);
        }
        return quantized;
    }

    int wrong_outputs(int threads) const {
        const auto outputs = multiplied(threads, 0, tokens);
        const auto quantized = quantized_inputs();
        int wrong = 0;
        for (int64_t token = 0; token < tokens; token++)
            for (int64_t row = 0; row < rows; row++) {
                double sum = 0, size = 0;
                for (int64_t index = 0; index < depth; index++) {
                    const double term = weight(row, index) * quantized[token * depth + index];
                    sum += term;
                    size += std::abs(term);
                }
                wrong += !(std::abs(outputs[token * rows + row] - sum) <= 1e-6 * size);
            }
        return wrong;
    }
};

Case random_case(Random & random, int64_t tokens) {
    Case c{WeightType(random.between(0, 1)), random.between(fewest_rows, 100), 32 * random.between(1, 4), tokens};
    c.fill(random, std::ref(random), [&] { return random.normal(); });
    return c;
}

} // namespace

TEST_CASE("products of any shape are right, on any number of threads") {
    for (int seed = 0; seed < 80; seed++) {
        CAPTURE(seed);
        Random random(seed);
        CHECK(random_case(random, 1 + seed % 14).wrong_outputs(random.between(1, 9)) == 0);
    }
}

TEST_CASE("a batch of several passes is right, whatever is left for the last") {
    Random random(1);
    for (const int tokens : {264, 265, 540}) CHECK(random_case(random, tokens).wrong_outputs(3) == 0);
}

TEST_CASE("rows whose runs would start whole pages apart are right") {
    Random random(3);
    Case c{WeightType::q4_0, 256, 4096, 1};
    c.fill(random, std::ref(random), [&] { return random.normal(); });
    CHECK(c.wrong_outputs(1) == 0);
}

TEST_CASE("the largest weights and inputs overflow nothing, and zeros give no NaN") {
    Random random(2);
    for (const auto type : {WeightType::q8_0, WeightType::q4_0})
        for (const uint8_t byte : {0x00, 0x7f, 0x80, 0xff})
            for (const float input : {-3.0f, 0.0f, 3.0f})
                for (const int tokens : {1, 5}) {
                    Case c{type, fewest_rows, 64, tokens};
                    c.fill(random, [&] { return byte; }, [&] { return input; });
                    CHECK(c.wrong_outputs(1) == 0);
                }
}

TEST_CASE("a token gets the same bits alone as in a batch") {
    for (int seed = 0; seed < 6; seed++) {
        Random random(seed);
        const Case c = random_case(random, 7);
        const auto together = c.multiplied(2, 0, c.tokens), alone = c.multiplied(3, 6, 1);
        CHECK(std::equal(alone.begin(), alone.end(), together.begin() + 6 * c.rows));
    }
}
