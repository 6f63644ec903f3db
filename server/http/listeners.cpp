#include "listeners.h"

#include "dlc-connections.h"

#include <cpp-httplib/httplib.h>

namespace dlc {
namespace {

constexpr int stalled_client_seconds = 60;
constexpr uint64_t small_body = 64 * 1024;
constexpr Seconds upload_patience{20};

uint64_t body_size(const httplib::Request & request, uint64_t limit) {
    if (request.has_header("Transfer-Encoding")) return limit; // not known yet
    const uint64_t length = request.get_header_value_u64("Content-Length");
    return length > limit ? 0 : length; // that one is refused unread
}

// Each task is one connection.
class CountingQueue : public httplib::TaskQueue {
public:
    explicit CountingQueue(httplib::TaskQueue * inner) : inner_(inner) {}

    bool enqueue(std::function<void()> serve) override {
        open_connections++;
        const bool taken = inner_->enqueue([serve = std::move(serve)] {
            serve();
            current_upload.reset();
            open_connections--;
        });
        open_connections -= !taken;
        return taken;
    }

    void shutdown() override { inner_->shutdown(); }

private:
    std::unique_ptr<httplib::TaskQueue> inner_;
};

} // namespace

void Listeners::add(httplib::Server & server) {
    servers_.push_back(&server);
    server.set_keep_alive_timeout(static_cast<time_t>(launch_.settings.idle.count()));
    server.set_keep_alive_max_count(0);
    if (!launch_.options.has("--timeout")) {
        server.set_read_timeout(stalled_client_seconds);
        server.set_write_timeout(stalled_client_seconds);
    }
    server.new_task_queue = [make = server.new_task_queue] { return new CountingQueue(make()); };

    server.set_pre_request_handler([this](const httplib::Request & request, httplib::Response & response) {
        try {
            if (const uint64_t size = body_size(request, max_body_); size > small_body)
                current_upload = uploads_.reserve(size, upload_patience);
            return httplib::Server::HandlerResponse::Unhandled;
        } catch (const HttpError & error) {
            response.status = error.status;
            response.set_header("Retry-After", "1");
            response.set_content(error_body(error.status, error.what()), "application/json");
            return httplib::Server::HandlerResponse::Handled;
        }
    });

    server.set_post_routing_handler([this](const httplib::Request &, httplib::Response & response) {
        current_upload.reset();
        if (response.status == 413 && !response.has_header("Content-Type")) {
            const std::string message = text::cat("The body is over the limit of ", text::mebibytes(max_body_),
                                                  " (DLC_MAX_BODY_MB), or of 1 MiB for a URL-encoded form.");
            response.set_content(error_body(413, message), "application/json");
        }
        // The client's next request should find another server, and not this connection closing under it.
        if ((gate_.phase != Phase::serving || too_many_connections()) && response.headers.erase("Keep-Alive"))
            response.set_header("Connection", "close");
    });
}

void Listeners::limit_bodies(uint64_t bytes) {
    max_body_ = bytes;
    uploads_.set_budget(2 * bytes);
    for (auto * server : servers_) server->set_payload_max_length(bytes);
}

} // namespace dlc
