// What we add to the graphs of encoders, or spare them.
#pragma once

#include "llama-graph.h"
#include "llama-model.h"

#include <set>

namespace dlc {

// 0 for the first text of a pair and 1 for the second. An encoder's batch holds whole sequences, in order.
class TokenTypes : public llm_graph_input_i {
public:
    TokenTypes(ggml_tensor * types, llama_token separator) : types_(types), separator_(separator) {}

    void set_input(const llama_ubatch * batch) override {
        std::set<llama_seq_id> past_separator;
        std::vector<int32_t> types;
        for (uint32_t i = 0; i < batch->n_tokens; i++) {
            const llama_seq_id sequence = batch->seq_id[i][0];
            types.push_back(past_separator.count(sequence));
            if (batch->token && batch->token[i] == separator_) past_separator.insert(sequence);
        }
        ggml_backend_tensor_set(types_, types.data(), 0, ggml_nbytes(types_));
    }

    bool can_reuse(const llm_graph_params & params) override { return types_->ne[0] == params.ubatch.n_tokens; }

private:
    ggml_tensor * const types_;
    const llama_token separator_;
};

// A text may hold a literal [SEP], so `dlc model pack` gives the one that parts a pair an id of its own.
inline ggml_tensor * token_type_rows(const llm_graph_context & graph, ggml_tensor * first_row) {
    const llama_model & model = graph.model;
    const auto separator = model.gguf_kv.find("dlc.pair.separator_token_id");
    if (separator == model.gguf_kv.end() || model.type_embd->ne[1] < 2) return first_row;

    ggml_tensor * types = ggml_new_tensor_1d(graph.ctx0, GGML_TYPE_I32, graph.n_tokens);
    ggml_set_input(types);
    graph.res->add_input(std::make_unique<TokenTypes>(types, std::atoi(separator->second.c_str())));
    return ggml_get_rows(graph.ctx0, model.type_embd, types);
}

// MPNet adds T5's relative position bias to the attention of every layer. Null for other models.
inline ggml_tensor * position_bias(const llm_graph_context & graph) {
    ggml_tensor * buckets = graph.model.layers[0].attn_rel_b_enc;
    return buckets ? graph.build_pos_bias(graph.build_inp_pos_bucket_enc(), buckets) : nullptr;
}

// A GPU's attention wants keys and values in F16, and padded to 256 positions. A processor is spared those two copies.
inline bool needs_padded_halves(const llm_graph_context & graph) { return !graph.model.devices.empty(); }

} // namespace dlc
