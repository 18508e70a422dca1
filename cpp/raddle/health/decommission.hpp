#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "raddle/cluster/node.hpp"

namespace raddle {

enum class NoticeKind : std::uint8_t {
  kVanishing,  ///< The node goes at the deadline whatever it holds, as a spot instance does.
  kGraceful,   ///< The node waits for its containers, until the deadline if there is one.
};

/// A node's timeline, in order. It only moves forward, until the node returns.
enum class DrainPhase : std::uint8_t {
  kInService,
  kNoticed,
  kMigrating,  ///< First step: take no new work, and move data away.
  kAbandoned,  ///< Second step: what is still there is given up.
  kTerminated,
};

struct DrainSettings {
  /// The second step is this long before the deadline, or halfway through a notice that is too short for
  /// that.
  Duration margin = std::chrono::seconds(1);

  /// For a vanishing node, the first step is this long before the second, or at once.
  Duration migrate_for = std::chrono::minutes(2);

  /// For a vanishing node, each step may be given as a share of the notice instead.
  std::optional<double> migrate_at;
  std::optional<double> abandon_at;

  /// Under this much notice, a vanishing node's steps come at once and `margin` later.
  Duration short_notice{};

  /// A terminated node that nobody has reported back is given another chance after this long.
  Duration forget_after = std::chrono::minutes(5);

  /// Throws InputError, naming the setting.
  void validate() const;
};

struct Timeline {
  DrainPhase phase = DrainPhase::kInService;
  NoticeKind kind = NoticeKind::kGraceful;
  Time migrate_at = kNever;
  Time abandon_at = kNever;
  Time deadline = kNever;
  Time forget_at = kNever;
};

/// A node has entered `phase`; kInService means that it has returned or been forgotten.
struct DrainStep {
  NodeId node;
  DrainPhase phase;
  Time time;
};

/// The timelines of the nodes that are leaving.
class DecommissionTracker {
 public:
  explicit DecommissionTracker(const DrainSettings& settings);

  /// Takes a notice. Returns false, and does nothing, for a deadline that has passed or is no earlier than
  /// the one held.
  bool notice(Time now, NodeId node, Time deadline, NoticeKind kind);

  /// The node has gone, on time or early, with or without a notice.
  void terminated(Time now, NodeId node);

  void returned(Time now, NodeId node);

  /// Takes the steps that are due, and returns all that were taken since the last call, in order.
  std::vector<DrainStep> advance(Time now);

  [[nodiscard]] Time next_deadline() const { return timers_.empty() ? kNever : timers_.begin()->first; }
  [[nodiscard]] Timeline timeline(NodeId node) const;
  [[nodiscard]] const std::map<NodeId, Timeline>& timelines() const { return timelines_; }

  /// How many times a node has been seen to go.
  [[nodiscard]] std::int64_t departures() const { return departures_; }

 private:
  void catch_up(Time now);
  void enter(Time now, NodeId node, DrainPhase phase);
  void replace(NodeId node, const Timeline& timeline);

  DrainSettings settings_;
  std::map<NodeId, Timeline> timelines_;
  std::set<std::pair<Time, NodeId>> timers_;  // One for each timeline, so none can be stale.
  std::vector<DrainStep> steps_;
  std::int64_t departures_ = 0;
};

}  // namespace raddle
