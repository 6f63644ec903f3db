// Cuts JSON Lines into records, and a stream of server-sent events into their data.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace dlc {

// Without blank lines. A BOM may start any line, since SageMaker joins files.
std::vector<std::string_view> records_of(std::string_view json_lines);

class EventSplitter {
public:
    // The data of each event that `chunk` completes, without comments and the [DONE] marker.
    std::vector<std::string> feed(std::string_view chunk);

private:
    std::string pending_;
};

} // namespace dlc
