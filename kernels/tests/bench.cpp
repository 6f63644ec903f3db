// Times the products on one core, as a share of that core's peak and of its memory bandwidth, both measured here.
// Arguments are words that a line must contain, as in: make kernel-bench ARGS='Q4_K prompt'
#include "panels.h"

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <numeric>
#include <random>
#include <string>
#include <vector>

using namespace dlc;
using namespace dlc::simd;

namespace {

struct Type {
    const char * name;
    WeightType type;
};

struct Shape {
    const char * name;
    int64_t rows, depth, tokens, experts = 1, used = 1;
};

constexpr Type types[] = {{"Q8_0", WeightType::q8_0},     {"Q4_0", WeightType::q4_0}, {"Q5_0", WeightType::q5_0},
                          {"MXFP4", WeightType::mxfp4},   {"Q4_K", WeightType::q4_k}, {"Q5_K", WeightType::q5_k},
                          {"IQ4_NL", WeightType::iq4_nl}, {"Q6_K", WeightType::q6_k}, {"F16", WeightType::f16},
                          {"IQ4_XS", WeightType::iq4_xs}, {"BF16", WeightType::bf16}};

// Those of SmolLM2-1.7B, granite-3.1-1b-a400m and all-MiniLM-L6-v2.
constexpr Shape shapes[] = {{"generation", 8192, 2048, 1},
                            {"8 clients", 8192, 2048, 8},
                            {"prompt", 2048, 2048, 256},
                            {"experts, generation", 512, 1024, 1, 32, 8},
                            {"experts, 8 clients", 512, 1024, 8, 32, 8},
                            {"experts, prompt", 512, 1024, 256, 32, 8},
                            {"encoder", 384, 1536, 256}};

constexpr size_t memory_bytes = 512 << 20; // more than any cache holds

double now() {
    timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

// Calls a second, in the best of several short rounds.
double rate_of(auto && work) {
    double best = 0;
    for (int round = 0; round < 5; round++) {
        int calls = 0;
        const double start = now();
        do work(), calls++;
        while (now() - start < 0.012);
        best = std::max(best, calls / (now() - start));
    }
    return best;
}

// Products a second, from a loop of nothing but the instruction that multiplies.
[[gnu::flatten]] double peak_of(double products, auto && step) {
    constexpr int chains = 12, steps = 100'000;
    return products * chains * steps * rate_of([&] {
               Ints values[chains] = {};
               for (int index = 0; index < steps; index++)
                   unroll<chains>([&](int chain) {
                       Ints value = step(values[chain]);
                       asm volatile("" : "+v"(value));
                       values[chain] = value;
                   });
           });
}

double peak_for(WeightType type) {
    if (type == WeightType::f16 || type == WeightType::bf16)
        return peak_of(2 * lanes, [](Ints x) { return dot_shorts(x, x); });
#ifdef DLC_VNNI
    return peak_of(4 * lanes, [](Ints x) { return add_dot_bytes(x, x, x); });
#else
    // Whole bytes take a third multiplication for every two, to widen their sum.
    const bool widened = type == WeightType::q8_0 || type == WeightType::iq4_nl || type == WeightType::iq4_xs;
    return peak_of(4 * lanes / (widened ? 1.5 : 1), [](Ints x) { return Ints(dot_byte_pairs(x, x)); });
#endif
}

double bandwidth_of(const std::vector<std::byte> & memory) {
    constexpr size_t streams = 8, run = memory_bytes / streams - 1024;
    return streams * run * rate_of([&] {
               Ints sum{};
               for (size_t at = 0; at < run; at += cache_line)
                   unroll<streams>([&](int stream) { sum += load<Ints>(&memory[stream * run + at]); });
               asm volatile("" : : "v"(sum));
           });
}

void measure(const Type & type, const Shape & shape, const std::vector<std::byte> & memory, double bandwidth) {
    std::mt19937 random;
    std::vector<float> inputs(shape.tokens * shape.depth), outputs(shape.tokens * shape.used * shape.rows);
    std::ranges::generate(inputs, [&] { return std::normal_distribution<float>()(random); });
    std::vector<int32_t> choices(shape.tokens * shape.experts);
    std::vector<bool> chosen(shape.experts);
    for (auto token = choices.begin(); token != choices.end(); token += shape.experts) {
        std::iota(token, token + shape.experts, 0);
        std::shuffle(token, token + shape.experts, random);
        std::for_each_n(token, shape.used, [&](int expert) { chosen[expert] = true; });
    }

    const Routing routing{choices.data(), size_t(shape.experts), shape.experts, shape.used};
    Product product{type.type, nullptr, inputs.data(), outputs.data(), shape.rows, shape.depth, shape.tokens, routing};
    std::vector<std::byte> scratch(scratch_bytes(product, 1));
    const Team team(0, 1, scratch.data(), [](void *) {}, nullptr);
    const Kernel & kernel = kernel_for(type.type);
    const size_t matrix_bytes = shape.rows * shape.depth / kernel.block_length * kernel.block_bytes;
    const size_t all_bytes = shape.experts * matrix_bytes;
    static size_t calls = 0;
    const double rate = rate_of([&] {
        product.weights = &memory[calls++ % (memory_bytes / all_bytes) * all_bytes];
        multiply(product, team);
    });

    const double products = rate * outputs.size() * shape.depth;
    const double bytes = rate * std::ranges::count(chosen, true) * matrix_bytes;
    std::printf("%-7s %-20s %7.1f G products/s %4.0f%% of peak %6.1f GB/s %4.0f%% of bandwidth\n", type.name,
                shape.name, products / 1e9, 100 * products / peak_for(type.type), bytes / 1e9, 100 * bytes / bandwidth);
}

} // namespace

int main(int count, char ** arguments) {
    // As a scale of any type, this byte is an ordinary number. The time does not depend on the values otherwise.
    const std::vector memory(memory_bytes, std::byte{0x3c});
    const double bandwidth = bandwidth_of(memory);
    std::printf("One core, %d-bit vectors, %.1f GB/s from memory\n", DLC_VECTOR_BITS, bandwidth / 1e9);
    for (const Type & type : types)
        for (const Shape & shape : shapes) {
            const std::string line = std::string(type.name) + " " + shape.name;
            const auto matches = [&](const char * word) { return line.find(word) != line.npos; };
            if (std::all_of(arguments + 1, arguments + count, matches)) measure(type, shape, memory, bandwidth);
        }
}
