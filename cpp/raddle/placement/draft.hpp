#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "raddle/cluster/tags.hpp"
#include "raddle/constraint/evaluator.hpp"
#include "raddle/placement/effort.hpp"
#include "raddle/placement/freedom.hpp"

namespace raddle {

/// Workers being placed under one stage of a constraint.
///
/// While the caller heeds `can_add` and `can_remove`, there is an order of placing them in which each is
/// allowed. Our own workers change verdicts only within their circle: their domain in the scope that counts
/// them, or the whole cluster if several scopes do. So each circle's order is a separate question. Where they
/// only repel each other in one scope, it is one of jobs with deadlines, and is answered exactly. Otherwise
/// it takes a bounded search.
class Draft {
 public:
  /// `own` is the workers' column in `tags`; the draft keeps it up to date. `attracts` says whether a worker
  /// can make the constraint allow a node that it did not. Every argument must outlive the draft.
  Draft(const Cluster& cluster, const Freedom& freedom, const Evaluator& evaluator, const TagCounts& tags,
        TagColumn& own, bool attracts, Effort& effort);

  [[nodiscard]] const Cluster& cluster() const { return cluster_; }
  [[nodiscard]] bool attracts() const { return attracts_; }

  [[nodiscard]] const Domains& circles() const { return *circles_; }

  /// The nodes that might get a worker.
  [[nodiscard]] std::span<const NodeId> candidates() const { return candidates_; }

  /// Workers still to be placed.
  [[nodiscard]] std::int32_t remaining() const { return remaining_; }

  /// These count the draft's own workers only.
  [[nodiscard]] std::int32_t added_on(NodeId node) const { return added_on_[node]; }
  [[nodiscard]] std::int32_t added_around(NodeId node) const { return added_in_circle_[circles_->of(node)]; }
  [[nodiscard]] std::int32_t added() const { return freedom_.workers - remaining_; }

  /// These count the fixed ones too.
  [[nodiscard]] std::int32_t workers_on(NodeId node) const { return freedom_.fixed[node] + added_on(node); }
  [[nodiscard]] std::int32_t workers_in(RackId rack) const { return in_rack_[rack]; }

  /// At most this many more fit on the node.
  [[nodiscard]] std::int32_t room_on(NodeId node) const { return freedom_.on_node[node] - added_on(node); }

  /// Whether the node and its domains are below their caps: necessary for `can_add`, and quicker.
  [[nodiscard]] bool has_room(NodeId node) const { return room_on(node) > 0 && all_admit(caps_, node); }

  bool can_add(NodeId node);
  bool can_remove(NodeId node);
  void add(NodeId node, std::int32_t count = 1);
  void remove(NodeId node) { add(node, -1); }
  void clear();

 private:
  [[nodiscard]] bool has_deadlines() const { return !attracts_ && evaluator_.own_scopes().size() == 1; }
  [[nodiscard]] bool needs_search() const { return attracts_ || evaluator_.own_scopes().size() > 1; }
  [[nodiscard]] std::int32_t deadline_of(NodeId node) const;
  [[nodiscard]] bool meets_deadlines(DomainId circle) const;

  bool has_order_after(NodeId node, std::int32_t change);
  bool find_order(DomainId circle, bool forwards);

  const Cluster& cluster_;
  const Freedom& freedom_;
  const Evaluator& evaluator_;
  const TagCounts& tags_;
  TagColumn& own_;
  bool attracts_;
  Effort& effort_;

  std::vector<NodeId> candidates_;
  SharedDomains circles_;
  std::vector<std::vector<NodeId>> candidates_in_;  // By circle.
  std::vector<std::int32_t> added_on_;
  std::vector<std::int32_t> added_in_circle_;
  std::vector<std::int32_t> in_rack_;
  std::int32_t remaining_;
  std::vector<Cap> caps_;
  std::int64_t ordering_spent_ = 0;

  std::vector<std::int32_t> deadline_;                             // By node.
  std::vector<std::map<std::int32_t, std::int32_t>> workers_due_;  // By circle, then by deadline.
};

}  // namespace raddle
