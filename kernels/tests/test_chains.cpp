#include "chains.h"
#include "support.h"

#include <algorithm>
#include <doctest/doctest.h>
#include <numeric>

using namespace dlc;

namespace {

void follow(const Link & link, int64_t row, std::vector<double> & values) {
    const double mean = std::reduce(values.begin(), values.end()) / values.size();
    double variance = 0;
    for (const double x : values) variance += (x - mean) * (x - mean) / values.size();
    for (size_t at = 0; at < values.size(); at++) {
        double & x = values[at];
        const auto other = [&] { return link.operand.data[row * link.operand.stride + at]; };
        switch (link.kind) {
        case Link::add: x += other(); break;
        case Link::multiply: x *= other(); break;
        case Link::scale: x *= link.operand.data[row * link.operand.stride]; break;
        case Link::normalize: x = (x - mean) / std::sqrt(variance + link.epsilon); break;
        case Link::gelu: x = gelu_of(x);
        }
    }
}

int wrong_outputs(const Chain & chain, int threads) {
    std::vector<double> expected;
    for (int64_t row = 0; row < chain.rows; row++) {
        const float * inputs = chain.inputs.data + row * chain.inputs.stride;
        std::vector<double> values(inputs, inputs + chain.length);
        for (size_t link = 0; link < chain.link_count; link++) follow(chain.links[link], row, values);
        expected.insert(expected.end(), values.begin(), values.end());
    }
    run_team(threads, 0, [&](const Team & team) { apply(chain, team); });
    const float * output = chain.outputs;
    return std::ranges::count_if(expected,
                                 [&](double x) { return !(std::abs(*output++ - x) <= 2e-5 * (1 + std::abs(x))); });
}

} // namespace

TEST_CASE("any chain is right, also when it writes over the rows that a link reads") {
    for (int seed = 0; seed < 60; seed++) {
        CAPTURE(seed);
        Random random(seed);
        const int64_t rows = random.between(1, 7), length = Chain::length_unit * random.between(1, 4);
        const size_t strides[] = {0, size_t(length), size_t(length + 3)};
        std::vector<float> inputs(rows * strides[2]), others(inputs.size()), outputs(rows * length);
        for (auto * values : {&inputs, &others, &outputs})
            std::ranges::generate(*values, [&] { return random.normal(); });

        Chain chain{{inputs.data(), strides[random.between(1, 2)]}, outputs.data(), rows, length};
        chain.link_count = random.between(1, chain.links.size());
        for (Link & link : chain.links)
            link = {Link::Kind(random.between(0, 4)), {others.data(), strides[random.between(0, 2)]}, 0.01f};
        if (seed % 2) chain.links[random.between(0, chain.link_count - 1)].operand = {outputs.data(), strides[1]};
        CHECK(wrong_outputs(chain, random.between(1, 4)) == 0);
    }
}

TEST_CASE("GELU is right far from 0") {
    std::vector<float> values{0, 1e-20f, 3, 6, 12, 100, 1e6f, 1e20f};
    for (int at = 0; at < 8; at++) values.push_back(-values[at]);
    CHECK(wrong_outputs({{values.data()}, values.data(), 1, 16, {Link{Link::gelu}}, 1}, 1) == 0);
}
