#include "raddle/allocator/demand/needs.hpp"

#include <algorithm>
#include <utility>

#include "raddle/constraint/group_terms.hpp"

namespace raddle::allocation {
namespace {

using SharedBlocks = std::shared_ptr<const Blocks>;

}  // namespace

Needs::Needs(const Nodes& nodes, const GroupSpec& spec, Judging judging)
    : nodes_(nodes),
      spec_(spec),
      judging_(std::move(judging)),
      tags_{spec.name},
      has_same_(!terms_in(spec.constraint, ConstraintKind::kSame).empty()),
      is_arranged_(has_same_ || !terms_in(spec.constraint, ConstraintKind::kSpread).empty()) {
  for_each_term(spec.constraint, [&](const ConstraintTerm& term) {
    for (const TagTarget& target : term.targets) tags_.insert(target.tag);
    if (term.kind == ConstraintKind::kSpread) spread_scopes_.insert(term.scope);
    if (term.kind == ConstraintKind::kPrefer) preferences_.push_back(term.children.front());
  });
}

bool Needs::set_near(Near near) {
  const auto* given = std::get_if<SharedBlocks>(&near);
  if (near == near_ || (given != nullptr && blocks() != nullptr && **given == *blocks())) return false;
  near_ = std::move(near);
  replicas_.reset();
  tasks_on_.reset();
  return true;
}

const Blocks* Needs::blocks() const {
  const auto* held = std::get_if<SharedBlocks>(&near_);
  return held == nullptr ? nullptr : held->get();
}

void Needs::compile() const {
  const Cluster& cluster = nodes_.cluster();
  if (std::exchange(layout_, cluster.layout_version()) == cluster.layout_version()) return;
  evaluators_.clear();
  for (const Stage& stage : judging_.stages) evaluators_.emplace_back(stage.constraint, cluster, spec_.name);
  preferred_.clear();
  preferred_scopes_.clear();
  for (const Constraint& preferred : preferences_) {
    preferred_.emplace_back(preferred, cluster, spec_.name, labels_named(spec_.constraint));
    for_each_term(preferred, [&](const ConstraintTerm& term) {
      if (is_group_term(term.kind)) preferred_scopes_.emplace_back(cluster, term.scope);
    });
  }
  capacity_ = cluster.capacity_slots(spec_.size);
  large_enough_ = NodeSet::where(cluster.size(), [&](NodeId node) { return capacity_[node] > 0; });
  if (replicas_) replicas_->follow(cluster);
  tasks_on_.reset();
}

const Evaluator& Needs::evaluator(std::int32_t stage) const {
  compile();
  return evaluators_[stage];
}

Needs::Liking Needs::liking_of(NodeId node, const TagCounts& tags) const {
  compile();
  Liking liking;
  for (std::int32_t index = 0; index < std::ssize(preferred_); ++index) {
    if (preferred_[index].allows(node, tags)) liking.push_back(index);
  }
  if (liking.empty()) return liking;
  for (const Domains& domains : preferred_scopes_) liking.push_back(domains.of(node));
  return liking;
}

bool Needs::can_name(const std::string& place) const {
  return !judging_.server_side || nodes_.cluster().attribute(place) != nullptr ||
         nodes_.cluster().attribute("nm.yarn.io/" + place) != nullptr;
}

TagCounts Needs::overlay() const {
  TagCounts overlay{.others_visible = false};
  const auto& columns = nodes_.tags().own.columns;
  for (const std::string& tag : tags_) {
    if (const auto column = columns.find(tag); column != columns.end()) overlay.own.columns.insert(*column);
  }
  return overlay;
}

const NodeSet& Needs::large_enough() const {
  compile();
  return large_enough_;
}

const std::vector<std::int32_t>& Needs::capacity() const {
  compile();
  return capacity_;
}

const ReplicaIndex* Needs::replicas() const {
  compile();
  if (!replicas_ && blocks() != nullptr) replicas_.emplace(std::get<SharedBlocks>(near_), nodes_.cluster());
  return replicas_ ? &*replicas_ : nullptr;
}

const std::vector<std::int64_t>& Needs::tasks_on() const {
  const ReplicaIndex* index = replicas();
  if (tasks_on_) return *tasks_on_;
  const Cluster& cluster = nodes_.cluster();
  auto& tasks = tasks_on_.emplace(cluster.size());
  if (index != nullptr) {
    for (NodeId node = 0; node < cluster.size(); ++node) tasks[node] = std::ssize(index->blocks_on(node));
  } else if (const auto* counts = std::get_if<HostCounts>(&near_)) {
    for (const auto& [host, count] : counts->tasks_on) {
      for (const NodeId node : cluster.resolve(host)) tasks[node] += count;
    }
  }
  return tasks;
}

bool Needs::has_data_on(NodeId node, std::span<const BlockId> blocks) const {
  if (node == kNoNode) return false;
  const ReplicaIndex* index = replicas();
  if (index == nullptr) return tasks_on()[node] > 0;
  return std::ranges::any_of(blocks, [&](BlockId block) { return index->on_node(block, node); });
}

Reach Needs::locality_at(NodeId node, std::span<const BlockId> blocks) const {
  Reach reached;
  const ReplicaIndex* index = replicas();
  for (const BlockId block : blocks) reached += index->reach(block, node);
  return reached;
}

}  // namespace raddle::allocation
