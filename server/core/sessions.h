// SageMaker's stateful sessions. A session is an id with an expiry; its state is in the prompt cache.
#pragma once

#include "settings.h"

#include <mutex>

namespace dlc {

class Sessions {
public:
    using Time = std::chrono::system_clock::time_point;

    struct Opened {
        std::string id;
        std::string expires; // as SageMaker wants it: 2026-01-02T03:04:05Z
    };

    Sessions(size_t most, Seconds lifetime) : most_(most), lifetime_(lifetime) {}

    // These throw an HttpError.
    Opened open(Time now);
    void require(const std::string & id, Time now);
    void close(const std::string & id, Time now);

    size_t count(Time now);

private:
    void expire(Time now);

    const size_t most_;
    const Seconds lifetime_;
    std::mutex mutex_;
    std::map<std::string, Time> expiry_;
};

} // namespace dlc
