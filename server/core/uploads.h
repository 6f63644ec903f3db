// Bounds the bodies that are being read at one time. An upload that must wait is held back by TCP, and loses nothing.
#pragma once

#include "settings.h"

#include <condition_variable>
#include <memory>
#include <mutex>

namespace dlc {

class Uploads {
public:
    void set_budget(uint64_t bytes);

    // The room is taken until the result is dropped. Throws an HttpError if too many wait, or for too long.
    std::shared_ptr<void> reserve(uint64_t bytes, Seconds patience);

private:
    std::mutex mutex_;
    std::condition_variable freed_;
    uint64_t budget_ = 0;
    uint64_t reserved_ = 0;
    int waiting_ = 0;
};

// The reservation for the request that this thread is reading.
inline thread_local std::shared_ptr<void> current_upload;

} // namespace dlc
