// Vectors of 32-bit lanes, as wide as the variant allows. Every intrinsic of the kernels is in this file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <utility>

#ifndef DLC_VECTOR_BITS // the tests set both, to emulate a processor that the machine lacks
#include <immintrin.h>
#ifdef __AVX512BW__
#define DLC_VECTOR_BITS 512
#else
#define DLC_VECTOR_BITS 256
#endif
#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
#define DLC_VNNI
#endif
#endif

// Marks a function with a hot loop. All that it calls becomes part of it, and it has the registers to itself.
#define DLC_LOOP [[gnu::flatten, gnu::noinline]]

namespace dlc::simd {

constexpr int lanes = DLC_VECTOR_BITS / 32;

using Floats [[gnu::vector_size(4 * lanes)]] = float;
using Ints [[gnu::vector_size(4 * lanes)]] = int32_t;
using Words [[gnu::vector_size(4 * lanes)]] = uint16_t;
using SignedWords [[gnu::vector_size(4 * lanes)]] = int16_t;
using Halves [[gnu::vector_size(2 * lanes)]] = uint16_t; // IEEE half precision

// Loops that leave no loop behind, so that the small arrays which they index can live in registers.
template <int Count> void unroll(auto && visit) {
    [&]<int... Index>(std::integer_sequence<int, Index...>) {
        (visit(Index), ...);
    }(std::make_integer_sequence<int, Count>());
}

template <int Rows, int Columns> void unroll(auto && visit) {
    unroll<Rows * Columns>([&](int index) { visit(index / Columns, index % Columns); });
}

template <class Value> Value load(const void * from) {
    Value value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

template <class Value> void store(void * to, Value value) { std::memcpy(to, &value, sizeof value); }

inline Floats to_floats(Ints values) { return __builtin_convertvector(values, Floats); }

// GCC 14 would split a memcpy of 16 bytes in two.
inline __m128i load_run(const void * from) { return _mm_loadu_si128(static_cast<const __m128i *>(from)); }

inline Halves load_halves(const uint16_t * from) {
    using Unaligned [[gnu::vector_size(sizeof(Halves)), gnu::aligned(2)]] = uint16_t;
    return *reinterpret_cast<const Unaligned *>(from);
}

#if DLC_VECTOR_BITS == 512
using Native = __m512i;
#define DLC_INTRINSIC(name) _mm512_##name

inline Floats to_floats(Halves values) { return Floats(_mm512_cvtph_ps(__m256i(values))); }

inline __m256i to_bytes(const Ints (&parts)[2]) {
    return _mm256_set_m128i(_mm512_cvtsepi32_epi8(Native(parts[1])), _mm512_cvtsepi32_epi8(Native(parts[0])));
}

// Four runs of 16 bytes that lie `stride` apart.
inline Ints load_runs(const std::byte * from, size_t stride) {
    Native runs = _mm512_castsi128_si512(load_run(from));
    runs = _mm512_inserti32x4(runs, load_run(from + stride), 1);
    runs = _mm512_inserti32x4(runs, load_run(from + 2 * stride), 2);
    return Ints(_mm512_inserti32x4(runs, load_run(from + 3 * stride), 3));
}

inline Ints widen_bytes(const int8_t * from) { return Ints(_mm512_cvtepi8_epi32(load_run(from))); }
inline Ints widen(Halves values) { return Ints(_mm512_cvtepu16_epi32(__m256i(values))); }

inline Ints repeat_run(const void * from) { return Ints(_mm512_broadcast_i32x4(load_run(from))); }
#else
using Native = __m256i;
#define DLC_INTRINSIC(name) _mm256_##name

inline Floats to_floats(Halves values) { return Floats(_mm256_cvtph_ps(__m128i(values))); }

inline __m256i to_bytes(const Ints (&parts)[4]) {
    const auto shorts = [&](int first) { return _mm256_packs_epi32(Native(parts[first]), Native(parts[first + 1])); };
    return _mm256_permutevar8x32_epi32(_mm256_packs_epi16(shorts(0), shorts(2)), Native(Ints{0, 4, 1, 5, 2, 6, 3, 7}));
}

// Two runs of 16 bytes that lie `stride` apart.
inline Ints load_runs(const std::byte * from, size_t stride) {
    return Ints(_mm256_inserti128_si256(_mm256_castsi128_si256(load_run(from)), load_run(from + stride), 1));
}

inline Ints widen_bytes(const int8_t * from) {
    return Ints(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(load<int64_t>(from))));
}

inline Ints widen(Halves values) { return Ints(_mm256_cvtepu16_epi32(__m128i(values))); }

inline Ints repeat_run(const void * from) { return Ints(_mm256_broadcastsi128_si256(load_run(from))); }
#endif

inline Ints splat(int32_t value) { return Ints(DLC_INTRINSIC(set1_epi32)(value)); }
inline Floats splat(float value) { return Floats(DLC_INTRINSIC(set1_ps)(value)); }

inline Floats abs(Floats values) { return Floats(Ints(values) & INT32_MAX); }
inline Floats max(Floats a, Floats b) { return a > b ? a : b; }
inline Floats min(Floats a, Floats b) { return a < b ? a : b; }
inline Ints round_to_ints(Floats values) { return Ints(DLC_INTRINSIC(cvtps_epi32)(values)); }
inline Ints truncate_to_ints(Floats values) { return __builtin_convertvector(values, Ints); }

inline Ints lane_numbers() {
    Ints lane;
    unroll<lanes>([&](int index) { lane[index] = index; });
    return lane;
}

inline Floats swap_neighbours(Floats values) { return __builtin_shuffle(values, lane_numbers() ^ 1); }

// Of 16 lanes, the lower 16 bits of every other.
inline auto even_lanes(const Ints (&parts)[16 / lanes]) {
    const Words first = Words(parts[0]), last = Words(parts[16 / lanes - 1]);
    return __builtin_shufflevector(first, last, 0, 4, 8, 12, 16, 20, 24, 28);
}

// In each run of 16 bytes, four lanes of the first and then four of the second.
inline Ints to_shorts(Ints first, Ints second) {
    return Ints(DLC_INTRINSIC(packs_epi32)(Native(first), Native(second)));
}

// Combines all lanes, and leaves the result in each.
template <class Vector> Vector fold(Vector values, auto && combine) {
    const Ints lane = lane_numbers();
    unroll<lanes == 16 ? 4 : 3>([&](int bit) { values = combine(values, __builtin_shuffle(values, lane ^ 1 << bit)); });
    return values;
}

// In each run of 16 bytes, the four vectors as the rows of a matrix.
inline void transpose_runs(Ints (&rows)[4]) {
    const Native low01 = DLC_INTRINSIC(unpacklo_epi32)(Native(rows[0]), Native(rows[1]));
    const Native low23 = DLC_INTRINSIC(unpacklo_epi32)(Native(rows[2]), Native(rows[3]));
    const Native high01 = DLC_INTRINSIC(unpackhi_epi32)(Native(rows[0]), Native(rows[1]));
    const Native high23 = DLC_INTRINSIC(unpackhi_epi32)(Native(rows[2]), Native(rows[3]));
    rows[0] = Ints(DLC_INTRINSIC(unpacklo_epi64)(low01, low23));
    rows[1] = Ints(DLC_INTRINSIC(unpackhi_epi64)(low01, low23));
    rows[2] = Ints(DLC_INTRINSIC(unpacklo_epi64)(high01, high23));
    rows[3] = Ints(DLC_INTRINSIC(unpackhi_epi64)(high01, high23));
}

// Reads 16 bytes from each of `lanes` rows. Lane r of columns[c] gets bytes 4c to 4c + 3 of row r.
inline void load_columns(const std::byte * rows, size_t stride, Ints (&columns)[4]) {
    unroll<4>([&](int row) { columns[row] = load_runs(rows + row * stride, 4 * stride); });
    transpose_runs(columns);
}

// Lane r gets the first 16 bits of row r.
inline Halves load_first_halves(const std::byte * rows, size_t stride) {
    Halves halves{};
    unroll<lanes>([&](int row) { halves[row] = load<uint16_t>(rows + row * stride); });
    return halves;
}

// The half-precision number in the lower 16 bits of each lane.
inline Floats low_halves(Ints words) { return to_floats(__builtin_convertvector(words, Halves)); }

// Replaces each byte, which is under 16, with that entry of the table.
inline Ints look_up(const uint8_t (&table)[16], Ints bytes) {
    return Ints(DLC_INTRINSIC(shuffle_epi8)(Native(repeat_run(table)), Native(bytes)));
}

// Fills each lane with one of its own bytes.
inline Ints repeat_byte(Ints words, int byte) {
    const Ints sources = (lane_numbers() % 4 * 4 + byte) * 0x0101'0101;
    return Ints(DLC_INTRINSIC(shuffle_epi8)(Native(words), Native(sources)));
}

// All bits of each byte that has all those of its mask.
inline Ints bytes_with_bits(Ints bytes, Ints masks) {
    using Bytes [[gnu::vector_size(4 * lanes)]] = uint8_t;
    return Ints(Bytes(bytes & masks) == Bytes(masks));
}

// In each lane, the sum of the products of two pairs of 16-bit numbers.
inline Ints dot_shorts(Ints a, Ints b) { return Ints(DLC_INTRINSIC(madd_epi16)(Native(a), Native(b))); }

// In each half of a lane, the sum of the products of two unsigned bytes with two signed ones.
inline Words dot_byte_pairs(Ints a, Ints b) { return Words(DLC_INTRINSIC(maddubs_epi16)(Native(a), Native(b))); }

inline Ints add_halves(Words words) { return dot_shorts(Ints(words), splat(0x0001'0001)); }

#ifdef DLC_VNNI
// Adds to each lane the products of four unsigned bytes with four signed ones.
inline Ints add_dot_bytes(Ints sum, Ints a, Ints b) {
    return Ints(DLC_INTRINSIC(dpbusd_epi32)(Native(sum), Native(a), Native(b)));
}

inline Ints add_dot_shorts(Ints sum, Ints a, Ints b) {
    return Ints(DLC_INTRINSIC(dpwssd_epi32)(Native(sum), Native(a), Native(b)));
}
#else
inline Ints add_dot_shorts(Ints sum, Ints a, Ints b) { return sum + dot_shorts(a, b); }
#endif

} // namespace dlc::simd
