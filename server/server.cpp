#include "server.h"

#include "dlc-images.h"
#include "http/shutdown.h"
#include "http/websocket.h"
#include "start/gpu.h"
#include "start/privileges.h"
#include "start/report.h"
#include "start/resources.h"

#include <cmath>
#include <dlfcn.h>
#include <unistd.h>

int llama_server(int argc, char ** argv);

namespace dlc {
namespace {

constexpr uint64_t largest_body = 1024 * MiB; // asynchronous inference allows no more
constexpr uint64_t copies_of_a_body = 16;     // as text, as JSON and as tokens
constexpr uint64_t bytes_per_pixel = 16;      // decoded, copied and scaled
constexpr int router_requests = 448;          // each child bounds its own

bool is_health(std::string_view path) { return path == "/health" || path == "/v1/health" || path == "/ping"; }

// ggml has loaded the best of the libggml-cpu-<variant>.so files, and its registry lies in that one.
void note_cpu_variant() {
    const auto * registry = ggml_backend_reg_by_name("CPU");
    Dl_info library{};
    if (!registry || !dladdr(registry, &library)) throw missing("No CPU variant in this image runs on this processor.");
    const std::string name = std::filesystem::path(library.dli_fname).stem();
    note("CPU variant: ", name.substr(std::min(name.size(), std::string_view("libggml-cpu-").size())));
}

} // namespace

Server::Server(Launch launch) : launch_(std::move(launch)) {}

int Server::run(const char * program) {
    drain_on_signal(gate_, launch_.settings, [this] { return http_ && http_.load()->is_ready; });
    if (!launch_.only_prints()) {
        require_gpu(launch_);
        launch_.locate_model();
        launch_.add_defaults();
        limits_ = find_limits(launch_.settings);
    }
    launch_.export_variables();

    auto arguments = launch_.options.arguments();
    arguments.insert(arguments.begin(), program);
    auto argv = argv_of(arguments);
    hooks = this;
    return llama_server(arguments.size(), argv.data());
}

void Server::before_load(common_params & params) try {
    note_cpu_variant();
    const Sizing sizing = size_server(params, launch_, limits_);
    const uint64_t for_adapters = launch_.settings.adapters ? sizing.spare / 2 : 0;
    adapters_.set_budget(for_adapters);
    invocations_.set_model(sizing, bound_requests(sizing.slots, sizing.spare - for_adapters));
    longest_image_side = std::clamp<int>(std::sqrt(sizing.spare / bytes_per_pixel), 4096, longest_image_side);
    if (!params.mmproj.path.empty()) note("Images may have sides of up to ", longest_image_side, " pixels.");
    give_up_root(params, launch_.settings);
} catch (const Refusal & refusal) {
    refuse(refusal); // unwinding would wait for the HTTP threads
}

uint64_t Server::bound_requests(int slots, uint64_t spare_memory) {
    const auto & chosen = launch_.settings.max_body;
    const uint64_t max_body =
        chosen.value_or(std::clamp(spare_memory / copies_of_a_body / MiB * MiB, MiB, largest_body));
    if (!chosen) note_default("DLC_MAX_BODY_MB", max_body / MiB, "from the memory that is left");
    listeners_.limit_bodies(max_body);
    gate_.admission.set_bounds({slots, launch_.settings.max_queue, std::max(2 * max_body, spare_memory / 8)});
    return max_body_ = max_body;
}

void Server::add_routes(server_http_context & http, server_models * router) {
    http_ = &http;
    is_router_ = router;
    for (const char * method : {"GET", "POST"})
        add_route(method, "/ping", Gate::health, [](Request &) { return json_response(R"({"status":"ok"})"); });

    if (router) {
        bound_requests(router_requests, router_memory(limits_));
        if (geteuid() == 0) note("Staying root: models arrive later, and may be readable by root alone.");
    }
    if (router && launch_.settings.multi_model) {
        multi_model_.emplace(*router, launch_, limits_);
        return add_multi_model_routes();
    }

    const auto invoke = std::bind_front(&Invocations::invoke, &invocations_);
    add_route("POST", "/invocations", Gate::inference, invoke);
    http.ws("/invocations-bidirectional-stream",
            [this, invoke = gate_.guard("WS", Gate::inference, invoke)](const Request & upgrade, auto & connection) {
                serve_websocket(upgrade, connection, max_body_, invoke);
            });
    add_route("GET", "/execution-parameters", Gate::control,
              [&](Request &) { return invocations_.execution_parameters(); });
    add_route("POST", "/adapters", Gate::control, std::bind_front(&AdapterRegistry::add, &adapters_));
    add_route("GET", "/adapters", Gate::control, std::bind_front(&AdapterRegistry::list, &adapters_));
    add_route("GET", "/adapters/:name", Gate::control, std::bind_front(&AdapterRegistry::describe, &adapters_));
    add_route("DELETE", "/adapters/:name", Gate::control, std::bind_front(&AdapterRegistry::remove, &adapters_));
}

void Server::add_multi_model_routes() {
    MultiModel * models = &*multi_model_;
    add_route("POST", "/models", Gate::control, std::bind_front(&MultiModel::load, models));
    add_route("GET", "/models", Gate::control, std::bind_front(&MultiModel::list, models));
    add_route("GET", "/models/:name", Gate::control, std::bind_front(&MultiModel::describe, models));
    add_route("DELETE", "/models/:name", Gate::control, std::bind_front(&MultiModel::unload, models));
    add_route("POST", "/models/:name/invoke", Gate::inference, std::bind_front(&MultiModel::invoke, models));
    add_route("POST", "/invocations", Gate::control, [](Request &) -> Response {
        throw HttpError(400, "This is a multi-model endpoint. Name a TargetModel, or call /models/{name}/invoke.");
    });
}

void Server::add_route(const std::string & method, const std::string & path, Gate::Traffic traffic, Step step) {
    const auto add = method == "GET"    ? &server_http_context::get
                     : method == "POST" ? &server_http_context::post
                                        : &server_http_context::del;
    adding_own_route_ = true;
    (http_.load()->*add)(path, gate_.guard(method, traffic, std::move(step)));
    adding_own_route_ = false;
}

Handler Server::wrap_route(const std::string & method, const std::string & path, Handler handler) {
    if (adding_own_route_) return handler;
    if (is_health(path)) return gate_.guard(method, Gate::health, handler);
    if (path == "/metrics") return gate_.guard(method, Gate::control, std::bind_front(&Server::metrics, this, handler));
    if (path == "/lora-adapters" && method == "GET" && !is_router_) adapters_.set_waker(handler);

    // The router's own ways to load a model would go round the memory accounts and the models root.
    if (multi_model_ && path.starts_with("/models"))
        return [](const Request &) { return error_response({404, "A multi-model endpoint has no such route."}); };

    if (method != "POST" || !work_of(path)) return gate_.guard(method, Gate::control, handler);
    invocations_.add_route(path, handler);
    return gate_.guard(method, Gate::inference, [this, path](Request & request) {
        request.path = path; // without --api-prefix
        return invocations_.call_route(request, outline_of(request.body));
    });
}

bool Server::is_public(const std::string & path) {
    const std::string & prefix = launch_.api_prefix;
    return path.starts_with(prefix) && is_health(path.substr(prefix.size()));
}

// llama-server's request parsers throw runtime_error. A failure of the inference itself is never thrown.
bool Server::blames_caller(const Request & request, const std::exception & error) {
    return !is_router_ && !dynamic_cast<const std::bad_alloc *>(&error) &&
           work_of(std::string_view(request.path).substr(std::min(request.path.size(), launch_.api_prefix.size())));
}

Response Server::metrics(const Handler & upstream, const Request & request) const {
    // A router has no metrics of llama-server's, and passes on those of the model that is named.
    const bool own_only =
        is_router_ && !request.params.contains("model") && launch_.options.value("--metrics") == "true";
    Response response = own_only ? json_response("") : upstream(request);
    if (response->status != 200 || response->is_stream()) return response;
    response->content_type = "text/plain; version=0.0.4";
    response->data += gate_.admission.prometheus();
    return response;
}

void Server::add_child_variables(const std::string & model, std::vector<std::string> & variables) {
    if (multi_model_) multi_model_->add_child_variables(model, variables);
}

} // namespace dlc
