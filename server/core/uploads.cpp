#include "uploads.h"

#include "errors.h"

namespace dlc {

void Uploads::set_budget(uint64_t bytes) {
    const std::lock_guard lock(mutex_);
    budget_ = bytes;
}

std::shared_ptr<void> Uploads::reserve(uint64_t bytes, Seconds patience) {
    constexpr int most_waiting = 128; // each holds a thread
    std::unique_lock lock(mutex_);
    const auto fits = [&] { return reserved_ == 0 || reserved_ + bytes <= budget_; };
    waiting_++;
    const bool admitted = freed_.wait_for(lock, waiting_ > most_waiting ? Seconds(0) : patience, fits);
    waiting_--;
    if (!admitted) throw HttpError(429, "The server is busy reading other large requests. Try again.");

    reserved_ += bytes;
    return {this, [bytes](Uploads * self) {
                const std::lock_guard guard(self->mutex_);
                self->reserved_ -= bytes;
                self->freed_.notify_all();
            }};
}

} // namespace dlc
