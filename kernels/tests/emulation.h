// Stands in for immintrin.h. SIMDe uses an instruction where this machine has it, and plain code where it does not.
#pragma once

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#include <simde/x86/f16c.h>

#ifndef __AVX512VNNI__
#undef _mm256_dpbusd_epi32 // GCC defines them too, and SIMDe does not always replace those
#undef _mm256_dpwssd_epi32
#define _mm256_dpbusd_epi32 simde_mm256_dpbusd_epi32
#define _mm256_dpwssd_epi32 simde_mm256_dpwssd_epi32
#endif

#ifndef __AVX512BW__
#undef _mm512_madd_epi16 // Debian 12's SIMDe gives this alias the wrong arguments
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#endif

#ifndef __AVX512F__
// It also lacks these four, so they are made of their 256-bit forms.
#include <array>
#include <bit>

template <class Result, class Half> Result by_halves(auto whole, auto convert) {
    struct Halves {
        Half low, high;
    };
    const auto [low, high] = std::bit_cast<Halves>(whole);
    return std::bit_cast<Result>(std::array{convert(low), convert(high)});
}

#undef _mm512_cvtph_ps
#undef _mm512_cvtps_epi32
#undef _mm512_cvtepi8_epi32
#undef _mm512_cvtepu16_epi32
#define _mm512_cvtepi8_epi32(x)                                                                                        \
    by_halves<simde__m512i, int64_t>(x, [](auto h) { return simde_mm256_cvtepi8_epi32(simde_mm_cvtsi64_si128(h)); })
#define _mm512_cvtepu16_epi32(x)                                                                                       \
    by_halves<simde__m512i, simde__m128i>(x, [](auto h) { return simde_mm256_cvtepu16_epi32(h); })
#define _mm512_cvtph_ps(x) by_halves<simde__m512, simde__m128i>(x, [](auto h) { return simde_mm256_cvtph_ps(h); })
#define _mm512_cvtps_epi32(x) by_halves<simde__m512i, simde__m256>(x, [](auto h) { return simde_mm256_cvtps_epi32(h); })
#endif
