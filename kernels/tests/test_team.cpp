#include "support.h"

#include <algorithm>
#include <doctest/doctest.h>
#include <latch>

using namespace dlc;

TEST_CASE("each task runs once, on any number of threads") {
    for (const int threads : {1, 2, 5})
        for (const int count : {0, 1, 4, 37}) {
            std::vector<std::atomic<int>> runs(count);
            run_team(threads, Team::own_bytes(threads),
                     [&](const Team & team) { team.run_tasks(count, [&](int64_t task) { runs[task]++; }); });
            CHECK(std::count(runs.begin(), runs.end(), 1) == count);
        }
}

TEST_CASE("the others finish the share of a member that is held up") {
    constexpr int threads = 3, count = 30;
    std::atomic<int> run_by_slow = 0;
    std::latch others(threads - 1);
    run_team(threads, Team::own_bytes(threads), [&](const Team & team) {
        team.run_tasks(count, [&](int64_t) {
            if (team.member != 0) return;
            run_by_slow++;
            others.wait();
        });
        if (team.member != 0) others.count_down();
    });
    CHECK(run_by_slow <= 1);
}
