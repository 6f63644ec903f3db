#include "framing.h"

#include "text.h"

namespace dlc {

std::vector<std::string_view> records_of(std::string_view json_lines) {
    std::vector<std::string_view> records;
    for (const auto line : text::split(json_lines, "\r\n"))
        if (const auto record = text::trim(text::without_bom(line)); !record.empty()) records.push_back(record);
    return records;
}

std::vector<std::string> EventSplitter::feed(std::string_view chunk) {
    pending_ += chunk;
    const size_t whole_lines = pending_.rfind('\n') + 1;
    std::vector<std::string> events;
    for (const auto line : text::split(std::string_view(pending_).substr(0, whole_lines), "\n")) {
        const auto data = line.starts_with("data:") ? text::trim(line.substr(5)) : "";
        if (!data.empty() && data != "[DONE]") events.emplace_back(data);
    }
    pending_.erase(0, whole_lines);
    return events;
}

} // namespace dlc
