// Gangs of several applications on one cluster. RADDLE_CONTENTION_SEEDS sets how many seeds are run.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <iostream>
#include <map>
#include <numeric>
#include <queue>

#include "raddle/placement/parallel.hpp"
#include "raddle/sim/tasks.hpp"
#include "raddle/sim/world.hpp"

namespace raddle::sim {
namespace {

using namespace std::chrono_literals;

constexpr std::int32_t kNodes = 10;
constexpr std::int32_t kSlotsOnNode = 4;
constexpr std::int32_t kSlots = kNodes * kSlotsOnNode;

struct Job {
  Time arrives;
  std::int32_t workers;
  Duration runs;
};

/// Gangs that arrive within `within`, each for 20% to 80% of the cluster and for `runs` on average.
std::vector<Job> draw_jobs(std::uint64_t seed, int count, Duration within, Duration runs) {
  Random random(seed);
  std::vector<Job> jobs;
  for (; count > 0; --count) {
    jobs.push_back({Time(Duration(random.below(within.count()))),
                    kSlots / 5 + random.below(3 * kSlots / 5 + 1),
                    runs / 2 + Duration(random.below(runs.count()))});
  }
  std::ranges::sort(jobs, {}, &Job::arrives);
  return jobs;
}

/// When the last would end if each started, in order, at the instant that there is room for all of it.
Time perfect_end(const std::vector<Job>& jobs) {
  std::multimap<Time, std::int32_t> ends;
  Time now;
  Time last;
  std::int32_t free = kSlots;
  for (const Job& job : jobs) {
    for (now = std::max(now, job.arrives); free < job.workers; ends.erase(ends.begin())) {
      now = std::max(now, ends.begin()->first);
      free += ends.begin()->second;
    }
    free -= job.workers;
    last = std::max(last, ends.emplace(now + job.runs, job.workers)->first);
  }
  return last;
}

class Rivals final : public Workload {
 public:
  Rivals(std::vector<Job> jobs, std::uint64_t seed)
      : jobs_(std::move(jobs)), world_(settings(), seed, *this, false) {
    for (DriverId driver = 0; driver < std::ssize(jobs_); ++driver) {
      allocators_.emplace_back(Policy(), world_.settings().site_specs(), silent_logger(),
                               seed * 100 + driver);
      world_.at(jobs_[driver].arrives, [this, driver] {
        const GroupSpec spec{
            .name = "gang", .kind = GroupKind::kJob, .size = {{"memory", 1024}}, .together = true};
        allocators_[driver].add_group(world_.now(), spec, jobs_[driver].workers);
        world_.attach(allocators_[driver], Policy().idle_heartbeat, driver);
      });
    }
  }

  /// When the last has succeeded, or kNever.
  Time play() {
    std::size_t done = 0;
    while (done < jobs_.size() && world_.step(Time(24h))) {
      for (DriverId driver = 0; driver < std::ssize(jobs_); ++driver)
        done += std::ranges::count(world_.take_events(driver), Event::Kind::kGroupSucceeded, &Event::kind);
    }
    return done == jobs_.size() ? world_.now() : kNever;
  }

  [[nodiscard]] std::int64_t launches() const { return world_.recorder().tally(world_.now()).launches; }

 private:
  static WorldSettings settings() {
    SiteSettings site;
    for (int node = 0; node < kNodes; ++node) {
      site.nodes.push_back({.host = "n" + std::to_string(node),
                            .rack = "/r" + std::to_string(node % 2),
                            .capacity = {{"memory", 1024 * kSlotsOnNode}}});
    }
    return {.sites = {site}};
  }

  Behaviour behaviour_of(DriverId driver, const Action&) override { return {.run_time = jobs_[driver].runs}; }

  std::vector<Job> jobs_;
  std::deque<Allocator> allocators_;
  World world_;
};

/// By seed and in rising order, how busy five gangs keep the cluster beside a perfect scheduler.
std::vector<double> busyness(Duration within, Duration runs) {
  const char* seeds =
      std::getenv("RADDLE_CONTENTION_SEEDS");  // NOLINT(concurrency-mt-unsafe): nothing sets variables.
  std::vector<double> ratios(seeds == nullptr ? 20 : std::stoul(seeds));
  each_in_parallel(ratios.size(), [&](std::size_t seed) {
    const auto jobs = draw_jobs(seed, 5, within, runs);
    Rivals rivals(jobs, seed);
    const Time end = rivals.play();
    EXPECT_NE(end, kNever) << "seed " << seed;
    EXPECT_EQ(rivals.launches(),
              std::transform_reduce(jobs.begin(), jobs.end(), 0, std::plus(), std::mem_fn(&Job::workers)));
    ratios[seed] = seconds(perfect_end(jobs) - jobs.front().arrives) / seconds(end - jobs.front().arrives);
  });
  std::ranges::sort(ratios);
  return ratios;
}

TEST(Contention, FiveGangsAllFinishAndKeepTheClusterBusy) {
  for (const Duration within : {Duration(1s), Duration(5min)}) {
    for (const Duration runs : {Duration(1min), Duration(10min), Duration(1h)}) {
      const auto ratios = busyness(within, runs);
      const double mean = std::reduce(ratios.begin(), ratios.end()) / static_cast<double>(ratios.size());
      std::cout << "arriving within " << describe(within) << ", running " << describe(runs) << ": mean "
                << mean << ", lowest tenth " << ratios[ratios.size() / 10] << ", lowest " << ratios.front()
                << '\n';
      EXPECT_GE(mean, 0.8);
    }
  }
}

}  // namespace
}  // namespace raddle::sim
