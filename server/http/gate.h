// What every request passes: it is admitted or turned away, counted, logged, and cut off if a drain runs out of time.
#pragma once

#include "core/admission.h"
#include "exchange.h"

namespace dlc {

enum class Phase {
    serving,
    grace,    // unhealthy, but still taking requests
    draining, // only finishing requests
    expired,  // failing what is left
};

class Gate {
public:
    enum Traffic { health, control, inference };

    Handler guard(std::string method, Traffic traffic, Step step);

    std::atomic<Phase> phase = Phase::serving;
    std::atomic<int> unfinished = 0;
    Admission admission;

private:
    class Visit;
};

} // namespace dlc
