// Whether the host's NVIDIA driver can run this image's CUDA toolkit.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace dlc {

struct Driver {
    std::string version; // "535.183.01"
    int major;

    // From the text of /proc/driver/nvidia/version.
    static std::optional<Driver> parse(std::string_view report);
};

enum class DriverFit { native, through_compatibility, too_old };

DriverFit fit_of(const Driver & driver, int needed, int oldest);

} // namespace dlc
