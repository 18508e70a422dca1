#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "raddle/allocator/demand/visibility.hpp"
#include "raddle/allocator/nodes/nodes.hpp"
#include "raddle/constraint/evaluator.hpp"
#include "raddle/placement/replica_index.hpp"

namespace raddle::allocation {

/// Owns what a group needs of a node, its constraint and its data, kept compiled against the cluster.
class Needs {
 public:
  Needs(const Nodes& nodes, const GroupSpec& spec, Judging judging);

  /// Returns false, and does nothing, if `near` is what the group already has.
  bool set_near(Near near);

  [[nodiscard]] const Near& near() const { return near_; }
  [[nodiscard]] const Blocks* blocks() const;
  [[nodiscard]] const Judging& judging() const { return judging_; }
  [[nodiscard]] std::int32_t last_stage() const {
    return static_cast<std::int32_t>(judging_.stages.size()) - 1;
  }
  [[nodiscard]] const Evaluator& evaluator(std::int32_t stage) const;
  [[nodiscard]] const Evaluator& loosest() const { return evaluator(last_stage()); }

  /// The scopes, other than the node, in which any stage counts the group's own workers.
  [[nodiscard]] const std::vector<SharedDomains>& own_scopes() const { return loosest().own_scopes(); }

  /// Whether any stage has a `same`, and whether one has that or a `spread`. Preferences do not count.
  [[nodiscard]] bool has_same() const { return has_same_; }
  [[nodiscard]] bool is_arranged() const { return is_arranged_; }

  /// The scopes of its spreads, preferred ones included.
  [[nodiscard]] const std::set<Scope>& spread_scopes() const { return spread_scopes_; }

  [[nodiscard]] bool has_preferences() const { return !preferences_.empty(); }

  /// What the preferences make of a node. It is empty if the node meets none, and the same for any two nodes
  /// between which they do not choose.
  using Liking = std::vector<std::int32_t>;
  [[nodiscard]] Liking liking_of(NodeId node, const TagCounts& tags) const;

  /// Whether the group's requests can name a "host" or a "rack". A request with a constraint needs a node
  /// attribute of that name.
  [[nodiscard]] bool can_name(const std::string& place) const;

  /// A copy of the tags that bear on the group, for planning to change.
  [[nodiscard]] TagCounts overlay() const;

  /// The nodes, in any state, that could hold a worker if they were empty.
  [[nodiscard]] const NodeSet& large_enough() const;

  /// How many workers each node would hold if it were empty.
  [[nodiscard]] const std::vector<std::int32_t>& capacity() const;

  /// The index of the blocks' replicas, or null for a group without blocks.
  [[nodiscard]] const ReplicaIndex* replicas() const;

  /// By node, the group's blocks or tasks that would be local there.
  [[nodiscard]] const std::vector<std::int64_t>& tasks_on() const;

  /// Whether one of `blocks` is on the node; in a group without blocks, any of its tasks.
  [[nodiscard]] bool has_data_on(NodeId node, std::span<const BlockId> blocks) const;

  /// How near a worker on the node is to `blocks`.
  [[nodiscard]] Reach locality_at(NodeId node, std::span<const BlockId> blocks) const;

 private:
  void compile() const;

  const Nodes& nodes_;
  const GroupSpec& spec_;
  Judging judging_;
  std::set<std::string> tags_;           // Its own, and those that its constraint names.
  std::vector<Constraint> preferences_;  // What each prefers.
  std::set<Scope> spread_scopes_;
  bool has_same_;
  bool is_arranged_;
  Near near_;

  mutable std::optional<std::uint64_t> layout_;
  mutable std::vector<Evaluator> evaluators_;  // By stage.
  mutable std::vector<Evaluator> preferred_;
  mutable std::vector<Domains> preferred_scopes_;  // Of each `same` and `spread` that is preferred.
  mutable std::vector<std::int32_t> capacity_;
  mutable NodeSet large_enough_;
  mutable std::optional<ReplicaIndex> replicas_;
  mutable std::optional<std::vector<std::int64_t>> tasks_on_;
};

}  // namespace raddle::allocation
