#include "capacity.h"

#include "text.h"

#include <algorithm>

namespace dlc {
namespace {

constexpr int least_context = 256, usable_context = 4096, few_slots = 4;

} // namespace

std::vector<Shape> ladder(const Wishes & wishes) {
    const int whole = wishes.context.value_or(wishes.trained_context);
    const int usable = wishes.context.value_or(std::min(whole, usable_context));
    std::vector<Shape> shapes;
    const auto add = [&](int slots, int64_t context) {
        const Shape shape{wishes.slots.value_or(slots), wishes.context.value_or(std::min<int64_t>(context, whole))};
        if (shapes.empty() || shapes.back() != shape) shapes.push_back(shape);
    };
    for (int64_t context = least_context; context < usable; context *= 2) add(1, context);
    for (int slots = 1; slots <= few_slots; slots++) add(slots, usable);
    for (int64_t context = usable_context; context < whole; context *= 2) add(few_slots, context);
    for (const int slots : {few_slots, 6, 8, 12, 16}) add(slots, whole);
    return shapes;
}

Shape largest_fitting(const std::vector<Shape> & shapes, const std::function<bool(Shape)> & fits) {
    if (shapes.size() == 1 || fits(shapes.back())) return shapes.back();
    return std::partition_point(shapes.begin() + 1, shapes.end() - 1, fits)[-1];
}

uint64_t memory_share(const GgufHeader & header, uint64_t weights, const Wishes & wishes, uint64_t container) {
    constexpr uint64_t process = 96 * MiB;
    const uint64_t context = wishes.context.value_or(std::min(wishes.trained_context, usable_context));
    const uint64_t scratch =
        (header.is_encoder() ? context : 512) * (header.number("embedding_length") * 64 + context * 4);
    const auto with = [&](uint64_t slots) {
        const uint64_t working = header.cache_bytes_per_token() * context * slots + scratch;
        return weights + process + working + working / 2; // the rest is for the prompt cache and request bodies
    };
    return with(wishes.slots.value_or(with(few_slots) <= container / 8 ? few_slots : 1));
}

} // namespace dlc
