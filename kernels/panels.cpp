#include "panels.h"

#include "formats.h"

#include <algorithm>

namespace dlc {
namespace {

using namespace simd;

constexpr size_t read_ahead = 256;
constexpr int for_writing = 1;

// With more tokens, the registers run out and a panel is faster. Two is safe, and the others are measured.
template <class Format> constexpr int most_direct_tokens = 2;
template <> constexpr int most_direct_tokens<formats::Q8_0> = 4;
template <> constexpr int most_direct_tokens<formats::Q4_K> = 4;
template <> constexpr int most_direct_tokens<formats::Q6_K> = 1;

// Asks for what comes later in each of `lanes` streams, at the pace at which the weights are read.
class Prefetcher {
public:
    Prefetcher(uintptr_t first, size_t stride) : next_(first), goal_(first), stride_(stride) {}

    void advance(size_t bytes) {
        for (goal_ += bytes; next_ < goal_; next_ += cache_line)
            unroll<lanes>(
                [&](int lane) { __builtin_prefetch(reinterpret_cast<const void *>(next_ + lane * stride_)); });
    }

private:
    uintptr_t next_, goal_;
    const size_t stride_;
};

// One vector of a panel's rows, unpacked.
template <class Tile> struct Unpacked {
    struct {
        Ints words[Tile::steps];
        [[no_unique_address]] typename Tile::Scale scale;
    } groups[panel_depth / Tile::group_length];
    typename Tile::Header header;
};

template <class Tile> DLC_LOOP void arrange(const float * values, int depth, std::byte * part) {
    Tile::arrange(values, depth, *reinterpret_cast<typename Tile::Inputs *>(part));
}

// Calls `use` as a format does, for each group of the next panel, and returns the panel's header.
template <class Format>
auto unpack_panel(const std::byte * blocks, size_t stride, int depth, Prefetcher & prefetcher, auto && use) {
    if constexpr (Format::length == panel_depth) {
        prefetcher.advance(Format::bytes);
        return Format::unpack(blocks, stride, use);
    } else if constexpr (Format::length == 1) {
        return Format::unpack(blocks, stride, depth, [&] { prefetcher.advance(depth * Format::bytes / lanes); }, use);
    } else {
        for (int block = 0; block < depth / Format::length; block++) {
            prefetcher.advance(Format::bytes);
            Format::unpack(blocks + block * Format::bytes, stride,
                           [&](int, auto scale, auto && word_at) { use(block, scale, word_at); });
        }
        return tiles::Nothing();
    }
}

// For very few tokens, the weights go from memory to the products through the registers alone.
template <class Format, int Tokens>
DLC_LOOP void multiply_directly(const Band & band, const ArrangedInputs & arranged, std::span<const Use> uses,
                                Sums * sums) {
    using Tile = typename Format::Tile;
    if constexpr (Tokens > 1)
        if (uses.size() < Tokens) return multiply_directly<Format, Tokens - 1>(band, arranged, uses, sums);

    for (int vector = 0; vector < tile_vectors; vector++) {
        const std::byte * blocks = band.first + vector * band.vector_stride;
        Prefetcher prefetcher(uintptr_t(blocks) + read_ahead, band.lane_stride);
        const typename Tile::Inputs * inputs[Tokens];
        unroll<Tokens>(
            [&](int t) { inputs[t] = reinterpret_cast<typename Tile::Inputs *>(arranged.parts) + uses[t].input; });
        for (int64_t left = arranged.depth; left > 0; left -= panel_depth) {
            typename Tile::Total totals[Tokens][1] = {};
            const auto add = [&](int group, auto scale, auto && word_at) {
                Tile::add_group(
                    totals, inputs, group, [&](int) { return scale; }, [&](int, int step) { return word_at(step); });
            };
            const int depth = std::min<int64_t>(left, panel_depth);
            const auto header = unpack_panel<Format>(blocks, band.lane_stride, depth, prefetcher, add);
            unroll<Tokens>([&](int t) {
                Tile::finish(totals[t][0], *inputs[t], header, sums[t][vector]);
                inputs[t] += arranged.rows;
            });
            blocks += depth / Format::length * Format::bytes;
        }
    }
}

template <class Tile, int Tokens>
DLC_LOOP void add_tiles(const Unpacked<Tile> * panel, int depth, const typename Tile::Inputs * parts,
                        std::span<const Use> uses, Sums * sums, Outputs outputs) {
    for (; uses.size() >= Tokens; uses = uses.subspan(Tokens), sums += Tokens) {
        const typename Tile::Inputs * inputs[Tokens];
        unroll<Tokens>([&](int t) {
            inputs[t] = parts + uses[t].input;
            __builtin_prefetch(outputs.first + uses[t].output * outputs.stride + band_rows - 1, for_writing);
        });
        typename Tile::Total totals[Tokens][tile_vectors] = {};
        for (int group = 0; group < depth / Tile::group_length; group++)
            Tile::add_group(
                totals, inputs, group, [&](int v) { return panel[v].groups[group].scale; },
                [&](int v, int step) { return panel[v].groups[group].words[step]; });
        unroll<Tokens, tile_vectors>(
            [&](int t, int v) { Tile::finish(totals[t][v], *inputs[t], panel[v].header, sums[t][v]); });
    }
    if constexpr (Tokens > 1)
        if (!uses.empty()) add_tiles<Tile, std::min(Tokens - 1, 4)>(panel, depth, parts, uses, sums, outputs);
}

template <class Format>
DLC_LOOP void multiply_by_panels(const Band & band, const ArrangedInputs & inputs, std::span<const Use> uses,
                                 Sums * sums) {
    using Tile = typename Format::Tile;
    Unpacked<Tile> panel[tile_vectors];
    const auto * parts = reinterpret_cast<const typename Tile::Inputs *>(inputs.parts);
    const std::byte * blocks = band.first;
    Prefetcher prefetcher(band.coming, band.coming_stride);
    for (int64_t left = inputs.depth; left > 0; left -= panel_depth, parts += inputs.rows) {
        const int depth = std::min<int64_t>(left, panel_depth);
        for (int vector = 0; vector < tile_vectors; vector++) {
            const auto keep = [&](int group, auto scale, auto && word_at) {
                panel[vector].groups[group].scale = scale;
                unroll<Tile::steps>([&](int step) { panel[vector].groups[group].words[step] = word_at(step); });
            };
            panel[vector].header =
                unpack_panel<Format>(blocks + vector * band.vector_stride, band.lane_stride, depth, prefetcher, keep);
        }
        blocks += depth / Format::length * Format::bytes;
        add_tiles<Tile, Tile::tokens>(panel, depth, parts, uses, sums, band.outputs);
    }
}

template <class Format>
void multiply(const Band & band, const ArrangedInputs & inputs, std::span<const Use> uses, Sums * sums) {
    if constexpr (!std::is_same_v<typename Format::Tile, tiles::Shorts>)
        if (uses.size() <= most_direct_tokens<Format>)
            return multiply_directly<Format, most_direct_tokens<Format>>(band, inputs, uses, sums);
    multiply_by_panels<Format>(band, inputs, uses, sums);
}

template <class Format>
constexpr Kernel kernel{Format::length, Format::bytes, sizeof(typename Format::Tile::Inputs),
                        arrange<typename Format::Tile>, multiply<Format>};

} // namespace

const Kernel & kernel_for(WeightType type) {
    switch (type) {
    case WeightType::q8_0: return kernel<formats::Q8_0>;
    case WeightType::q4_0: return kernel<formats::Q4_0>;
    case WeightType::q5_0: return kernel<formats::Q5_0>;
    case WeightType::mxfp4: return kernel<formats::MXFP4>;
    case WeightType::iq4_nl: return kernel<formats::IQ4_NL>;
    case WeightType::iq4_xs: return kernel<formats::IQ4_XS>;
    case WeightType::q4_k: return kernel<formats::Q4_K>;
    case WeightType::q5_k: return kernel<formats::Q5_K>;
    case WeightType::q6_k: return kernel<formats::Q6_K>;
    case WeightType::f16: return kernel<formats::F16>;
    case WeightType::bf16: return kernel<formats::BF16>;
    }
    __builtin_unreachable();
}

} // namespace dlc
