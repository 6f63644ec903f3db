// Decides which of ggml's operations the kernels take, and describes those to them.
#include "attention.h"
#include "dlc-kernels.h"
#include "ggml-impl.h"
#include "matmul.h"

#include <cstdlib>
#include <optional>
#include <string_view>

namespace dlc {
namespace {

// The server has checked the variable, and spelt it so.
bool switched_on() {
    // Not a global: ggml loads every variant to ask for its score, also on a processor that cannot run this file.
    static const char * const value = std::getenv("DLC_KERNELS");
    return !value || std::string_view(value) != "false";
}

std::optional<WeightType> weight_type_of(const ggml_tensor * weights) {
    if (!switched_on() || !ggml_is_matrix(weights) || !ggml_is_contiguous(weights) || weights->ne[1] < fewest_rows)
        return std::nullopt;
    if (weights->type == GGML_TYPE_Q8_0) return WeightType::q8_0;
    if (weights->type == GGML_TYPE_Q4_0) return WeightType::q4_0;
    return std::nullopt;
}

std::optional<Product> product_of(const ggml_tensor * node) {
    if (node->op != GGML_OP_MUL_MAT) return std::nullopt;
    const ggml_tensor *weights = node->src[0], *inputs = node->src[1];
    const auto type = weight_type_of(weights);
    const bool repacked = weights->extra || (weights->view_src && weights->view_src->extra);
    if (!type || repacked || inputs->type != GGML_TYPE_F32 || !ggml_is_contiguous(inputs) ||
        node->type != GGML_TYPE_F32 || !ggml_is_contiguous(node))
        return std::nullopt;
    return Product{.type = *type,
                   .weights = static_cast<const std::byte *>(weights->data),
                   .inputs = static_cast<const float *>(inputs->data),
                   .outputs = static_cast<float *>(node->data),
                   .rows = weights->ne[1],
                   .depth = weights->ne[0],
                   .tokens = ggml_nrows(inputs)};
}

template <class Value> Rows<Value> rows_of(const ggml_tensor * tensor, int position, int head, int sequence) {
    if (!tensor) return {};
    const auto stride = [&](int axis) { return tensor->ne[axis] == 1 ? 0 : tensor->nb[axis] / sizeof(Value); };
    return {static_cast<Value *>(tensor->data), stride(position), stride(head), stride(sequence)};
}

std::optional<Attention> attention_of(const ggml_tensor * node, int threads) {
    if (node->op != GGML_OP_FLASH_ATTN_EXT || !switched_on()) return std::nullopt;
    const ggml_tensor *q = node->src[0], *k = node->src[1], *v = node->src[2];
    const ggml_tensor *mask = node->src[3], *sinks = node->src[4], *cells = node->src[5];
    const float alibi = ggml_get_op_params_f32(node, 1), soft_cap = ggml_get_op_params_f32(node, 2);

    const auto shared_or_own = [&](const ggml_tensor * tensor) {
        return tensor->ne[3] == 1 || tensor->ne[3] == q->ne[3];
    };
    const auto readable = [&](const ggml_tensor * cache) {
        return cache->type == GGML_TYPE_F16 && cache->ne[0] % length_unit == 0 && shared_or_own(cache);
    };
    const bool plain_mask = !mask || (mask->type == GGML_TYPE_F16 && mask->ne[2] == 1 && shared_or_own(mask));
    if (sinks || alibi != 0 || soft_cap != 0 || !plain_mask || q->type != GGML_TYPE_F32 ||
        node->type != GGML_TYPE_F32 || !readable(k) || !readable(v) || k->ne[2] != v->ne[2])
        return std::nullopt;

    const Attention attention{.queries = rows_of<const float>(q, 1, 2, 3),
                              .keys = rows_of<const uint16_t>(k, 1, 2, 3),
                              .values = rows_of<const uint16_t>(v, 1, 2, 3),
                              .mask = rows_of<const uint16_t>(mask, 1, 2, 3),
                              .cells = rows_of<const int32_t>(cells, 2, 3, 1),
                              .outputs = rows_of<float>(node, 2, 1, 3),
                              .sequences = q->ne[3],
                              .tokens = q->ne[1],
                              .columns = cells ? cells->ne[0] : k->ne[1],
                              .heads = q->ne[2],
                              .key_heads = k->ne[2],
                              .key_length = k->ne[0],
                              .value_length = v->ne[0],
                              .scale = ggml_get_op_params_f32(node, 0)};
    if (task_count(attention) < threads) return std::nullopt; // ggml splits finer: by query head, or by key
    return attention;
}

} // namespace
} // namespace dlc

bool dlc_compute(const ggml_compute_params * params, ggml_tensor * node) {
    if (params->use_ref) return false;
    const auto barrier = [](void * pool) { ggml_barrier(static_cast<ggml_threadpool *>(pool)); };
    const dlc::Team team{params->ith, params->nth, params->wdata, barrier, params->threadpool};
    if (const auto product = dlc::product_of(node)) dlc::multiply(*product, team);
    else if (const auto attention = dlc::attention_of(node, team.size)) dlc::attend(*attention, team);
    else return false;
    return true;
}

size_t dlc_scratch_bytes(const ggml_tensor * node, int threads) {
    if (const auto product = dlc::product_of(node)) return dlc::scratch_bytes(*product, threads);
    // The team may turn out smaller than was planned, and then takes more of these.
    if (const auto attention = dlc::attention_of(node, 1)) return dlc::scratch_bytes(*attention, threads);
    return 0;
}

bool dlc_reads_in_place(const ggml_tensor * weights) { return dlc::weight_type_of(weights).has_value(); }
