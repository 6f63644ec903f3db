// softmax(scale * Q K + mask) V, over keys and values in F32, F16 or Q8_0.
#pragma once

#include "team.h"

namespace dlc {

// A row of values for each position, head and sequence. A stride of 0 shares one row between them.
template <class Value> struct Rows {
    Value * data = nullptr;
    size_t position_stride = 0, head_stride = 0, sequence_stride = 0;

    Value * at(int64_t position, int64_t head, int64_t sequence) const {
        return data + position * position_stride + head * head_stride + sequence * sequence_stride;
    }
};

// Rows are counted in 16-bit words. One of Q8_0 is blocks of 17 words: a half-precision scale, and 32 bytes.
struct Cache : Rows<const uint16_t> {
    enum Type { f32, f16, q8_0 } type = f16;
};

struct Attention {
    Rows<const float> queries;
    Cache keys, values;
    Rows<const uint16_t> mask; // optional: for each query, a bias for each column
    Rows<const int32_t> cells; // optional: for each sequence, each column's position; negative only if it is masked
    Rows<float> outputs;
    int64_t sequences, tokens, columns;
    int64_t heads, key_heads;
    int64_t key_length, value_length; // multiples of `length_unit`
    float scale;
    float soft_cap = 0;            // optional: a score becomes soft_cap * tanh(score / soft_cap)
    const float * sinks = nullptr; // optional: for each head, the score of one more key, whose value is 0
};

constexpr int64_t length_unit = 16;

// How many threads the work can keep busy.
int64_t task_count(const Attention & attention);

size_t scratch_bytes(const Attention & attention, int threads);

// Every member of the team calls it. A query's outputs depend neither on the other queries nor on the team's size.
void attend(const Attention & attention, const Team & team);

} // namespace dlc
