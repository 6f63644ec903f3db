// Decides which of ggml's operations the kernels take, and describes those to them.
#include "attention.h"
#include "chains.h"
#include "dlc-kernels.h"
#include "ggml-cpu.h"
#include "ggml-impl.h"
#include "matmul.h"

#include <algorithm>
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
    if (!switched_on() || !ggml_is_contiguous(weights) || weights->ne[0] % depth_unit || weights->ne[1] < fewest_rows)
        return std::nullopt;
    switch (weights->type) {
    case GGML_TYPE_Q8_0: return WeightType::q8_0;
    case GGML_TYPE_Q4_0: return WeightType::q4_0;
    case GGML_TYPE_Q5_0: return WeightType::q5_0;
    case GGML_TYPE_MXFP4: return WeightType::mxfp4;
    case GGML_TYPE_IQ4_NL: return WeightType::iq4_nl;
    case GGML_TYPE_IQ4_XS: return WeightType::iq4_xs;
    case GGML_TYPE_Q4_K: return WeightType::q4_k;
    case GGML_TYPE_Q5_K: return WeightType::q5_k;
    case GGML_TYPE_Q6_K: return WeightType::q6_k;
    case GGML_TYPE_F16: return WeightType::f16;
    case GGML_TYPE_BF16: return WeightType::bf16;
    default: return std::nullopt;
    }
}

// ggml multiplies floating-point rows without unpacking them, and has instructions for BF16 on some processors.
bool ggml_is_faster(const Product & product) {
    constexpr int fewest_uses = 4; // of each expert
    if (product.type == WeightType::bf16 && ggml_cpu_has_avx512_bf16()) return true;
    const bool floating = product.type == WeightType::f16 || product.type == WeightType::bf16;
    return floating && product.tokens * product.routing.used < fewest_uses * product.routing.experts;
}

bool is_plain(const ggml_tensor * tensor) { return tensor->type == GGML_TYPE_F32 && ggml_is_contiguous(tensor); }

std::optional<Product> product_of(const ggml_tensor * node) {
    if (node->op != GGML_OP_MUL_MAT && node->op != GGML_OP_MUL_MAT_ID) return std::nullopt;
    const ggml_tensor *weights = node->src[0], *inputs = node->src[1], *choices = node->src[2];
    const auto type = weight_type_of(weights);
    const bool repacked = weights->extra || (weights->view_src && weights->view_src->extra);
    if (!type || repacked || !is_plain(inputs) || !is_plain(node)) return std::nullopt;

    Product product{.type = *type,
                    .weights = static_cast<const std::byte *>(weights->data),
                    .inputs = static_cast<const float *>(inputs->data),
                    .outputs = static_cast<float *>(node->data),
                    .rows = weights->ne[1],
                    .depth = weights->ne[0],
                    .tokens = ggml_nrows(inputs)};
    if (node->op == GGML_OP_MUL_MAT_ID) {
        const int64_t used = choices->ne[0], inputs_per_token = inputs->ne[1];
        if (choices->nb[0] != sizeof(int32_t) || (inputs_per_token != 1 && inputs_per_token != used))
            return std::nullopt;
        product.tokens = choices->ne[1];
        product.routing = {.choices = static_cast<const int32_t *>(choices->data),
                           .token_stride = choices->nb[1] / sizeof(int32_t),
                           .experts = weights->ne[2],
                           .used = used,
                           .inputs_per_token = inputs_per_token};
    } else if (!ggml_is_matrix(weights) || ggml_get_op_params_i32(node, 1) == GGML_HINT_SRC0_IS_HADAMARD)
        return std::nullopt;
    if (ggml_is_empty(node) || ggml_is_faster(product)) return std::nullopt;
    return product;
}

template <class Value> Rows<Value> rows_of(const ggml_tensor * tensor, int position, int head, int sequence) {
    if (!tensor) return {};
    const auto stride = [&](int axis) { return tensor->ne[axis] == 1 ? 0 : tensor->nb[axis] / sizeof(Value); };
    return {static_cast<Value *>(tensor->data), stride(position), stride(head), stride(sequence)};
}

std::optional<Cache> cache_of(const ggml_tensor * tensor) {
    if (tensor->ne[0] % length_unit) return std::nullopt;
    const auto rows = rows_of<const uint16_t>(tensor, 1, 2, 3);
    switch (tensor->type) {
    case GGML_TYPE_F32: return Cache{rows, Cache::f32};
    case GGML_TYPE_F16: return Cache{rows, Cache::f16};
    case GGML_TYPE_Q8_0: return Cache{rows, Cache::q8_0};
    default: return std::nullopt;
    }
}

std::optional<Attention> attention_of(const ggml_tensor * node, int threads) {
    if (node->op != GGML_OP_FLASH_ATTN_EXT || !switched_on()) return std::nullopt;
    const ggml_tensor *q = node->src[0], *k = node->src[1], *v = node->src[2];
    const ggml_tensor *mask = node->src[3], *sinks = node->src[4], *cells = node->src[5];
    const float alibi = ggml_get_op_params_f32(node, 1), soft_cap = ggml_get_op_params_f32(node, 2);

    const auto shared_or_own = [&](const ggml_tensor * tensor) {
        return tensor->ne[3] == 1 || tensor->ne[3] == q->ne[3];
    };
    const auto keys = cache_of(k), values = cache_of(v);
    const bool readable = keys && values && shared_or_own(k) && shared_or_own(v) && k->ne[2] == v->ne[2];
    const bool plain_mask = !mask || (mask->type == GGML_TYPE_F16 && mask->ne[2] == 1 && shared_or_own(mask));
    if (alibi != 0 || !plain_mask || q->type != GGML_TYPE_F32 || node->type != GGML_TYPE_F32 || !readable)
        return std::nullopt;

    const Attention attention{.queries = rows_of<const float>(q, 1, 2, 3),
                              .keys = *keys,
                              .values = *values,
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
                              .scale = ggml_get_op_params_f32(node, 0),
                              .soft_cap = soft_cap,
                              .sinks = sinks ? static_cast<const float *>(sinks->data) : nullptr};
    if (ggml_is_empty(node) || task_count(attention) < threads)
        return std::nullopt; // ggml splits finer: by query head, or by key
    return attention;
}

// Rows of floats that line up with those of `node`, or one row for all of them.
std::optional<Operand> operand_of(const ggml_tensor * tensor, const ggml_tensor * node) {
    if (tensor->type != GGML_TYPE_F32 || tensor->ne[0] != node->ne[0] || tensor->nb[0] != sizeof(float))
        return std::nullopt;
    const auto * data = static_cast<const float *>(tensor->data);
    if (ggml_nrows(tensor) == 1) return Operand{data, 0};
    if (!ggml_are_same_shape(tensor, node) || !(ggml_is_matrix(tensor) || ggml_is_contiguous(tensor)))
        return std::nullopt;
    return Operand{data, ggml_is_contiguous(tensor) ? tensor->ne[0] : tensor->nb[1] / sizeof(float)};
}

std::optional<Link> link_of(const ggml_tensor * node) {
    if (!is_plain(node)) return std::nullopt;
    if (node->op == GGML_OP_NORM) return Link{.kind = Link::normalize, .epsilon = ggml_get_op_params_f32(node, 0)};
    if (node->op == GGML_OP_UNARY && ggml_get_unary_op(node) == GGML_UNARY_OP_GELU) return Link{Link::gelu};
    if (node->op != GGML_OP_ADD && node->op != GGML_OP_MUL) return std::nullopt;
    const ggml_tensor * other = node->src[1];
    if (node->op == GGML_OP_MUL && is_plain(other) && other->ne[0] == 1 && ggml_nrows(other) == ggml_nrows(node))
        return Link{Link::scale, {static_cast<const float *>(other->data), 1}};
    const auto operand = operand_of(other, node);
    if (!operand) return std::nullopt;
    return Link{node->op == GGML_OP_ADD ? Link::add : Link::multiply, *operand};
}

// ggml may give a node the memory of what an earlier node of the chain reads.
bool overwrites_unread_rows(const Chain & chain, const float * outputs) {
    const auto is_overwritten = [&](const Operand & operand) {
        if (operand.data == outputs && (operand.stride == size_t(chain.length) || chain.rows == 1)) return false;
        return operand.data && operand.data < outputs + chain.rows * chain.length &&
               outputs < operand.data + (chain.rows - 1) * operand.stride + chain.length;
    };
    return is_overwritten(chain.inputs) || std::ranges::any_of(chain.links, is_overwritten, &Link::operand);
}

// Whether the node at `index` takes the result of the one before it, which no other node needs.
bool continues(const ggml_cgraph * graph, int index) {
    const ggml_tensor * node = graph->nodes[index];
    return node->flags & GGML_TENSOR_FLAG_COMPUTE && node->src[0] == graph->nodes[index - 1] &&
           ggml_node_has_n_uses(graph, index - 1, 1);
}

// The longest that starts at this node. Each link but the last gives its result to the next, and to no one else.
std::optional<Chain> chain_from(const ggml_cgraph * graph, int first) {
    const ggml_tensor * head = graph->nodes[first];
    if (!link_of(head) || !switched_on() || head->ne[0] % Chain::length_unit || head->ne[0] > Chain::longest_row)
        return std::nullopt;
    const auto inputs = operand_of(head->src[0], head);
    if (!inputs) return std::nullopt;

    std::optional<Chain> longest;
    Chain chain{.inputs = *inputs, .outputs = nullptr, .rows = ggml_nrows(head), .length = head->ne[0]};
    for (int index = first; index < graph->n_nodes && chain.link_count < chain.links.size(); index++) {
        const ggml_tensor * node = graph->nodes[index];
        const auto link = link_of(node);
        if (!link || (index > first && !continues(graph, index))) break;
        chain.links[chain.link_count++] = *link;
        chain.outputs = static_cast<float *>(node->data);
        if (!overwrites_unread_rows(chain, chain.outputs)) longest = chain;
    }
    return longest;
}

// The link of the node at `index`, if all that it does is to change the result of the node before it, in place.
std::optional<Link> sequel_at(const ggml_cgraph * graph, int index) {
    if (index >= graph->n_nodes || !continues(graph, index)) return std::nullopt;
    const ggml_tensor * node = graph->nodes[index];
    return node->data == node->src[0]->data ? link_of(node) : std::nullopt;
}

// Gives the product the bias and the GELU that follow its node, and returns how many nodes it then stands for.
int absorb_sequels(Product & product, const ggml_cgraph * graph, int first) {
    if (product.routing.choices) return 1;
    int next = first + 1;
    if (const auto link = sequel_at(graph, next); link && link->kind == Link::add && link->operand.stride == 0) {
        product.biases = link->operand.data;
        next++;
    }
    if (const auto link = sequel_at(graph, next); link && link->kind == Link::gelu) {
        product.applies_gelu = true;
        next++;
    }
    return next - first;
}

// A vision encoder's keys and values. ggml would convert them one number at a time.
bool is_cast_to_halves(const ggml_tensor * node) {
    const ggml_tensor * from = node->src[0];
    return node->op == GGML_OP_CPY && switched_on() && node->type == GGML_TYPE_F16 && ggml_is_contiguous(node) &&
           from->type == GGML_TYPE_F32 && from->nb[0] == sizeof(float) && from->ne[3] == 1;
}

void cast_to_halves(const ggml_tensor * node, const Team & team) {
    const ggml_tensor * from = node->src[0];
    const auto rows = rows_of<const float>(from, 1, 2, 3);
    const int64_t length = from->ne[0], positions = from->ne[1];
    const auto [begin, end] = team.share_of(positions);
    for (int64_t position = begin; position < end; position++)
        for (int64_t head = 0; head < from->ne[2]; head++)
            ggml_cpu_fp32_to_fp16(rows.at(position, head, 0),
                                  static_cast<ggml_fp16_t *>(node->data) + (head * positions + position) * length,
                                  length);
}

Team team_of(const ggml_compute_params * params) {
    const auto barrier = [](void * pool) { ggml_barrier(static_cast<ggml_threadpool *>(pool)); };
    return {params->ith, params->nth, params->wdata, barrier, params->threadpool};
}

} // namespace
} // namespace dlc

int dlc_compute(const ggml_compute_params * params, const ggml_cgraph * graph, int first) {
    using namespace dlc;
    if (params->use_ref) return 0;
    const ggml_tensor * node = graph->nodes[first];
    const Team team = team_of(params);
    if (auto product = product_of(node)) {
        const int nodes = absorb_sequels(*product, graph, first);
        multiply(*product, team);
        return nodes;
    }
    if (const auto chain = chain_from(graph, first)) {
        apply(*chain, team);
        return chain->link_count;
    }
    if (const auto attention = attention_of(node, team.size)) attend(*attention, team);
    else if (is_cast_to_halves(node)) cast_to_halves(node, team);
    else return 0;
    return 1;
}

size_t dlc_scratch_bytes(const ggml_tensor * node, int threads) {
    if (const auto product = dlc::product_of(node)) return dlc::scratch_bytes(*product, threads);
    // The team may turn out smaller than was planned, and then takes nodes that the planned one would leave to ggml.
    if (const auto attention = dlc::attention_of(node, 1)) return dlc::scratch_bytes(*attention, threads);
    return 0;
}

bool dlc_reads_in_place(const ggml_tensor * weights) { return dlc::weight_type_of(weights).has_value(); }
