// A task is a run of the queries that share a key head, so each key and value is converted once for all of them. It
// passes over the keys tile by tile, and rescales its sums whenever a query meets a higher score (flash attention).
// With few queries, memory sets the pace. A task then has several key heads, which the cache holds side by side.
#include "attention.h"

#include "cache.h"
#include "curves.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace dlc {
namespace {

using namespace simd;

constexpr int task_queries = 96;
constexpr uint16_t minus_infinity = 0xfc00;
constexpr int tile_queries = 3, tile_vectors = 4, tile_width = tile_vectors * lanes; // what the registers hold
constexpr float largest_cached = 65504 * 128;                                        // in Q8_0

template <int Queries> using Tile = Floats[Queries][tile_vectors];

// sums += left (Queries x depth) times right (depth x tile_width)
template <int Queries>
void add_product(Tile<Queries> & sums, const float * left, size_t left_stride, const float * right, size_t right_stride,
                 int64_t depth) {
    for (int64_t index = 0; index < depth; index++, left++, right += right_stride)
        unroll<tile_vectors, Queries>(
            [&](int v, int q) { sums[q][v] += load<Floats>(right + v * lanes) * left[q * left_stride]; });
}

// Requests can share a tile, and a weight of 0 would not hide one request's infinity or NaN from the others.
Floats finite(Floats values) { return min(max(values, splat(-largest_cached)), splat(largest_cached)); }

void prefetch(const uint16_t * row, int64_t words) {
    for (int64_t at = 0; at < words; at += cache_line / sizeof *row) __builtin_prefetch(row + at);
}

// Scores are kept as exponents of 2.
Floats capped(Floats scores, float soft_cap) {
    const float cap = soft_cap * log2_e;
    return cap * tanh(scores * (1 / cap));
}

struct Keys {
    int64_t column;
    int64_t positions[tile_width]; // negative for a key to leave out
};

class Worker {
public:
    Worker(const Attention & attention, float * scratch)
        : a_(attention), group_(a_.heads / a_.key_heads), width_(padded_width(a_)), queries_(scratch),
          sums_(queries_ + task_queries * a_.key_length), keys_(sums_ + task_queries * width_),
          widened_(keys_ + a_.key_length * tile_width) {}

    static size_t scratch_floats(const Attention & a) {
        return (task_queries + tile_width) * (a.key_length + padded_width(a));
    }

    DLC_LOOP void run(int64_t sequence, Range key_heads, int64_t first_query) {
        sequence_ = sequence;
        key_heads_ = key_heads;
        first_ = first_query;
        count_ = std::min<int64_t>(task_queries, a_.tokens * group_ - first_);

        begin();
        for (tile_ = live_keys_from(0); tile_.column < a_.columns; tile_ = next_) {
            next_ = live_keys_from(tile_.column + tile_width);
            for (int64_t key_head = key_heads_.begin; key_head < key_heads_.end; key_head++) {
                load_keys(key_head);
                widen(a_.values, a_.value_length, key_head);
                const int first = (key_head - key_heads_.begin) * count_, end = first + count_;
                for (int query = first; query < end; query += tile_queries) add_tile<tile_queries>(query, end);
            }
        }
        finish();
    }

private:
    static int64_t padded_width(const Attention & a) {
        return divide_up(std::max(a.key_length, a.value_length), tile_width) * tile_width;
    }

    // The task has `count_` queries for each of its key heads in turn.
    int all_queries() const { return count_ * (key_heads_.end - key_heads_.begin); }
    int64_t token_of(int query) const { return (first_ + query % count_) / group_; }
    int64_t head_of(int query) const {
        return (key_heads_.begin + query / count_) * group_ + (first_ + query % count_) % group_;
    }

    void begin() {
        for (int query = 0; query < all_queries(); query++) {
            const float * from = a_.queries.at(token_of(query), head_of(query), sequence_);
            for (int64_t at = 0; at < a_.key_length; at += lanes)
                store(queries_ + query * a_.key_length + at, load<Floats>(from + at) * (a_.scale * log2_e));
            masks_[query] = a_.mask.data ? a_.mask.at(token_of(query), 0, sequence_) : nullptr;
            peaks_[query] = splat(-std::numeric_limits<float>::max());
            totals_[query] = Floats{};
            if (a_.sinks) {
                peaks_[query] = max(peaks_[query], splat(a_.sinks[head_of(query)] * log2_e));
                totals_[query][0] = 1;
            }
        }
        std::fill_n(sums_, all_queries() * width_, 0.0f);
        std::fill_n(widened_, tile_width * width_, 0.0f);
    }

    void finish() const {
        for (int query = 0; query < all_queries(); query++) {
            const float total = fold(totals_[query], std::plus())[0], factor = total == 0 ? 0 : 1 / total;
            float * to = a_.outputs.at(token_of(query), head_of(query), sequence_);
            for (int64_t at = 0; at < a_.value_length; at += lanes)
                store(to + at, load<Floats>(sums_ + query * width_ + at) * factor);
        }
    }

    Halves mask_of(int query, int64_t column) const {
        const int64_t left = a_.columns - column;
        if (left >= lanes) [[likely]]
            return masks_[query] ? load_halves(masks_[query] + column) : Halves{};
        Halves biases = Halves{} + minus_infinity;
        for (int lane = 0; lane < left; lane++) biases[lane] = masks_[query] ? masks_[query][column + lane] : 0;
        return biases;
    }

    // The next tile with a key that some query may see. Past the last, it has none.
    Keys live_keys_from(int64_t column) const {
        Keys tile;
        std::ranges::fill(tile.positions, -1);
        Halves seen[tile_vectors];
        for (tile.column = column;; tile.column += tile_width) {
            if (tile.column >= a_.columns) return tile;
            unroll<tile_vectors>([&](int v) { seen[v] = seen_by_any(tile.column + v * lanes); });
            if (const Halves none[tile_vectors] = {}; std::memcmp(seen, none, sizeof seen)) break;
        }
        const int32_t * cells = a_.cells.data ? a_.cells.at(0, 0, sequence_) : nullptr;
        for (int key = 0; key < tile_width; key++) {
            const int64_t at = tile.column + key;
            const int64_t position = cells && at < a_.columns ? cells[at] : at;
            tile.positions[key] = seen[key / lanes][key % lanes] ? position : -1;
        }
        return tile;
    }

    // One query of each token is enough, since they share its mask.
    Halves seen_by_any(int64_t column) const {
        Halves seen = mask_of(count_ - 1, column) ^ minus_infinity;
        for (int query = 0; query < count_; query += group_) seen |= mask_of(query, column) ^ minus_infinity;
        return seen;
    }

    // Meanwhile, the rows for the next call start on their way from memory.
    void widen(const Cache & cache, int64_t length, int64_t key_head) {
        const bool is_last = key_head + 1 == key_heads_.end;
        const int64_t * coming = (is_last ? next_ : tile_).positions;
        const uint16_t * rows = cache.at(0, key_head, sequence_);
        const uint16_t * coming_rows = cache.at(0, is_last ? key_heads_.begin : key_head + 1, sequence_);
        const size_t stride = cache.position_stride;
        with_type_of(cache, [&](auto type) {
            for (int key = 0; key < tile_width; key++) {
                if (coming[key] >= 0) prefetch(coming_rows + coming[key] * stride, type.words(length));
                const int64_t position = tile_.positions[key];
                float * to = widened_ + key * width_;
                for (int64_t at = 0; at < length; at += lanes)
                    store(to + at, position < 0 ? Floats{} : finite(type.read(rows + position * stride, at)));
            }
        });
    }

    // Transposed, so that a lane belongs to a key.
    void load_keys(int64_t key_head) {
        widen(a_.keys, a_.key_length, key_head);
        for (int key = 0; key < tile_width; key += lanes)
            for (int64_t at = 0; at < a_.key_length; at += 4) {
                Ints columns[4];
                load_columns(reinterpret_cast<std::byte *>(widened_ + key * width_ + at), width_ * sizeof(float),
                             columns);
                unroll<4>([&](int c) { store(keys_ + (at + c) * tile_width + key, columns[c]); });
            }
    }

    template <int Queries> DLC_LOOP void add_tile(int query, int end) {
        if constexpr (Queries > 1)
            if (query + Queries > end) return add_tile<Queries - 1>(query, end);

        Tile<Queries> biases, scores = {};
        Floats highest = splat(-INFINITY);
        unroll<Queries, tile_vectors>([&](int q, int v) {
            biases[q][v] = to_floats(mask_of(query + q, tile_.column + v * lanes));
            highest = max(highest, biases[q][v]);
        });
        if (fold(highest, max)[0] == -INFINITY) return;
        add_product<Queries>(scores, queries_ + query * a_.key_length, a_.key_length, keys_, tile_width, a_.key_length);
        if (a_.soft_cap != 0)
            unroll<Queries, tile_vectors>([&](int q, int v) { scores[q][v] = capped(scores[q][v], a_.soft_cap); });
        unroll<Queries, tile_vectors>([&](int q, int v) { scores[q][v] += biases[q][v] * log2_e; });

        alignas(Floats) float weights[Queries][tile_width];
        Floats shrink[Queries];
        unroll<Queries>([&](int q) {
            Floats peak = peaks_[query + q];
            unroll<tile_vectors>([&](int v) { peak = max(peak, scores[q][v]); });
            peak = fold(peak, max);
            shrink[q] = power_of_two(peaks_[query + q] - peak);
            peaks_[query + q] = peak;
            Floats total = totals_[query + q] * shrink[q];
            unroll<tile_vectors>([&](int v) {
                const Floats weight = power_of_two(scores[q][v] - peak);
                store(weights[q] + v * lanes, weight);
                total += weight;
            });
            totals_[query + q] = total;
        });

        for (int64_t at = 0; at < a_.value_length; at += tile_width) {
            float * kept = sums_ + query * width_ + at;
            Tile<Queries> sums;
            unroll<Queries, tile_vectors>(
                [&](int q, int v) { sums[q][v] = load<Floats>(kept + q * width_ + v * lanes) * shrink[q]; });
            add_product<Queries>(sums, weights[0], tile_width, widened_ + at, width_, tile_width);
            unroll<Queries, tile_vectors>([&](int q, int v) { store(kept + q * width_ + v * lanes, sums[q][v]); });
        }
    }

    const Attention a_;
    const int64_t group_; // query heads for each key head
    const int64_t width_; // of a row of sums_ and widened_
    float *const queries_, *const sums_, *const keys_, *const widened_;

    int64_t sequence_ = 0, first_ = 0;
    int count_ = 0;
    Range key_heads_{};
    Keys tile_, next_;
    const uint16_t * masks_[task_queries];
    Floats peaks_[task_queries], totals_[task_queries]; // the highest score so far, and the weights under it
};

} // namespace

int64_t task_count(const Attention & a) {
    return a.sequences * a.key_heads * divide_up(a.tokens * (a.heads / a.key_heads), task_queries);
}

size_t scratch_bytes(const Attention & attention, int threads) {
    return Team::own_bytes(threads) + threads * Worker::scratch_floats(attention) * sizeof(float);
}

void attend(const Attention & a, const Team & team) {
    Worker worker(a, reinterpret_cast<float *>(team.scratch()) + team.member * Worker::scratch_floats(a));
    const int64_t queries = a.tokens * (a.heads / a.key_heads),
                  most_heads = std::max<int64_t>(task_queries / queries, 1);
    const int64_t parts = std::min(a.key_heads, divide_up(a.key_heads, most_heads * team.size) * team.size);
    const int64_t runs = divide_up(queries, task_queries);
    team.run_tasks(parts * a.sequences * runs, [&](int64_t task) {
        const int64_t run = runs - 1 - task % runs; // the last tokens see the most keys, so they go first
        worker.run(task / runs % a.sequences, part_of(a.key_heads, task / runs / a.sequences, parts),
                   run * task_queries);
    });
}

} // namespace dlc
