#include "raddle/placement/progress.hpp"

#include <algorithm>
#include <utility>

#include "raddle/placement/attraction.hpp"

namespace raddle {

CompiledStage::CompiledStage(const Constraint& stage, const Cluster& cluster, const std::string& tag)
    : exact_(stage, cluster, tag) {
  if (const Constraint caps = without_attraction(stage, tag); caps != stage)
    loosened_.emplace(caps, cluster, tag);
}

Progress::Progress(const Cluster& cluster, const PlanRequest& request)
    : cluster_(&cluster),
      request_(&request),
      quotas_(quotas_in_force(cluster, request.quotas, labels_named(request.constraint))),
      node_of_(request.running),
      tags_(request.tags),
      on_node_(cluster.size()),
      uncounted_(cluster.size()) {
  tags_.own.columns.try_emplace(request.tag);
  if (request.running.empty()) return;
  for (const NodeId node : request.running) ++on_node_[node];
  // A node's use may have been reported before its workers began, but they take their room all the same.
  const auto capacity = cluster.capacity_slots(request.size);
  const auto free = cluster.free_slots(request.size);
  for (NodeId node = 0; node < cluster.size(); ++node) {
    uncounted_[node] = std::max(0, on_node_[node] - (capacity[node] - free[node]));
  }
}

Room Progress::room(const CompiledStage& stage) const {
  return room_for(*cluster_, request_->size, stage.caps(), tags_, request_->ruled_out, nullptr, uncounted_);
}

Freedom Progress::freedom(const CompiledStage& stage, std::vector<std::int32_t> on_node) const {
  Freedom freedom{.workers = remaining(), .fixed = on_node_, .on_node = std::move(on_node)};
  for (auto& room : freedom.on_node) room = std::min(room, freedom.workers);
  for (Cap& cap : caps_of(stage.caps(), tags_)) freedom.limit(std::move(cap));
  apply_quotas(freedom, *cluster_, quotas_, request_->size, uncounted_);
  return freedom;
}

Draft Progress::draft(const Freedom& freedom, const CompiledStage& stage, Effort& effort) {
  return {*cluster_,        freedom, stage.exact(), tags_, tags_.own.columns.at(request_->tag),
          stage.attracts(), effort};
}

void Progress::keep(const Draft& draft) {
  for (const NodeId node : draft.candidates()) record(node, draft.added_on(node));
}

void Progress::add(NodeId node) {
  record(node, 1);
  tags_.add(*cluster_, request_->tag, node);
}

void Progress::record(NodeId node, std::int32_t count) {
  node_of_.insert(node_of_.end(), count, node);
  on_node_[node] += count;
  uncounted_[node] += count;
}

}  // namespace raddle
