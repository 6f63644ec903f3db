// SageMaker's multi-model API. llama-server's router runs each model as a child process, within a share of memory.
#pragma once

#include "core/container.h"
#include "exchange.h"
#include "start/launch.h"

#include <mutex>

struct server_models;

namespace dlc {

class MultiModel {
public:
    MultiModel(server_models & router, const Launch & launch, const ContainerLimits & limits);

    Response load(const Request & request);
    Response unload(const Request & request);
    Response describe(const Request & request);
    Response list(const Request & request);
    Response invoke(Request & request);

    void add_child_variables(const std::string & name, std::vector<std::string> & variables);

private:
    struct Child {
        std::string url;
        uint64_t memory;
        bool ready = false; // false while it loads or unloads
    };

    std::shared_ptr<Child> find(const std::string & name);
    std::shared_ptr<Child> reserve(const std::string & name, const std::string & url);
    void start(const std::string & name, const std::string & url);
    void forget_crashed();

    server_models & router_;
    const Launch & launch_;
    const ContainerLimits & limits_;
    const uint64_t memory_; // for all children together

    std::mutex mutex_;
    std::map<std::string, std::shared_ptr<Child>> children_;

    // Apart, since the router reads it under its own lock.
    std::mutex shares_mutex_;
    std::map<std::string, uint64_t> shares_;
};

// What the router keeps for itself and for request bodies.
uint64_t router_memory(const ContainerLimits & limits);

} // namespace dlc
