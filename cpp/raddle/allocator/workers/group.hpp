#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "raddle/allocator/nodes/nodes.hpp"
#include "raddle/allocator/workers/container.hpp"
#include "raddle/allocator/workers/failures.hpp"
#include "raddle/allocator/workers/gang.hpp"

namespace raddle::allocation {

/// A named slot that outlives its containers.
struct Worker {
  WorkerIndex index = 0;
  std::int32_t attempts = 0;
  TrackRecord record;
  Time backs_off_until;
  std::unique_ptr<Container> container;  ///< Of its present attempt.
  std::unique_ptr<Container> held;       ///< For its next, while the last one still runs.
  bool is_stable = false;                ///< Its container has stayed up for the policy's stable_after.

  // As the group's counts, timers and unsaved records have it.
  std::array<std::int32_t, 3> saved_as{};
  WorkerState state = WorkerState::kPending;
  Time wake_at = kNever;

  /// The container for the worker's next attempt if it holds one, and otherwise its present one.
  [[nodiscard]] const Container* newest() const { return held ? held.get() : container.get(); }
};

/// Owns one group's workers, with their containers and failures.
///
/// A worker that may have changed is touched. A step reconciles the touched ones, and then settles them.
/// judging.cpp has what follows from their ends, and saving.cpp the group's records.
class Group {
 public:
  Group(const Context& context, GroupId id, GroupSpec spec, std::int32_t target);
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;

  // Facts.

  void set_target(std::int32_t target);

  /// Asks the worker's process to stop. A service's worker leaves, even if it has none.
  void dismiss(WorkerIndex index);

  /// Stops counting a service's worker toward the target, which leaves a vacancy.
  void retire(WorkerIndex index);

  /// Ends the group for good. `last` is the failure that was one too many.
  void fail(const std::string& message, const Failure* last = nullptr);

  /// Ends the group for good, and tells the driver nothing but its workers' ends.
  void cancel();

  /// Notes that the application is closing, so that no more workers start.
  void close();

  void touch(WorkerIndex index) { touched_.push_back(index); }

  /// Touches the workers whose timers have come.
  void advance();

  /// Counts the failures that the touched workers have just had against the group, or a gang's one failure
  /// once its run is over. Returns the nodes that failures are now charged to instead.
  std::vector<NodeId> judge(const Nodes& nodes);

  // What reconciling does.

  WorkerIndex add_worker();

  /// Adds a successor for each vacancy that the target needs. Returns who has left, and who follows, if
  /// anyone.
  std::vector<std::pair<WorkerIndex, WorkerIndex>> fill_vacancies();

  /// Counts a retired worker toward the target again.
  void reinstate(WorkerIndex index);

  Container& hold(WorkerIndex index, Attempt attempt, NodeId node);

  /// Launches the worker's held container, which becomes its present one.
  void launch(WorkerIndex index, std::optional<std::int32_t> port, std::optional<std::int32_t> rank = {});

  /// Launches a whole gang, whose workers are given in the order of their ranks. `port` is for the first.
  void launch_together(std::span<const WorkerIndex> ranked, std::int32_t port);

  /// Gives back the containers that a gang holds, and starts its pause.
  void disperse();

  /// Throws if the group is not a gang.
  Gang& change_gang() { return gang_.value(); }

  /// Forgets a container that has ended. A job's worker then has succeeded, or tries again.
  void drop(const Container& container);

  /// Brings the counts and timers up to date with the worker, or removes it if it has gone for good.
  void settle(WorkerIndex index);

  /// The touched workers, each once, by index. A gang's come in the order in which they were touched.
  std::vector<WorkerIndex> touched();
  void clear_touched() { touched_.clear(); }

  /// Tells the driver, once, that the group has succeeded or failed.
  void report(Context& context);

  // Recovery.

  /// Fills `saved` with `all` the group's records, or those that have changed since the last call. Returns
  /// whether there are any.
  bool take_changes(bool all, SavedGroup& saved);

  /// Replaces the workers, which must have no containers, by all that were saved. adopt() gives them theirs.
  void restore(const SavedGroup& saved);
  void adopt(const SavedWorker& saved);

  [[nodiscard]] GroupId id() const { return id_; }
  [[nodiscard]] const GroupSpec& spec() const { return spec_; }
  [[nodiscard]] const Policy& policy() const { return policy_; }
  [[nodiscard]] const std::optional<Gang>& gang() const { return gang_; }
  [[nodiscard]] bool is_job() const { return spec_.kind == GroupKind::kJob; }
  [[nodiscard]] std::int32_t target() const { return target_; }
  [[nodiscard]] std::string worker_name(WorkerIndex index) const;
  [[nodiscard]] bool has_had(WorkerIndex index) const { return index < next_index_; }
  [[nodiscard]] bool has_had_containers() const { return has_had_containers_; }

  /// The workers that have yet to succeed or leave. In a gang, a worker has succeeded only once all have.
  [[nodiscard]] const std::map<WorkerIndex, Worker>& workers() const { return workers_; }
  [[nodiscard]] const Worker* find(WorkerIndex index) const;
  [[nodiscard]] const std::map<WorkerIndex, Attempt>& succeeded() const { return succeeded_; }

  /// A service's workers that no longer count toward its target, and a job's whose drain has a deadline.
  [[nodiscard]] const std::set<WorkerIndex>& leaving() const { return leaving_; }
  [[nodiscard]] bool is_member(WorkerIndex index) const { return is_job() || !leaving_.contains(index); }

  /// While it is set, members beyond the target stay.
  void keep_surplus(bool keeps) { keeps_surplus_ = keeps; }
  [[nodiscard]] bool keeps_surplus() const { return keeps_surplus_; }

  /// How many more members the target calls for. It is negative for a surplus that should go.
  [[nodiscard]] std::int32_t shortfall() const;

  /// The members that have a container, or have succeeded.
  [[nodiscard]] std::int32_t placed() const;

  /// Whether the worker should be given a container now.
  [[nodiscard]] bool wants_container(const Worker& worker) const;

  [[nodiscard]] std::int32_t count(WorkerState state) const {
    return counts_.at(static_cast<std::size_t>(state));
  }
  [[nodiscard]] const Failures& failures() const { return failures_; }
  [[nodiscard]] const std::optional<std::string>& failure() const { return failure_; }
  [[nodiscard]] bool is_over() const { return failure_ || is_closed_; }
  [[nodiscard]] bool is_cancelled() const { return is_cancelled_; }
  [[nodiscard]] bool is_touched() const {
    return !touched_.empty() || shortfall() != 0 || has_run_out() || is_whole();
  }

  /// Whether the group has no worker left to start, watch or stop.
  [[nodiscard]] bool is_idle() const {
    return std::ssize(workers_) == count(WorkerState::kFailed) && !is_touched();
  }

  /// Whether the group is a gang that holds a container for every worker.
  [[nodiscard]] bool is_whole() const { return gang_ && gang_->held() == target_; }

  [[nodiscard]] Time next_deadline() const {
    return std::min(timers_.empty() ? kNever : timers_.begin()->first,
                    gang_ ? gang_->gathers_until() : kNever);
  }

  /// Rises whenever the members are to be planned afresh.
  [[nodiscard]] std::uint64_t members_version() const { return members_version_; }

  /// Rises whenever the failures or the leaving workers change.
  [[nodiscard]] std::uint64_t version() const { return version_ + members_version_; }

 private:
  struct Vacancy {
    WorkerIndex index;
    TrackRecord record;
    Time backs_off_until;
  };

  Worker& insert(WorkerIndex index);
  void remove(WorkerIndex index);
  void note_change(WorkerIndex index);
  [[nodiscard]] SavedWorker save(const Worker& worker) const;
  void set_state(Worker& worker, WorkerState state);
  void touch_all();
  void credit(Worker& worker, bool success_holds, std::vector<NodeId>& charged);
  void judge_run(const Nodes& nodes, std::vector<NodeId>& charged);
  void judge_end(Worker& worker, Failure end, const Nodes& nodes, std::vector<NodeId>& charged);
  void conclude_job();
  [[nodiscard]] bool has_run_out() const { return gang_ && gang_->is_under_way() && placed_members_ == 0; }
  [[nodiscard]] Time back_off(const Worker& worker) const;
  [[nodiscard]] Time back_off(const TrackRecord& record) const;

  const Context& context_;
  GroupId id_;
  GroupSpec spec_;
  const Policy& policy_;
  std::int32_t target_ = 0;
  bool is_cancelled_ = false;
  bool is_closed_ = false;
  bool keeps_surplus_ = false;
  bool has_had_containers_ = false;
  std::optional<std::string> failure_;
  std::optional<Event> ending_;  // Its success or failure, until the driver is told.

  std::map<WorkerIndex, Worker> workers_;
  std::map<WorkerIndex, Attempt> succeeded_;
  WorkerIndex next_index_ = 0;
  std::vector<Vacancy> vacancies_;
  Failures failures_;
  std::optional<Failure> last_given_up_;
  std::optional<Gang> gang_;

  // Indexes of `workers_`.
  std::vector<WorkerIndex> touched_;
  std::set<WorkerIndex> leaving_;
  std::set<std::pair<Time, WorkerIndex>> timers_;
  std::map<NodeId, std::int32_t> stable_on_;
  std::array<std::int32_t, static_cast<std::size_t>(WorkerState::kSucceeded)> counts_{};
  std::int32_t placed_members_ = 0;

  // Changes are noted only once all has been saved, so they cost nothing where there is no journal.
  std::optional<std::tuple<std::int32_t, WorkerIndex, bool, bool>> saved_as_;
  std::set<WorkerIndex> unsaved_;

  std::uint64_t members_version_ = 0;
  std::uint64_t version_ = 0;
};

}  // namespace raddle::allocation
