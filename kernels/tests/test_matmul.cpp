#include "reference.h"

#include <algorithm>
#include <doctest/doctest.h>
#include <numeric>
#include <span>

using namespace dlc;

namespace {

struct Case {
    const Reference & format;
    int64_t rows, depth, tokens;
    Routing routing{};
    std::vector<int32_t> choices{};
    std::vector<uint8_t> weights{};
    std::vector<float> inputs{}, biases{};
    bool applies_gelu = false;

    void fill(Random & random, auto weight_byte, auto input) {
        weights.resize(routing.experts * rows * depth / format.length * format.bytes);
        std::ranges::generate(weights, weight_byte);
        for (auto block = weights.begin(); block != weights.end(); block += format.bytes) {
            if (format.type == WeightType::mxfp4) block[0] = random.between(120, 130);
            for (const int at : format.halves) {
                const uint16_t half = random.half();
                block[at] = half;
                block[at + 1] = half >> 8;
            }
        }
        std::generate_n(std::back_inserter(inputs), tokens * routing.inputs_per_token * depth, input);
    }

    void fill(Random & random) {
        fill(random, std::ref(random), [&] { return random.normal(); });
    }

    std::vector<float> multiplied(int threads, int64_t first, int64_t count) const {
        std::vector<float> outputs(count * routing.used * rows, NAN);
        const auto * bytes = reinterpret_cast<const std::byte *>(weights.data());
        Product product{format.type, bytes, &inputs[first * depth], outputs.data(), rows, depth, count, routing};
        product.biases = biases.empty() ? nullptr : biases.data();
        product.applies_gelu = applies_gelu;
        run_team(threads, scratch_bytes(product, threads), [&](const Team & team) { multiply(product, team); });
        return outputs;
    }

    // As ggml rounds them: to 127ths of a block's largest.
    std::vector<double> inputs_as_in_ggml() const {
        if (!format.input_length) return {inputs.begin(), inputs.end()};
        std::vector<double> rounded;
        for (auto start = inputs.begin(); start != inputs.end(); start += format.input_length) {
            const std::span block(start, format.input_length);
            const float peak = std::abs(std::ranges::max(block, {}, fabsf));
            for (const float value : block)
                rounded.push_back(peak ? std::nearbyint(value * (127 / peak)) * (peak / 127) : 0);
        }
        return rounded;
    }

    // Without VNNI, inputs for whole bytes are rounded in another way. An identity matrix in Q8_0 shows how.
    std::vector<double> rounded_inputs() const {
        if (!format.fills_bytes) return inputs_as_in_ggml();
        Case identity{reference::all[0], depth, depth, int64_t(inputs.size() / depth)};
        identity.inputs = inputs;
        identity.weights.resize(depth * depth / 32 * 34);
        for (int64_t row = 0; row < depth; row++) {
            uint8_t * block = &identity.weights[(row * depth + row) / 32 * 34];
            block[1] = 0x3c; // a scale of 1
            block[2 + row % 32] = 1;
        }
        const auto rounded = identity.multiplied(1, 0, identity.tokens);
        return {rounded.begin(), rounded.end()};
    }

    std::vector<double> weight_values() const {
        std::vector<double> values;
        for (size_t block = 0; block < weights.size(); block += format.bytes)
            for (int at = 0; at < format.length; at++) values.push_back(format.value(&weights[block], at));
        return values;
    }

    int wrong_outputs(int threads) const {
        const double tolerance = format.input_length ? 1e-5 : 5e-4; // the reference does not round to 16 bits
        const auto values = weight_values();
        const auto outputs = multiplied(threads, 0, tokens);
        const auto rounded = rounded_inputs();
        int wrong = 0;
        for (int64_t use = 0; use < tokens * routing.used; use++) {
            const int64_t token = use / routing.used;
            const int expert = choices.empty() ? 0 : choices[token * routing.token_stride + use % routing.used];
            const double * input = &rounded[(routing.inputs_per_token == 1 ? token : use) * depth];
            for (int64_t row = 0; row < rows; row++) {
                const double * weight = expert < 0 ? nullptr : &values[(expert * rows + row) * depth];
                double sum = biases.empty() ? 0 : biases[row], size = std::abs(sum);
                for (int64_t at = 0; weight && at < depth; at++) {
                    sum += weight[at] * input[at];
                    size += std::abs(weight[at] * input[at]);
                }
                if (applies_gelu) sum = gelu_of(sum);
                wrong += !(std::abs(outputs[use * rows + row] - sum) <= tolerance * size);
            }
        }
        return wrong;
    }
};

int64_t least_depth(const Reference & format) { return std::max<int64_t>(format.length, depth_unit); }

// Up to a panel and a bit deep, or two panels.
Case random_case(Random & random, const Reference & format, int64_t tokens) {
    Case c{format, random.between(fewest_rows, 75), least_depth(format), tokens};
    c.depth *= random.between(1, format.length == 256 ? 2 : 10);
    c.fill(random);
    return c;
}

} // namespace

TEST_CASE("products of every type and any shape are right, on any number of threads") {
    Random random(0);
    for (const Reference & format : reference::all)
        for (const int tokens : {1, 2, 3, 4, 7, 13, 27}) {
            CAPTURE(format.type);
            CAPTURE(tokens);
            CHECK(random_case(random, format, tokens).wrong_outputs(random.between(1, 9)) == 0);
        }
}

TEST_CASE("inputs with outliers are rounded no more coarsely than by ggml, and others within a tenth") {
    Random random(6);
    for (const float outlier : {1, 4, 30, 3000}) {
        Case c{reference::all[0], 32, 256, 10};
        c.fill(random, std::ref(random), [&] { return random.normal() * (random.between(0, 20) ? 1 : outlier); });
        const auto squared_error = [&](const std::vector<double> & rounded) {
            const auto squared_difference = [](double a, double b) { return (a - b) * (a - b); };
            return std::inner_product(rounded.begin(), rounded.end(), c.inputs.begin(), 0.0, std::plus(),
                                      squared_difference);
        };
        const double most = outlier == 1 ? 1.1 * 1.1 : 1.001;
        CHECK(squared_error(c.rounded_inputs()) <= most * squared_error(c.inputs_as_in_ggml()));
    }
}

TEST_CASE("with F16 weights, the error is about that of inputs in half precision, at any magnitude") {
    Random random(7);
    const auto to_eleven_bits = [](double x) {
        int exponent;
        const double fraction = std::frexp(x, &exponent);
        return std::ldexp(std::nearbyint(fraction * 2048), exponent - 11);
    };
    for (const float magnitude : {1e-12f, 1.0f, 1e12f}) {
        Case c{*std::ranges::find(reference::all, WeightType::f16, &Reference::type), 32, 512, 60};
        c.fill(random, std::ref(random), [&] { return random.normal() * magnitude; });
        const auto weights = c.weight_values();
        const auto outputs = c.multiplied(1, 0, c.tokens);
        double ours = 0, halves = 0;
        for (size_t index = 0; index < outputs.size(); index++) {
            double exact = 0, rounded = 0;
            for (int64_t at = 0; at < c.depth; at++) {
                const double weight = weights[index % c.rows * c.depth + at];
                const double input = c.inputs[index / c.rows * c.depth + at];
                exact += weight * input;
                rounded += weight * to_eleven_bits(input);
            }
            ours += std::pow(outputs[index] - exact, 2);
            halves += std::pow(rounded - exact, 2);
        }
        CHECK(std::sqrt(ours / halves) <= 1.1);
    }
}

TEST_CASE("a batch of several passes is right, whatever is left for the last") {
    Random random(1);
    for (const int tokens : {264, 265, 540}) {
        Case c{reference::all[1], 40, 64, tokens};
        c.fill(random);
        CHECK(c.wrong_outputs(3) == 0);
    }
}

TEST_CASE("few tokens are right when each lane reads a run of rows") {
    Random random(3);
    for (const int rows : {128, 200, 700})
        for (const int tokens : {1, 5}) {
            Case c{reference::all[1], rows, 32, tokens};
            c.fill(random);
            CHECK(c.wrong_outputs(1) == 0);
            CHECK(c.wrong_outputs(2) == 0);
        }
}

TEST_CASE("biases and GELU are right, alone and together, however the rows are read") {
    Random random(8);
    for (const int tokens : {1, 5, 30})
        for (int choice = 0; choice < 3; choice++) {
            CAPTURE(tokens);
            Case c{reference::all[1], 203, 32, tokens};
            c.fill(random, std::ref(random), [&] { return random.normal() / 30; }); // sums near 0, where GELU bends
            if (choice != 0) std::generate_n(std::back_inserter(c.biases), c.rows, [&] { return random.normal(); });
            c.applies_gelu = choice != 1;
            CHECK(c.wrong_outputs(random.between(1, 2)) == 0);
        }
}

// A lone token's residual is taken for a bias, and a batch's is not.
TEST_CASE("a bias gives the same bits as one that is added afterwards") {
    Random random(9);
    Case c{reference::all[1], 64, 1024, 1};
    c.fill(random);
    auto expected = c.multiplied(1, 0, 1);
    for (float & output : expected) output += c.biases.emplace_back(random.normal());
    CHECK(c.multiplied(1, 0, 1) == expected);
}

TEST_CASE("each token gets the experts that it chose, however unevenly they are chosen") {
    Random random(4);
    for (const int tokens : {1, 2, 3, 9, 300, 600})
        for (const bool own_inputs : {false, true}) {
            CAPTURE(tokens);
            Case c{reference::all[1], tokens < 10 ? 130 : 33, 32, tokens};
            c.routing = {.token_stride = 5, .experts = 4, .used = 2, .inputs_per_token = own_inputs ? 2 : 1};
            const auto choose = [&] { return random.between(0, 1) ? 2 : random.between(-1, 3); };
            std::generate_n(std::back_inserter(c.choices), tokens * c.routing.token_stride, choose);
            c.routing.choices = c.choices.data();
            c.fill(random);
            CHECK(c.wrong_outputs(random.between(1, 5)) == 0);
        }
}

TEST_CASE("the largest weights and inputs overflow nothing, and zeros give no NaN") {
    Random random(2);
    for (const Reference & format : reference::all)
        for (const uint8_t byte : {0x00, 0x77, 0x7f, 0x80, 0xff}) {
            CAPTURE(format.type);
            // Each token repeats these signs. Some cancel in all, though not in each 16-bit sum.
            const std::vector<int> signs[] = {{-1}, {0}, {1}, {-1, -1, 1, 1}, {1, -1}, {1, 0}, {1, 1, 1, -1, 0}};
            Case c{format, fewest_rows, 256, std::size(signs)};
            const auto input = [&, index = 0]() mutable {
                const auto & pattern = signs[index / c.depth];
                return 3.0f * pattern[index++ % pattern.size()];
            };
            c.fill(random, [&] { return byte; }, input);
            CHECK(c.wrong_outputs(1) == 0);
        }
}

TEST_CASE("a token gets the same bits alone as in a batch") {
    Random random(5);
    for (const Reference & format : reference::all) {
        CAPTURE(format.type);
        const Case c = random_case(random, format, 13);
        const auto together = c.multiplied(2, 0, c.tokens), alone = c.multiplied(3, 1, 1);
        CHECK(std::equal(alone.begin(), alone.end(), together.begin() + c.rows));
    }
}
