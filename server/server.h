// Joins the parts of our layer to llama-server, through its hooks.
#pragma once

#include "http/invocations.h"
#include "http/listeners.h"
#include "http/multi_model.h"

namespace dlc {

class Server : public Hooks {
public:
    explicit Server(Launch launch);

    // Does not return before the server has stopped.
    int run(const char * program);

private:
    void on_listener(httplib::Server & listener) override { listeners_.add(listener); }
    void add_routes(server_http_context & http, server_models * router) override;
    Handler wrap_route(const std::string & method, const std::string & path, Handler handler) override;
    bool is_public(const std::string & path) override;
    bool blames_caller(const Request & request, const std::exception & error) override;
    void before_load(common_params & params) override;
    void add_child_variables(const std::string & model, std::vector<std::string> & variables) override;
    void between_batches(const Inference & inference) override { adapters_.run_job(inference); }
    Adapters add_adapters(const std::map<int, float> & requested, Adapters adapters) override {
        return adapters_.add_selected(requested, std::move(adapters));
    }
    bool has_sessions() override { return invocations_.has_sessions(); }

    void add_route(const std::string & method, const std::string & path, Gate::Traffic traffic, Step step);
    void add_multi_model_routes();
    uint64_t bound_requests(int slots, uint64_t spare_memory);
    Response metrics(const Handler & upstream, const Request & request) const;

    Launch launch_;
    ContainerLimits limits_;
    Gate gate_;
    Listeners listeners_{launch_, gate_};
    AdapterRegistry adapters_{launch_.settings};
    Invocations invocations_{launch_, adapters_};
    std::optional<MultiModel> multi_model_;
    uint64_t max_body_ = 0;
    std::atomic<server_http_context *> http_ = nullptr;
    bool is_router_ = false;
    bool adding_own_route_ = false;
};

} // namespace dlc
