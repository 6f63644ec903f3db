#include "websocket.h"

#include "core/framing.h"
#include "core/routing.h"

#include <condition_variable>
#include <deque>

namespace dlc {
namespace {

using Connection = server_http_context::ws_conn;

struct Frame {
    std::string payload;
    std::optional<HttpError> fault;
};

Frame frame_of(int kind, std::string payload, uint64_t max_bytes) {
    constexpr int text_frame = 1;
    if (kind != text_frame)
        return {"", HttpError(400, "Send each request as a text frame of JSON, not as a binary one.")};
    if (payload.size() > max_bytes)
        return {"",
                HttpError(413, "The frame is over the limit of ", text::mebibytes(max_bytes), " (DLC_MAX_BODY_MB).")};
    return {std::move(payload), std::nullopt};
}

// Frames that wait for their turn. When it is full the reader waits, and so does the client.
class Inbox {
public:
    void put(Frame frame) {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [&] { return closed_ || frames_.size() < 2; });
        frames_.push_back(std::move(frame));
        changed_.notify_all();
    }

    std::optional<Frame> take() {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [&] { return closed_ || !frames_.empty(); });
        if (closed_) return std::nullopt;
        Frame frame = std::move(frames_.front());
        frames_.pop_front();
        changed_.notify_all();
        return frame;
    }

    void close() {
        const std::lock_guard lock(mutex_);
        closed_ = true;
        changed_.notify_all();
    }

    bool closed() const { return closed_; }

private:
    std::mutex mutex_;
    std::condition_variable changed_;
    std::deque<Frame> frames_;
    std::atomic<bool> closed_ = false;
};

// A frame has no headers, so it names its route in its body.
void prepare(Request & request) {
    const Outline body = outline_of(request.body);
    erase_header(request, "Content-Type");
    if (body.contains("route")) {
        erase_header(request, attributes_header);
        request.headers[attributes_header] = "route=" + checked_route(body.at("route"));
    }
    if (!body.empty() && !body.contains("stream")) add_key(request.body, "stream", "true");
}

bool send_answer(server_http_res & response, Connection & connection, const Inbox & inbox) {
    const bool has_events = response.content_type.starts_with("text/event-stream");
    EventSplitter splitter;
    for (bool more = response.is_stream(); more;) {
        std::string chunk;
        more = response.next(chunk);
        if (inbox.closed()) return false;
        if (!has_events) response.data += chunk;
        for (const auto & event : splitter.feed(has_events ? chunk : ""))
            if (!connection.send(event)) return false;
    }
    if (has_events) return true;
    const bool is_json = response.content_type.starts_with("application/json");
    return is_json ? connection.send(response.data) : connection.send_binary(response.data);
}

void answer_frames(const Request & upgrade, Connection & connection, const Handler & invoke, Inbox & inbox) {
    const std::function<bool()> closed = [&] { return inbox.closed(); };
    while (auto frame = inbox.take()) {
        Request request{{}, upgrade.headers, upgrade.path, "", std::move(frame->payload), {}, closed};
        const auto step = [&](Request & own) {
            if (frame->fault) throw *frame->fault;
            prepare(own);
            return invoke(own);
        };
        const Response response = answer(step, request);
        if (!send_answer(*response, connection, inbox) || !connection.send(R"({"done":true})")) inbox.close();
        response->on_complete();
    }
}

} // namespace

void serve_websocket(const Request & upgrade, Connection & connection, uint64_t max_bytes, const Handler & invoke) {
    // This thread keeps reading while another answers, since pings and the close arrive meanwhile.
    Inbox inbox;
    const std::jthread answering([&] { answer_frames(upgrade, connection, invoke, inbox); });
    std::string payload;
    for (int kind; !inbox.closed() && (kind = connection.read(payload));)
        inbox.put(frame_of(kind, std::move(payload), max_bytes));
    inbox.close();
}

} // namespace dlc
