#include "resources.h"

#include "http.h"
#include "report.h"

#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>

namespace dlc {
namespace {

void ask_ecs(const std::string & metadata_url, ContainerLimits & limits) {
    try {
        auto [client, url] = common_http_client(metadata_url + "/task");
        client.set_connection_timeout(2);
        client.set_read_timeout(2);
        if (const auto answer = client.Get(url.path); answer && answer->status == 200)
            return limits.lower_to_ecs_task(answer->body);
    } catch (const std::exception &) { // a malformed URL is one more way to get no answer
    }
    warn("ECS did not tell this task's limits. Set DLC_CPUS and DLC_MEMORY_MB.");
}

} // namespace

ContainerLimits find_limits(const Settings & settings) {
    auto limits = ContainerLimits::read();
    if (!settings.ecs_metadata.empty() && !(settings.cpus && settings.memory)) ask_ecs(settings.ecs_metadata, limits);
    if (settings.cpus) limits.cpus = {settings.cpus, "DLC_CPUS"};
    if (settings.memory) limits.memory = {settings.memory, "DLC_MEMORY_MB"};
    if (!limits.memory.amount) throw missing("This container does not show its memory. Set DLC_MEMORY_MB.");
    if (cpu_set_t allowed; sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        limits.cpus.lower_to(CPU_COUNT(&allowed), "the processors in the container's cpuset");
    return limits;
}

uint64_t private_memory() {
    uint64_t mapped = 0, resident = 0, shared = 0;
    std::istringstream(text::read_file("/proc/self/statm")) >> mapped >> resident >> shared;
    return (resident - shared) * sysconf(_SC_PAGESIZE);
}

void tune_process() {
    // Left to itself, glibc keeps freed prompts in an arena for each thread, and memory creeps up.
    mallopt(M_ARENA_MAX, 2);
    mallopt(M_MMAP_THRESHOLD, 4 * MiB);
    mallopt(M_TRIM_THRESHOLD, 8 * MiB);

    if (rlimit files; getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

} // namespace dlc
