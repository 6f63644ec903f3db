// From the container's command and variables to those that llama-server starts with.
#pragma once

#include "core/options.h"

namespace dlc {

enum class Role { server, router, child_of_router };

struct Launch {
    Settings settings;
    Options options;
    Role role;
    std::string api_prefix;

    // Also settles the address. Throws a Refusal.
    static Launch read(std::vector<std::string> arguments);

    bool only_prints() const;
    void locate_model();
    void add_defaults();
    void export_variables() const;
};

Environment process_environment();

} // namespace dlc
