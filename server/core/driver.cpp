#include "driver.h"

#include "text.h"

namespace dlc {

std::optional<Driver> Driver::parse(std::string_view report) {
    // The second line names the compiler, whose version has the same look.
    for (const auto word : text::split(report.substr(0, report.find('\n')), " \t")) {
        const size_t dot = word.find('.');
        const auto major = text::to_integer(word.substr(0, dot));
        if (dot != word.npos && major >= 100 && major < 10'000) return Driver{std::string(word), int(*major)};
    }
    return std::nullopt;
}

DriverFit fit_of(const Driver & driver, int needed, int oldest) {
    if (driver.major >= needed) return DriverFit::native;
    return driver.major >= oldest ? DriverFit::through_compatibility : DriverFit::too_old;
}

} // namespace dlc
