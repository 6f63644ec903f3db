#pragma once

#include "team.h"

#include <barrier>
#include <cmath>
#include <numbers>
#include <random>
#include <thread>
#include <vector>

inline double from_half(uint16_t bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                        : exponent     ? std::ldexp(1024 + fraction, exponent - 25)
                                       : std::ldexp(fraction, -24);
    return bits >> 15 ? -size : size;
}

inline double gelu_of(double x) {
    return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
}

struct Random : std::mt19937 {
    using std::mt19937::mt19937;

    int between(int least, int most) { return std::uniform_int_distribution(least, most)(*this); }
    float normal() { return std::normal_distribution<float>()(*this); }
    uint16_t half() { return between(0, 1) << 15 | between(0x2c00, 0x4000); } // 1/16 to 2, of either sign
};

// The scratch memory is misaligned, full of NaNs, and no larger than was asked for.
inline void run_team(int size, size_t scratch_bytes, auto && work) {
    std::vector<uint8_t> scratch(1 + scratch_bytes, 0xff);
    std::barrier<> barrier(size);
    const auto wait = [](void * pool) { static_cast<std::barrier<> *>(pool)->arrive_and_wait(); };
    std::vector<std::jthread> threads;
    for (int member = 0; member < size; member++)
        threads.emplace_back([&, member] { work(dlc::Team{member, size, scratch.data() + 1, wait, &barrier}); });
}
