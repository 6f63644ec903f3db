#include "sessions.h"

#include "errors.h"

#include <iomanip>
#include <random>

namespace dlc {
namespace {

std::string random_id() {
    std::random_device random;
    std::string id = "xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx";
    for (char & digit : id)
        if (digit == 'x') digit = "0123456789abcdef"[random() % 16];
    return id;
}

std::string timestamp(Sessions::Time time) {
    const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
    std::tm fields{};
    return text::cat(std::put_time(gmtime_r(&seconds, &fields), "%Y-%m-%dT%H:%M:%SZ"));
}

} // namespace

Sessions::Opened Sessions::open(Time now) {
    const std::lock_guard lock(mutex_);
    expire(now);
    if (expiry_.size() >= most_)
        throw HttpError(429, "All ", most_, " sessions are open. Close one, or raise DLC_MAX_SESSIONS.");
    const std::string id = random_id();
    expiry_[id] = std::chrono::ceil<std::chrono::seconds>(now + lifetime_);
    return {id, timestamp(expiry_[id])};
}

void Sessions::require(const std::string & id, Time now) {
    const std::lock_guard lock(mutex_);
    const auto found = expiry_.find(id);
    if (found == expiry_.end() || found->second <= now)
        throw HttpError(400, "The session ", id.substr(0, 256), " is unknown, closed or expired. Open a new one.");
}

void Sessions::close(const std::string & id, Time now) {
    require(id, now);
    const std::lock_guard lock(mutex_);
    expiry_.erase(id);
}

size_t Sessions::count(Time now) {
    const std::lock_guard lock(mutex_);
    expire(now);
    return expiry_.size();
}

void Sessions::expire(Time now) {
    std::erase_if(expiry_, [&](const auto & session) { return session.second <= now; });
}

} // namespace dlc
