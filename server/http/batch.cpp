#include "batch.h"

#include "core/framing.h"

#include <algorithm>

namespace dlc {

Response run_batch(const Request & request, int workers, uint64_t max_answer_bytes, const Step & invoke) {
    constexpr size_t most_records = 1'000'000;
    if (size_t(std::ranges::count(request.body, '\n')) > most_records)
        throw HttpError(413, "A batch may have at most ", most_records, " lines.");

    const auto records = records_of(request.body);
    std::vector<std::string> lines(records.size());
    std::atomic<size_t> next = 0;
    std::atomic<uint64_t> answer_bytes = 0;
    const auto too_large = [&] { return answer_bytes > max_answer_bytes; };
    const auto work = [&] {
        for (size_t index; (index = next++) < records.size() && !too_large() && !request.should_stop();) {
            Request record{{}, request.headers, request.path, "", std::string(records[index]), {}, request.should_stop};
            const Response response = answer(invoke, record);
            for (bool more = response->is_stream(); more;) { // a router's proxy streams every answer
                std::string chunk;
                more = response->next(chunk);
                response->data += chunk;
            }
            response->on_complete();
            if (!response->content_type.starts_with("application/json"))
                response->data = error_body(400, "This record's answer is not JSON, so it cannot be part of a batch.");
            lines[index] = std::move(response->data);
            answer_bytes += lines[index].size();
        }
    };
    {
        std::vector<std::jthread> helpers;
        while (helpers.size() + 1 < std::min<size_t>(workers, records.size())) helpers.emplace_back(work);
        work();
    }
    if (too_large())
        throw HttpError(413, "The answers are over ", text::mebibytes(max_answer_bytes), ". Lower MaxPayloadInMB.");

    auto response = json_response("");
    response->content_type = "application/jsonlines";
    response->data.reserve(answer_bytes + lines.size());
    for (const auto & line : lines) response->data.append(line).push_back('\n');
    return response;
}

} // namespace dlc
