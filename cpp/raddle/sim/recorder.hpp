#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "raddle/allocator/events.hpp"

namespace raddle::sim {

inline constexpr GroupId kNoGroup = -1;

/// One application's driver, through all its deaths and take-overs.
using DriverId = std::int32_t;
inline constexpr DriverId kNoDriver = -1;

/// One line of a trace.
struct TraceRow {
  Time time;
  std::string event;  ///< docs/simulation-reference.md lists them.
  DriverId driver = kNoDriver;
  GroupId group = kNoGroup;
  std::string worker;
  SiteId site = 0;
  std::string host;
  std::string detail;
  std::int32_t count = 1;  ///< Of an ask, its containers.

  // How things stand afterwards.
  std::int64_t asked = 0;    ///< Containers that the managers have yet to grant.
  std::int32_t running = 0;  ///< Processes alive.
  std::int32_t ready = 0;    ///< Those of them that the driver would give work.
};

struct Tally {
  std::int64_t faults = 0;  ///< One for each victim.
  std::int64_t launches = 0;
  std::int64_t failures = 0;  ///< Ends that are held against the application.
  std::int64_t losses = 0;    ///< Ends by preemption, a node's going, or for no known reason.
  std::int64_t drains = 0;
  std::int64_t handovers = 0;  ///< Ends of workers that drained in time, which are no losses.
  std::int64_t exclusions = 0;
  double container_seconds = 0;
};

/// Counts what happens in a world. Without a trace, its memory does not grow with time.
class Recorder {
 public:
  explicit Recorder(bool keeps_trace) : keeps_trace_(keeps_trace) {}

  void process_started(Time now, DriverId driver, const Attempt& attempt);
  void process_ended(Time now, DriverId driver, const Attempt& attempt, std::int32_t status);
  void fault(Time now, std::string_view name, SiteId site, const std::string& host);
  void event(DriverId driver, const Event& event);

  /// Something that passed between the application and a manager, after which all of them owe `asked`.
  void message(Time now, DriverId driver, std::string_view name, const Attempt& about, std::int64_t asked,
               std::string_view detail = {}, std::int32_t count = 1);

  [[nodiscard]] Tally tally(Time now) const;
  [[nodiscard]] const std::vector<TraceRow>& trace() const { return trace_; }

  /// A group's live processes that the driver would give work, in a world of one driver.
  [[nodiscard]] std::int32_t ready(GroupId group) const {
    return group < std::ssize(ready_) ? ready_[group] : 0;
  }

  /// A hash of every row so far, kept or not. Two runs that agree on it went the same way.
  [[nodiscard]] std::uint64_t digest() const { return digest_; }

 private:
  using Key = std::pair<SiteId, ContainerId>;

  void set_ready(const Attempt& attempt, bool is_ready);
  void add(Time now, DriverId driver, std::string_view event, const Attempt& attempt,
           std::string_view detail = {}, std::int32_t count = 1);

  bool keeps_trace_;
  std::vector<TraceRow> trace_;
  std::uint64_t digest_ = 0xcbf29ce484222325ULL;
  Tally tally_;
  Time tallied_at_;
  std::int64_t asked_ = 0;
  std::set<Key> alive_;
  std::set<Key> taking_work_;
  std::vector<std::int32_t> ready_;
};

}  // namespace raddle::sim
