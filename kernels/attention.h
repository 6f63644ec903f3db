// softmax(scale * Q K + mask) V, over half-precision keys and values.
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

struct Attention {
    Rows<const float> queries;
    Rows<const uint16_t> keys, values;
    Rows<const uint16_t> mask; // optional: for each query, a bias for each column
    Rows<const int32_t> cells; // optional: for each sequence, each column's position; negative only if it is masked
    Rows<float> outputs;
    int64_t sequences, tokens, columns;
    int64_t heads, key_heads;
    int64_t key_length, value_length; // multiples of `length_unit`
    float scale;
};

constexpr int64_t length_unit = 16;

// How many threads the work can keep busy.
int64_t task_count(const Attention & attention);

size_t scratch_bytes(const Attention & attention, int threads);

// Every member of the team calls it.
void attend(const Attention & attention, const Team & team);

} // namespace dlc
