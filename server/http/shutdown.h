// Turns SIGTERM and SIGINT into a drain.
#pragma once

#include "gate.h"

namespace dlc {

// Must come before any thread starts. A signal then waits for `drain_on_signal`.
void hold_stop_signals();

// Returns at once. A server that is not ready has nothing to drain, and just exits.
void drain_on_signal(Gate & gate, const Settings & settings, std::function<bool()> is_ready);

} // namespace dlc
