// Functions of floats, in every lane at once.
#pragma once

#include "simd.h"

#include <numbers>

namespace dlc::simd {

constexpr float log2_e = std::numbers::log2e_v<float>;

// The coefficients start with that of the highest power.
template <size_t Count> Floats polynomial(Floats x, const float (&coefficients)[Count]) {
    Floats sum = splat(coefficients[0]);
    unroll<Count - 1>([&](int term) { sum = sum * x + coefficients[term + 1]; });
    return sum;
}

// 2 to the power of x, for x up to 128, within 3e-7. It is exactly 0 from -127 down, and infinite at 128.
inline Floats power_of_two(Floats x) {
    constexpr float rounder = 0x1.8p23f + 127; // a sum with it has no fraction, and ends in the bits of an exponent
    x = max(splat(-127.0f), x);
    const Floats whole = x + rounder, rest = x - (whole - rounder);
    return polynomial(rest, {0.0013264727f, 0.0096715128f, 0.055507337f, 0.24022242f, 0.69314698f, 1}) *
           Floats(Ints(whole) << 23);
}

// Within 2e-7.
inline Floats tanh(Floats x) {
    const Floats decay = power_of_two(abs(x) * (-2 * log2_e)), size = (1 - decay) / (1 + decay);
    return x < 0 ? -size : size;
}

// The form with tanh, as x * sigmoid(2 * sqrt(2 / pi) * (x + 0.044715 x^3)).
inline Floats gelu(Floats x) {
    constexpr float slope = -2 * 0.7978845608f * log2_e;
    return x / (1 + power_of_two(min(splat(128.0f), x * (x * x * (slope * 0.044715f) + slope))));
}

} // namespace dlc::simd
