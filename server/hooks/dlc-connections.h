// Each connection holds one of about a thousand threads. Idle ones give way before a health check could find none.
#pragma once

#include <atomic>

namespace dlc {

inline std::atomic<int> open_connections{0};

inline bool too_many_connections() { return open_connections > 768; }

} // namespace dlc
