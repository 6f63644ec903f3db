#include "invocations.h"

#include "batch.h"

namespace dlc {
namespace {

constexpr const char * session_header = "X-Amzn-SageMaker-Session-Id";
constexpr const char * new_session = "NEW_SESSION";

auto now() { return std::chrono::system_clock::now(); }

} // namespace

void Invocations::set_model(const Sizing & sizing, uint64_t max_body) {
    task_ = sizing.task;
    is_encoder_ = sizing.is_encoder;
    slots_ = sizing.slots;
    max_body_ = max_body;
}

Response Invocations::invoke(Request & request) {
    const auto route = route_attribute(header(request, attributes_header));
    switch (format_of(header(request, "Content-Type"))) {
    case BodyFormat::json_lines:
        if (const auto id = header(request, session_header); !id.empty()) sessions_.require(id, now());
        return run_batch(request, slots_, std::max(64 * MiB, 2 * max_body_), [&](Request & record) {
            const Outline body = outline_of(record.body);
            if (body.contains("stream")) add_key(record.body, "stream", "false");
            return invoke_json(record, route, body);
        });
    case BodyFormat::text:
        request.body = request_for_text(request.body, task_.value_or(Task::chat));
        // Plain text cannot say when to stop, and a completion could run far past SageMaker's minute.
        if (task_ == Task::chat && !has_token_limit_) add_key(request.body, "max_tokens", "256");
        break;
    case BodyFormat::form:
        if (!route) throw HttpError(400, "A form needs a route, as in route=/v1/audio/transcriptions.");
        break;
    case BodyFormat::json: break;
    }
    const Outline body = outline_of(request.body);
    if (auto managed = manage_session(request, body)) return std::move(*managed);
    return invoke_json(request, route, body);
}

Response Invocations::invoke_json(Request & request, std::optional<std::string> route, const Outline & body) {
    request.path = route ? *route : route_by_shape(body, task_.value_or(Task::embedding));
    Response response = call_route(request, body);
    // Asking for what the model cannot do is the caller's mistake.
    if (response->status != 501 || !task_) return response;
    throw HttpError(400, "This model is for ", name_of(*task_), ", and cannot serve ", request.path, ".");
}

Response Invocations::call_route(Request & request, const Outline & body) {
    const auto route = routes_.find(request.path);
    if (route == routes_.end()) throw HttpError(400, "This llama.cpp has no route ", request.path, ".");
    if (const auto id = header(request, session_header); !id.empty()) sessions_.require(id, now());
    erase_header(request, session_header); // a router's child does not know the router's sessions
    if (is_encoder_ && work_of(request.path) == Work::generation)
        throw HttpError(400, "This model is for ", name_of(*task_), ", and cannot serve ", request.path, ".");
    auto adapter = adapters_.select(request, body);
    request.path.insert(0, api_prefix_); // a router passes the path on
    return holding(std::move(adapter), route->second(request));
}

std::optional<Response> Invocations::manage_session(const Request & request, const Outline & body) {
    const std::string id = header(request, session_header);
    const auto type = body.find("requestType");
    if (type == body.end() && id != new_session) return std::nullopt;
    if (!sessions_enabled_) throw HttpError(400, "Sessions are off. Set SAGEMAKER_ENABLE_STATEFUL_SESSIONS=true.");

    if (type == body.end() || type->second == new_session) {
        const auto session = sessions_.open(now());
        auto response = json_response(text::cat(R"({"id":")", session.id, R"(","expires":")", session.expires, "\"}"));
        response->headers["X-Amzn-SageMaker-New-Session-Id"] = session.id + "; Expires=" + session.expires;
        return response;
    }
    if (type->second != "CLOSE") throw HttpError(400, "requestType must be NEW_SESSION or CLOSE.");
    if (id.empty()) throw HttpError(400, "Name the session to close in the header ", session_header, ".");
    sessions_.close(id, now());
    auto response = json_response(text::cat(R"({"id":")", id, "\"}"));
    response->headers["X-Amzn-SageMaker-Closed-Session-Id"] = id;
    return response;
}

Response Invocations::execution_parameters() const {
    // SageMaker refuses a job whose concurrency times payload is over 100 MB.
    const int concurrency = std::min(slots_, 100);
    const int payload = std::min<int>({6, 100 / concurrency, std::max<int>(1, max_body_ / MiB / concurrency)});
    return json_response(text::cat(R"({"MaxConcurrentTransforms":)", concurrency,
                                   R"(,"BatchStrategy":"MULTI_RECORD","MaxPayloadInMB":)", payload, "}"));
}

} // namespace dlc
