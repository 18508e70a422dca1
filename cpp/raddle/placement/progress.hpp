#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "raddle/constraint/evaluator.hpp"
#include "raddle/placement/draft.hpp"
#include "raddle/placement/planner.hpp"

namespace raddle {

/// One stage of a constraint, compiled for planning.
class CompiledStage {
 public:
  CompiledStage(const Constraint& stage, const Cluster& cluster, const std::string& tag);

  [[nodiscard]] const Evaluator& exact() const { return exact_; }

  /// It allows all that exact() ever will, and a further worker never makes it allow more.
  [[nodiscard]] const Evaluator& caps() const { return loosened_ ? *loosened_ : exact_; }

  /// Whether a worker can make the stage allow a node that it did not.
  [[nodiscard]] bool attracts() const { return loosened_.has_value(); }

 private:
  Evaluator exact_;
  std::optional<Evaluator> loosened_;
};

/// The workers that a plan has so far. The cluster and the request must outlive it.
class Progress {
 public:
  Progress(const Cluster& cluster, const PlanRequest& request);

  [[nodiscard]] const Cluster& cluster() const { return *cluster_; }
  [[nodiscard]] const PlanRequest& request() const { return *request_; }
  [[nodiscard]] const std::vector<Quota>& quotas() const { return quotas_; }

  [[nodiscard]] const std::vector<NodeId>& node_of() const { return node_of_; }
  [[nodiscard]] std::int32_t remaining() const {
    return request_->count - static_cast<std::int32_t>(node_of_.size());
  }

  /// These count the plan's workers too.
  [[nodiscard]] const TagCounts& tags() const { return tags_; }
  [[nodiscard]] const TagColumn& group() const { return tags_.own.columns.at(request_->tag); }

  /// By node, workers that the cluster's `used` does not count.
  [[nodiscard]] const std::vector<std::int32_t>& uncounted() const { return uncounted_; }

  /// What the stage leaves on each node.
  [[nodiscard]] Room room(const CompiledStage& stage) const;

  /// The choice for the remaining workers within `on_node`, the stage's caps and the quotas.
  [[nodiscard]] Freedom freedom(const CompiledStage& stage, std::vector<std::int32_t> on_node) const;
  [[nodiscard]] Freedom freedom(const CompiledStage& stage) const { return freedom(stage, room(stage).free); }

  /// An empty draft. Its workers count in tags() at once, so it must end either cleared or kept.
  Draft draft(const Freedom& freedom, const CompiledStage& stage, Effort& effort);
  void keep(const Draft& draft);

  void add(NodeId node);

 private:
  void record(NodeId node, std::int32_t count);

  const Cluster* cluster_;
  const PlanRequest* request_;
  std::vector<Quota> quotas_;
  std::vector<NodeId> node_of_;
  TagCounts tags_;
  std::vector<std::int32_t> on_node_;
  std::vector<std::int32_t> uncounted_;
};

}  // namespace raddle
