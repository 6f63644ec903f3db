#include "admission.h"

#include "errors.h"

namespace dlc {

void Admission::set_bounds(Bounds bounds) {
    const std::lock_guard lock(mutex_);
    bounds_ = bounds;
}

Admission::Bounds Admission::bounds() const {
    const std::lock_guard lock(mutex_);
    return bounds_;
}

void Admission::enter(uint64_t body_bytes) {
    const std::lock_guard lock(mutex_);
    if (in_flight_ >= bounds_.slots + bounds_.queue || (in_flight_ && body_bytes_ + body_bytes > bounds_.body_bytes)) {
        rejected_++;
        throw HttpError(429, "The server is busy with ", in_flight_, " requests, and its queue is full. Try again.");
    }
    in_flight_++;
    body_bytes_ += body_bytes;
}

void Admission::leave(uint64_t body_bytes, Seconds duration) {
    const std::lock_guard lock(mutex_);
    in_flight_--;
    body_bytes_ -= body_bytes;
    finished_++;
    seconds_ += duration.count();
    for (size_t i = 0; i < buckets_.size(); i++) buckets_[i] += duration.count() <= bucket_seconds[i];
}

void Admission::count_answer(int status) {
    const std::lock_guard lock(mutex_);
    answers_[status]++;
}

std::string Admission::prometheus() const {
    const std::lock_guard lock(mutex_);
    std::ostringstream out;
    out.precision(12);
    const auto metric = [&](const char * name, const char * type, const char * help) {
        out << "# HELP " << name << ' ' << help << "\n# TYPE " << name << ' ' << type << '\n';
        return name;
    };

    auto name = metric("dlc_requests_in_flight", "gauge", "Inference requests that are running or waiting.");
    out << name << ' ' << in_flight_ << '\n';
    name = metric("dlc_queue_depth", "gauge", "Inference requests beyond the number of slots.");
    out << name << ' ' << std::max(0, in_flight_ - bounds_.slots) << '\n';
    name = metric("dlc_requests_rejected_total", "counter", "Inference requests turned away by a full queue.");
    out << name << ' ' << rejected_ << '\n';
    name = metric("dlc_requests_total", "counter", "Answers to inference requests, by HTTP status.");
    for (const auto & [status, count] : answers_) out << name << "{code=\"" << status << "\"} " << count << '\n';
    name = metric("dlc_request_duration_seconds", "histogram", "From admission to an answer's last byte.");
    for (size_t i = 0; i < buckets_.size(); i++)
        out << name << "_bucket{le=\"" << bucket_seconds[i] << "\"} " << buckets_[i] << '\n';
    out << name << "_bucket{le=\"+Inf\"} " << finished_ << '\n';
    out << name << "_sum " << seconds_ << '\n' << name << "_count " << finished_ << '\n';
    return out.str();
}

} // namespace dlc
