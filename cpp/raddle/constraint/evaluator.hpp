#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "raddle/cluster/cluster.hpp"
#include "raddle/cluster/node_set.hpp"
#include "raddle/cluster/tags.hpp"
#include "raddle/constraint/clause.hpp"
#include "raddle/constraint/constraint.hpp"
#include "raddle/constraint/reason.hpp"

namespace raddle {

/// One stage of a constraint, compiled against a cluster. What does not depend on tags is computed once.
///
/// A node must also be within reach. Either its site lends its partition, or the queue may use its label,
/// which is the default or one that the constraint names. A node's state and free space are not looked at.
///
/// Of `spread` and `same` it tests only that the node has a value in the scope, and `prefer` passes every
/// node.
///
/// Valid while the cluster lives and its layout_version() stays.
class Evaluator {
 public:
  /// `own_tag` is the tag of the workers to be placed, which caps count.
  /// Refuses a timed fallback: pass one of stages_of(). `labels` count as named, beside its own.
  Evaluator(const Constraint& constraint, const Cluster& cluster, std::string own_tag,
            std::set<std::string> labels = {});

  /// Whether one more worker may go to `node`.
  [[nodiscard]] bool allows(NodeId node, const TagCounts& tags) const;

  /// The candidates that allows() would pass. Each other one is added to `why` once.
  NodeSet allowed(NodeSet candidates, const TagCounts& tags, ReasonCounts* why = nullptr) const;

  /// By node, the reason under which allowed() counts it, or null if it is allowed. They point into this
  /// object.
  [[nodiscard]] std::vector<const Reason*> reasons_by_node(const TagCounts& tags) const;

  /// How many more workers may go to `node` in a row; kUnlimited without a cap. Above 0 just when allows().
  [[nodiscard]] std::int32_t room_on_node(NodeId node, const TagCounts& tags) const;

  /// How many more workers on the other nodes of its domain it takes for `node` to be refused: 0 if it is
  /// now, and kUnlimited if no number does. It is for a constraint with one of own_scopes(). Of the workers
  /// in `tags`, it leaves out `fewer_here` on the node, and `fewer_around` in the whole domain.
  [[nodiscard]] std::int32_t neighbours_to_close(NodeId node, const TagCounts& tags, std::int32_t fewer_here,
                                                 std::int32_t fewer_around) const;

  /// By domain of one of own_scopes(), an upper bound on how many more may go to it as a whole.
  [[nodiscard]] std::vector<std::int32_t> room_in(const Domains& domains, const TagCounts& tags) const;

  /// The scopes, other than the node, in which the group's own workers are counted.
  [[nodiscard]] const std::vector<SharedDomains>& own_scopes() const { return own_scopes_; }

  /// Whether our own placements can change verdicts.
  [[nodiscard]] bool depends_on_own_tag() const { return counts_own_tag_; }
  [[nodiscard]] bool depends_on_tags() const { return !demands_.empty(); }

 private:
  /// A clause that depends on tags.
  struct Rule {
    Clause::Shape shape = Clause::Shape::kTest;
    std::vector<Rule> parts;
    std::optional<NodeSet> fixed;  ///< kAll and kAny: the parts that do not depend on tags, combined.
    Constraint test;               ///< kTest: a test of one tag.
    bool negated = false;
    SharedDomains domains;  ///< kTest: those of its scope, or null for the node.
  };
  struct Demand {
    Rule rule;
    Reason reason;
  };
  struct Rejection {
    SparseNodeSet nodes;
    Reason reason;
  };
  struct Spot;

  void keep_within_reach(const std::set<std::string>& named);
  void require(const NodeSet& nodes, Reason otherwise);
  SharedDomains domains_of(const Scope& scope);
  Rule compile(const Clause& clause);

  [[nodiscard]] std::int32_t room(const Spot& spot) const;
  [[nodiscard]] std::int64_t run_of(const Rule& rule, const Spot& spot, std::int64_t added) const;
  [[nodiscard]] NodeSet passing(const Rule& rule, const TagCounts& tags) const;

  const Cluster* cluster_;
  std::string own_tag_;
  NodeSet fixed_;                      // The nodes that pass all that does not depend on tags.
  std::vector<Rejection> rejections_;  // The others, in disjoint sets.
  std::vector<Demand> demands_;
  std::vector<SharedDomains> scopes_;
  std::vector<SharedDomains> own_scopes_;
  bool counts_own_tag_ = false;
};

}  // namespace raddle
