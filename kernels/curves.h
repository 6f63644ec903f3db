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

// 2 to the power of x, for x up to 0, within 3e-7. It is exactly 0 from -127 down.
inline Floats power_of_two(Floats x) {
    x = max(splat(-127.0f), x);
    const Ints whole = round_to_ints(x);
    const Floats rest = (x - to_floats(whole)) * std::numbers::ln2_v<float>;
    return polynomial(rest, {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1, 1}) * Floats((whole + 127) << 23);
}

// Within 2e-7.
inline Floats tanh(Floats x) {
    const Floats decay = power_of_two(abs(x) * (-2 * log2_e)), size = (1 - decay) / (1 + decay);
    return x < 0 ? -size : size;
}

// The form with tanh, as x * sigmoid(2 * sqrt(2 / pi) * (x + 0.044715 x^3)).
inline Floats gelu(Floats x) {
    constexpr float slope = 2 * 0.7978845608f * log2_e;
    const Floats exponent = x * (x * x * (slope * 0.044715f) + slope), decay = power_of_two(-abs(exponent));
    return (x < 0 ? x * decay : x) / (1 + decay);
}

} // namespace dlc::simd
