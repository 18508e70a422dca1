#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "raddle/allocator/workers/container.hpp"
#include "raddle/base/random.hpp"

namespace raddle::allocation {

/// Owns what a gang adds to a job: for how long it holds grants, who has which rank, and why a run has ended.
///
/// A run begins when all its workers are launched, and is under way until it has been concluded. The grants
/// for the next are gathered meanwhile.
class Gang {
 public:
  /// How one worker's attempt has ended.
  struct End {
    Attempt attempt;
    NodeId node;
    Outcome outcome;
    bool is_unreported;
  };

  Gang(const Context& context, const Policy& policy, GroupId group);

  /// Notes that the gang holds `times` more containers that have not been launched.
  void hold(std::int32_t times);

  /// Notes that the gang is giving back the containers that it holds. Returns when it may ask again.
  Time back_off();

  /// Begins a run of these containers, in the order of their ranks.
  void begin(std::span<const Container* const> ranked);

  /// Carries on an earlier driver's run, of which this container is part.
  void resume(const Container& container);

  /// The same, for an attempt that had succeeded.
  void resume(const Attempt& succeeded);

  /// Whether a container that has changed may call for its peers to be stopped, warned or reprieved.
  [[nodiscard]] bool bears_on_peers(const Container& container) const;

  /// Notes that all workers of the run have been told to stop.
  void note_stop() { is_stopping_ = true; }

  /// Notes that all workers of the run now share this container's warning. Null means that there is no
  /// warning.
  void note_warning(const Container* soonest);

  /// Notes a worker's end. Call it in the order in which the ends were reported.
  void note_end(const Container& container);

  /// Returns the end that caused the others, if any did. Call it once every container of the run has ended.
  std::optional<End> conclude(bool all_succeeded);

  /// Tells the driver of the ends that had to wait for conclude().
  void report(Context& context);

  /// Forgets which workers ran on the node, so that none asks for it again by name.
  void leave(NodeId node);

  [[nodiscard]] std::int32_t held() const { return held_; }
  [[nodiscard]] bool is_under_way() const { return is_under_way_; }
  [[nodiscard]] bool is_stopping() const { return is_stopping_; }

  /// Whether a worker of the present run is or was on the node.
  [[nodiscard]] bool runs_on(NodeId node) const { return nodes_.contains(node); }

  /// When the gang gives back the containers that it holds, unless it has them all by then.
  [[nodiscard]] Time gathers_until() const { return gathers_until_; }
  [[nodiscard]] Time pauses_until() const { return pauses_until_; }

  /// Where the worker last ran, if it should go there again; otherwise kNoNode.
  [[nodiscard]] NodeId home_of(WorkerIndex worker) const;

  [[nodiscard]] const Rendezvous& rendezvous(std::int32_t rank) const { return rendezvous_.at(rank); }

 private:
  const Context& context_;
  const Policy& policy_;
  Random random_;

  std::int32_t held_ = 0;
  Time gathers_until_ = kNever;
  Time pauses_until_;
  std::int32_t back_offs_ = 0;  // Since the last run.
  std::map<WorkerIndex, NodeId> homes_;

  bool is_under_way_ = false;
  bool is_stopping_ = false;
  std::optional<std::pair<WorkerIndex, Time>> warning_;  // Whose drain all share, and its deadline.
  std::set<NodeId> nodes_;
  std::vector<Rendezvous> rendezvous_;  // By rank.
  std::vector<End> ends_;               // Those that could be a cause.
  std::vector<End> successes_;
  std::vector<End> concluded_;
};

}  // namespace raddle::allocation
