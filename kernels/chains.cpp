#include "chains.h"

#include "curves.h"

#include <cmath>

namespace dlc {
namespace {

using namespace simd;

float mean_of(const float * row, int64_t length, auto && term) {
    Floats sum{};
    for (int64_t at = 0; at < length; at += lanes) sum += term(load<Floats>(row + at));
    return fold(sum, std::plus())[0] / length;
}

DLC_LOOP void apply_link(const Link & link, int64_t row, const float * from, float * to, int64_t length) {
    const auto map = [&](auto && change) {
        for (int64_t at = 0; at < length; at += lanes) store(to + at, change(load<Floats>(from + at), at));
    };
    const float * operand = link.operand.data + row * link.operand.stride;
    switch (link.kind) {
    case Link::add: return map([&](Floats x, int64_t at) { return x + load<Floats>(operand + at); });
    case Link::multiply: return map([&](Floats x, int64_t at) { return x * load<Floats>(operand + at); });
    case Link::scale: return map([factor = *operand](Floats x, int64_t) { return x * factor; });
    case Link::gelu: return map([](Floats x, int64_t) { return gelu(x); });
    case Link::normalize:
        const float mean = mean_of(from, length, std::identity());
        const float variance = mean_of(from, length, [&](Floats x) { return (x - mean) * (x - mean); });
        const float scale = 1 / std::sqrt(variance + link.epsilon);
        return map([&](Floats x, int64_t) { return (x - mean) * scale; });
    }
}

} // namespace

void apply(const Chain & chain, const Team & team) {
    // Only the last link writes the outputs, since they may be the rows that an earlier one reads.
    alignas(cache_line) float between[Chain::longest_row];
    const auto [begin, end] = team.share_of(chain.rows);
    for (int64_t row = begin; row < end; row++) {
        const float * from = chain.inputs.data + row * chain.inputs.stride;
        for (size_t index = 0; index < chain.link_count; index++, from = between) {
            float * to = index + 1 < chain.link_count ? between : chain.outputs + row * chain.length;
            apply_link(chain.links[index], row, from, to, chain.length);
        }
    }
}

} // namespace dlc
