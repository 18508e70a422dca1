#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "raddle/base/checkpoint.hpp"
#include "raddle/sim/tasks.hpp"
#include "raddle/sim/world.hpp"

namespace raddle::sim {

struct GroupPlan {
  GroupSpec spec;
  std::int32_t count = 0;
  std::vector<std::pair<Duration, std::int32_t>> targets;  ///< A service's later targets, each with its time.
  Behaviour behaviour;                                     ///< With tasks, they set a job's run time.
  std::optional<TaskSettings> tasks;
};

/// A whole run but for its seed. It ends when all jobs and tasks are done, if there are any, when a group
/// fails, or after `duration`.
struct Scenario {
  WorldSettings world;
  Policy policy;
  std::vector<GroupPlan> groups;
  std::vector<Fault> faults;
  Duration duration = std::chrono::hours(24);
};

struct Result {
  Duration elapsed{};
  bool finished = false;  ///< It had jobs or tasks, and they are done.
  std::optional<std::string> failure;
  std::string waiting;  ///< Why workers were still missing at the end, if any were.

  std::optional<Duration> time_to_target;  ///< Until all first targets were first met.
  std::optional<double> availability;  ///< Services' ready workers as a share of their targets, over time.
  /// The work that jobs which save have kept, as a share of what their workers could have done in the time.
  std::optional<double> goodput;
  WorkTally work;
  TaskTally tasks;
  Tally tally;
  std::uint64_t digest = 0;
  std::vector<TraceRow> trace;
};

Result run(const Scenario& scenario, std::uint64_t seed, bool keeps_trace,
           const Checkpoint& checkpoint = never_interrupted);

/// Runs every scenario with every seed, in parallel. Other threads may watch it and cancel it.
class Sweep {
 public:
  Sweep(std::vector<Scenario> scenarios, std::vector<std::uint64_t> seeds)
      : scenarios_(std::move(scenarios)), seeds_(std::move(seeds)) {}

  /// By scenario, then by seed, and the same on any number of threads. Empty if it was cancelled.
  std::vector<Result> run(std::optional<std::int32_t> threads);

  [[nodiscard]] std::int64_t runs_done() const { return runs_done_; }
  void cancel() { cancelled_ = true; }

 private:
  std::vector<Scenario> scenarios_;
  std::vector<std::uint64_t> seeds_;
  std::atomic<std::int64_t> runs_done_ = 0;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace raddle::sim
