// All that our patches to llama-server call. A program that installs no hooks, such as llama-cli, behaves as
// upstream's.
#pragma once

#include "common.h"
#include "server-http.h"

namespace httplib {
class Server;
}
struct server_models;

namespace dlc {

using Adapters = std::vector<common_adapter_lora_info>;

// What may be touched only on the inference thread, between two batches.
struct Inference {
    llama_context * context;
    // Drops each cached prompt that was made with an adapter. False, and does nothing, while a request uses it.
    std::function<bool(const llama_adapter_lora *)> forget;
};

struct Hooks {
    using Handler = server_http_context::handler_t;

    virtual ~Hooks() = default;

    virtual void on_listener(httplib::Server &) {}
    // Before llama-server adds its own routes. `router` is null in a server of one model.
    virtual void add_routes(server_http_context &, server_models * /*router*/) {}
    virtual Handler wrap_route(const std::string & /*method*/, const std::string & /*path*/, Handler handler) {
        return handler;
    }
    virtual bool is_public(const std::string & /*path*/) { return false; }
    // Whether an exception from a handler is due to the request, which makes it a 400.
    virtual bool blames_caller(const server_http_req &, const std::exception &) { return false; }
    virtual void before_load(common_params &) {}
    virtual void add_child_variables(const std::string & /*model*/, std::vector<std::string> &) {}

    virtual void between_batches(const Inference &) {}
    virtual Adapters add_adapters(const std::map<int, float> & /*requested*/, Adapters adapters) { return adapters; }
    virtual bool has_sessions() { return false; }
};

inline Hooks no_hooks;
inline Hooks * hooks = &no_hooks;

// A template because the type of a slot is private to server-context.cpp.
template <class Slots, class Cache> Inference inference(llama_context * context, Slots & slots, Cache * cache) {
    const auto forget = [&slots, cache](const llama_adapter_lora * adapter) {
        const auto uses = [&](const Adapters & adapters) {
            return std::any_of(adapters.begin(), adapters.end(), [&](const auto & one) { return one.ptr == adapter; });
        };
        for (const auto & slot : slots)
            if (slot.is_processing() && uses(slot.lora)) return false;
        for (auto & slot : slots) {
            if (uses(slot.lora)) slot.lora.clear();
            if (!uses(slot.prompt.lora)) continue;
            slot.prompt_clear();
            slot.prompt.lora.clear();
        }
        if (cache) cache->states.remove_if([&](const auto & state) { return uses(state.prompt.lora); });
        return true;
    };
    return {context, forget};
}

} // namespace dlc
