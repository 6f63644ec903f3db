#include "matmul.h"

#include "formats.h"

#include <algorithm>

namespace dlc {
namespace {

using namespace simd;

constexpr size_t read_ahead = 512;
constexpr int few_tokens = 2, tasks_per_thread = 8;
constexpr int64_t pass_tokens = 264; // bounds the scratch memory; a multiple of every tile

// A tile is what the registers hold: two vectors of rows, by a few tokens.
constexpr int tile_vectors = 2, tile_rows = tile_vectors * lanes;
constexpr int tile_tokens = lanes == 16 ? 6 : 4;
static_assert(tile_rows <= fewest_rows);

InputBlock quantize(const float * values) {
    constexpr int parts = block_length / lanes;
    Floats largest{};
    unroll<parts>([&](int part) { largest = max(largest, abs(load<Floats>(values + part * lanes))); });
    const float peak = fold(largest, max)[0], scale = round_to_half(peak / 127), factor = scale == 0 ? 0 : 127 / peak;
    Ints rounded[parts], sum{};
    unroll<parts>(
        [&](int part) { sum += rounded[part] = round_to_ints(load<Floats>(values + part * lanes) * factor); });
    return {InputBytes(to_bytes(rounded)), fold(sum, std::plus())[0], scale};
}

// Asks for the weights that come next, a little in each step of the work, so that memory never rests. The processor's
// own prefetcher does not follow many short rows, and stops at every page.
class Prefetcher {
public:
    Prefetcher(const std::byte * from, size_t bytes, int64_t steps)
        : next_(reinterpret_cast<uintptr_t>(from)), goal_(next_), pace_(divide_up(bytes, steps)) {}

    void step() {
        for (goal_ += pace_; next_ < goal_; next_ += cache_line)
            __builtin_prefetch(reinterpret_cast<const void *>(next_));
    }

private:
    uintptr_t next_, goal_, pace_; // not pointers, since they may pass the end of the weights
};

void prefetch_rows(const std::byte * first, size_t stride) {
    unroll<lanes>([&](int lane) { __builtin_prefetch(first + lane * stride); });
}

template <class Format> class Multiplier {
public:
    explicit Multiplier(const Product & product)
        : product_(product), blocks_(product.depth / block_length), row_bytes_(blocks_ * Format::block_bytes) {}

    size_t scratch_bytes(int threads) const { return Team::own_bytes + input_bytes() + threads * panel_bytes(); }

    void run(const Team & team) const {
        std::byte * scratch = team.scratch();
        std::byte * own = scratch + input_bytes() + team.member * panel_bytes();
        if (product_.tokens <= few_tokens) run_streams<few_tokens>(team, reinterpret_cast<InputBlock *>(own));
        else run_tiles(team, reinterpret_cast<Inputs *>(scratch), reinterpret_cast<Strip *>(own));
    }

private:
    using Inputs = typename Format::Inputs;

    // One block of a tile's rows, unpacked. A panel is all of their blocks.
    struct Strip {
        Ints weights[Format::steps][tile_vectors];
        Floats scales[tile_vectors];
    };

    size_t input_bytes() const {
        return divide_up(product_.tokens * blocks_ * sizeof(Inputs), cache_line) * cache_line;
    }
    size_t panel_bytes() const { return blocks_ * sizeof(Strip); }
    const std::byte * row_at(int64_t row) const { return product_.weights + row * row_bytes_; }

    DLC_LOOP void arrange_inputs(Range blocks, Inputs * inputs) const {
        for (int64_t block = blocks.begin; block < blocks.end; block++)
            Format::arrange(quantize(product_.inputs + block * block_length), inputs[block]);
    }

    // The last panel may be short. It is then read from further up, and stores only the rows that are its own.
    int64_t first_row_read(int64_t row) const { return std::min(row, product_.rows - tile_rows); }

    void store_sums(const Floats (&sums)[tile_vectors], int64_t token, int64_t row) const {
        float * to = product_.outputs + token * product_.rows + row;
        const int64_t repeated = row - first_row_read(row);
        if (!repeated) std::memcpy(to, &sums, sizeof sums);
        else std::memcpy(to, reinterpret_cast<const float *>(&sums) + repeated, (tile_rows - repeated) * sizeof(float));
    }

    // With few tokens, memory sets the pace, and a core reads several streams faster than one. So each lane takes its
    // own run of rows. Every thread quantizes the inputs itself, which spares a barrier.
    template <int Tokens> DLC_LOOP void run_streams(const Team & team, InputBlock * inputs) const {
        if constexpr (Tokens > 1)
            if (Tokens > product_.tokens) return run_streams<Tokens - 1>(team, inputs);

        const auto [begin, end] = team.share_of(product_.rows / lanes);
        // Runs that start whole pages apart would compete for one set of the cache, so those leave out a row each.
        const int64_t spare_rows = end > begin && (end - begin) * row_bytes_ % 4096 == 0 ? 1 : 0;
        const int64_t blocks = blocks_, run = end - begin - spare_rows;
        for (size_t offset = 0; offset < read_ahead; offset += cache_line)
            prefetch_rows(row_at(begin * lanes) + offset, run * row_bytes_);
        for (int64_t block = 0; block < Tokens * blocks; block++)
            inputs[block] = quantize(product_.inputs + block * block_length);

        const auto multiply_rows = [&](int64_t first, int64_t apart, int skipped_lanes) {
            const std::byte * weights = row_at(first);
            const size_t stride = apart * row_bytes_;
            Floats sums[Tokens] = {};
            for (const InputBlock * input = inputs; input < inputs + blocks; input++, weights += Format::block_bytes) {
                prefetch_rows(weights + read_ahead, stride);
                const Floats scales = formats::load_scales(weights, stride);
                unroll<Tokens>([&](int t) {
                    sums[t] +=
                        to_floats(Format::dot(weights, stride, input[t * blocks])) * (scales * input[t * blocks].scale);
                });
            }
            for (int t = 0; t < Tokens; t++)
                for (int lane = skipped_lanes; lane < lanes; lane++)
                    product_.outputs[t * product_.rows + first + lane * apart] = sums[t][lane];
        };
        for (int64_t row = 0; row < run; row++) multiply_rows(begin * lanes + row, run, 0);
        if (spare_rows) multiply_rows((end - 1) * lanes, 1, 0);
        if (const int left = product_.rows % lanes; left && team.member == 0)
            multiply_rows(product_.rows - lanes, 1, lanes - left);
    }

    // A panel is unpacked once, and then serves a slice of the tokens from the cache.
    void run_tiles(const Team & team, Inputs * inputs, Strip * panel) const {
        arrange_inputs(team.share_of(product_.tokens * blocks_), inputs);

        const int64_t panels = divide_up(product_.rows, tile_rows), tiles = divide_up(product_.tokens, tile_tokens);
        const int64_t slices = std::min(divide_up(tasks_per_thread * team.size, panels), divide_up(tiles, 4));
        for (int64_t task = team.start_tasks(), next; task < panels * slices; task = next) {
            next = team.take_task(); // ahead of time, to know what to prefetch
            const int64_t row = task / slices * tile_rows;
            const auto [first, end] = part_of(tiles, task % slices, slices);
            const std::byte * coming = row_at(first_row_read(next / slices * tile_rows));
            Prefetcher ahead(coming, tile_rows * row_bytes_, (1 + end - first) * blocks_);
            unpack_panel(first_row_read(row), panel, ahead);
            for (int64_t tile = first; tile < end; tile++)
                run_tile<tile_tokens>(panel, inputs, tile * tile_tokens, row, ahead);
        }
    }

    DLC_LOOP void unpack_panel(int64_t row, Strip * panel, Prefetcher & ahead) const {
        for (int64_t block = 0; block < blocks_; block++) {
            ahead.step();
            unroll<tile_vectors>([&](int vector) {
                const std::byte * weights = row_at(row + vector * lanes) + block * Format::block_bytes;
                Format::unpack(weights, row_bytes_,
                               [&](int step, Ints words) { panel[block].weights[step][vector] = words; });
                panel[block].scales[vector] = formats::load_scales(weights, row_bytes_);
            });
        }
    }

    template <int Tokens>
    DLC_LOOP void run_tile(const Strip * panel, const Inputs * inputs, int64_t token, int64_t row,
                           Prefetcher & ahead) const {
        if constexpr (Tokens > 1)
            if (token + Tokens > product_.tokens) return run_tile<Tokens - 1>(panel, inputs, token, row, ahead);

        const int64_t blocks = blocks_;
        Floats sums[Tokens][tile_vectors] = {};
        inputs += token * blocks;
        for (const Strip * strip = panel; strip < panel + blocks; strip++, inputs++) {
            ahead.step();
            Ints dots[Tokens][tile_vectors];
            unroll<Tokens, tile_vectors>([&](int t, int v) { dots[t][v] = splat(inputs[t * blocks].start); });
            unroll<Format::steps, Tokens>([&](int step, int t) {
                const Ints word = splat(inputs[t * blocks].words[step]);
                unroll<tile_vectors>(
                    [&](int v) { dots[t][v] = Format::step(dots[t][v], strip->weights[step][v], word); });
            });
            unroll<Tokens, tile_vectors>([&](int t, int v) {
                sums[t][v] += to_floats(Format::total(dots[t][v])) * (strip->scales[v] * inputs[t * blocks].scale);
            });
        }
        for (int t = 0; t < Tokens; t++) store_sums(sums[t], token + t, row);
    }

    const Product product_;
    const int64_t blocks_; // in a row
    const size_t row_bytes_;
};

Product pass_from(int64_t token, Product product) {
    product.inputs += token * product.depth;
    product.outputs += token * product.rows;
    product.tokens = std::min(pass_tokens, product.tokens - token);
    return product;
}

auto with_multiplier(const Product & product, auto && use) {
    if (product.type == WeightType::q8_0) return use(Multiplier<formats::Q8_0>(product));
    return use(Multiplier<formats::Q4_0>(product));
}

} // namespace

size_t scratch_bytes(const Product & product, int threads) {
    return with_multiplier(pass_from(0, product),
                           [&](const auto & multiplier) { return multiplier.scratch_bytes(threads); });
}

void multiply(const Product & product, const Team & team) {
    for (int64_t token = 0; token < product.tokens; token += pass_tokens) {
        if (token) team.wait_for_all(); // before the scratch memory is used again
        with_multiplier(pass_from(token, product), [&](const auto & multiplier) { multiplier.run(team); });
    }
}

} // namespace dlc
