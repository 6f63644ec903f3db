#pragma once

#include "core/errors.h"

#include "log.h"

#include <cstdlib>

namespace dlc {

void note(const auto &... parts) { LOG_INF("dlc: %s\n", text::cat(parts...).c_str()); }
void warn(const auto &... parts) { LOG_WRN("dlc: %s\n", text::cat(parts...).c_str()); }

void note_default(const char * setting, const auto & value, const auto &... reason) {
    note(setting, " ", value, " (", reason..., ")");
}

// Other threads may still be running, so no destructor does.
[[noreturn]] inline void exit_now(int status) {
    common_log_pause(common_log_main()); // writes what is pending
    _Exit(status);
}

[[noreturn]] inline void refuse(const Refusal & refusal) {
    LOG_ERR("dlc: error: %s\n", refusal.what());
    exit_now(refusal.exit_status);
}

} // namespace dlc
