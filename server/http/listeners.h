// Connection-level behaviour of llama-server's HTTP listeners.
#pragma once

#include "core/uploads.h"
#include "gate.h"
#include "start/launch.h"

namespace httplib {
class Server;
}

namespace dlc {

class Listeners {
public:
    Listeners(const Launch & launch, const Gate & gate) : launch_(launch), gate_(gate) {}

    void add(httplib::Server & server);
    void limit_bodies(uint64_t bytes);

private:
    const Launch & launch_;
    const Gate & gate_;
    std::vector<httplib::Server *> servers_;
    std::atomic<uint64_t> max_body_ = 0;
    Uploads uploads_;
};

} // namespace dlc
