#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "raddle/allocator/context.hpp"
#include "raddle/allocator/session/ask_book.hpp"

namespace raddle::allocation {

/// Where a worker on the ladder's second rung would go.
struct Nearby {
  std::vector<NodeId> hosts;
  std::vector<RackId> racks;
  std::uint64_t listing = 0;  ///< The version of the nodes that it was worked out from.
};

/// A worker's wish for a container.
struct Wait {
  Time since;
  std::optional<Rung> rung;  ///< None until it has somewhere to prefer. Only start_again() lowers it.
  Time rung_until = kNever;
  NodeId host = kNoNode;  ///< The host that it was planned for, whatever rung it has reached since.
  bool had_room = false;  ///< That host had free space for it, so it need not wait for a container to end.
  std::optional<Cohort> cohort;  ///< None until it has been filed.
  Time filed_until = kNever;
  mutable std::unique_ptr<Nearby> nearby;

  /// Forgets its host and its rung, but not how long it has waited.
  void start_again() { *this = {.since = since}; }

  [[nodiscard]] bool may_be_planned() const { return rung.value_or(Rung::kPlanned) == Rung::kPlanned; }
};

/// Owns a group's waiting workers, filed by what would serve them. Only an unfiled wait can be changed.
class WaitList {
 public:
  using Workers = std::set<WorkerIndex>;

  /// Adds a waiting worker, which asks first for `host`. If it is already waiting, it is only marked as a
  /// retry.
  void add(WorkerIndex worker, Time now, bool is_retry, NodeId host = kNoNode);

  void remove(WorkerIndex worker);

  /// Files the worker in a cohort. advance() unfiles it again at `until`.
  void file(WorkerIndex worker, const Cohort& cohort, Time until);
  Wait& unfile(WorkerIndex worker);

  void advance(Time now);

  [[nodiscard]] const Wait* find(WorkerIndex worker) const;
  [[nodiscard]] const Wait& at(WorkerIndex worker) const { return waits_.at(worker); }
  [[nodiscard]] const std::map<WorkerIndex, Wait>& all() const { return waits_; }
  [[nodiscard]] bool empty() const { return waits_.empty(); }

  [[nodiscard]] const Workers& unfiled() const { return unfiled_; }
  [[nodiscard]] const std::map<NodeId, Workers>& planned() const { return planned_; }

  /// The workers that have moved on from their planned hosts, by cohort.
  [[nodiscard]] const std::map<Cohort, Workers>& cohorts() const { return cohorts_; }

  /// Whether the worker is in one of those cohorts. It need not be waiting.
  [[nodiscard]] bool is_off_plan(WorkerIndex worker) const {
    return worker < std::ssize(off_plan_) && off_plan_[worker];
  }

  /// The waiting workers that have failed on some node.
  [[nodiscard]] const Workers& retries() const { return retries_; }

  /// When the list last went from empty to having a worker.
  [[nodiscard]] Time since() const { return since_; }

  [[nodiscard]] Time next_deadline() const { return timers_.empty() ? kNever : timers_.begin()->first; }

  /// Rises when a worker comes or goes, and when its time in a cohort is up.
  [[nodiscard]] std::uint64_t version() const { return version_; }

 private:
  std::map<WorkerIndex, Wait> waits_;
  Time since_;
  std::uint64_t version_ = 0;

  // Indexes of `waits_`.
  Workers unfiled_;
  std::map<NodeId, Workers> planned_;
  std::map<Cohort, Workers> cohorts_;
  std::vector<bool>
      off_plan_;  // By worker. Each grant tests many workers, so this stays small enough to cache.
  Workers retries_;
  std::set<std::pair<Time, WorkerIndex>> timers_;
};

}  // namespace raddle::allocation
