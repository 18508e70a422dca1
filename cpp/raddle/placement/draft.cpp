#include "raddle/placement/draft.hpp"

#include <utility>

namespace raddle {
namespace {

constexpr std::int64_t kStepsPerVerdict = 10;

// What a draft may spend on looking for orders. After that it only appends workers, which needs no search.
constexpr std::int64_t kOrderingSteps = 4'000'000;
constexpr std::int64_t kOrderingStepsPerNode = 2'000;

SharedDomains circles_for(const Evaluator& evaluator, const Cluster& cluster) {
  const auto& scopes = evaluator.own_scopes();
  if (scopes.empty()) return std::make_shared<const Domains>(cluster, Scope("rack"));
  return scopes.size() == 1 ? scopes.front()
                            : std::make_shared<const Domains>(std::vector<DomainId>(cluster.size()), 1);
}

}  // namespace

Draft::Draft(const Cluster& cluster, const Freedom& freedom, const Evaluator& evaluator,
             const TagCounts& tags, TagColumn& own, bool attracts, Effort& effort)
    : cluster_(cluster),
      freedom_(freedom),
      evaluator_(evaluator),
      tags_(tags),
      own_(own),
      attracts_(attracts),
      effort_(effort),
      circles_(circles_for(evaluator, cluster)),
      candidates_in_(needs_search() ? circles_->size() : 0),
      added_on_(cluster.size()),
      added_in_circle_(circles_->size()),
      in_rack_(cluster.rack_count()),
      remaining_(freedom.workers),
      caps_(freedom.caps),
      deadline_(has_deadlines() ? cluster.size() : 0),
      workers_due_(has_deadlines() ? circles_->size() : 0) {
  for (NodeId node = 0; node < cluster.size(); ++node) {
    in_rack_[cluster.rack_of(node)] += freedom.fixed[node];
    if (freedom.on_node[node] == 0) continue;
    candidates_.push_back(node);
    if (needs_search()) candidates_in_[circles_->of(node)].push_back(node);
  }
}

bool Draft::can_add(NodeId node) {
  if (remaining_ == 0 || !has_room(node)) return false;
  if (!evaluator_.depends_on_own_tag()) return true;
  effort_.spend(kStepsPerVerdict);
  if (evaluator_.allows(node, tags_)) return true;

  // Under "ssd, or at most two in the rack", a plain node that is refused now was allowed before the others
  // came.
  if (added_around(node) == 0) return false;
  if (needs_search()) return has_order_after(node, 1);
  if (!has_deadlines()) return false;
  effort_.spend(2 * kStepsPerVerdict);
  add(node);
  const bool in_time = meets_deadlines(circles_->of(node));
  remove(node);
  return in_time;
}

bool Draft::can_remove(NodeId node) {
  return added_on(node) > 0 && (!attracts_ || has_order_after(node, -1));
}

void Draft::add(NodeId node, std::int32_t count) {
  if (count == 0) return;
  added_on_[node] += count;
  added_in_circle_[circles_->of(node)] += count;
  in_rack_[cluster_.rack_of(node)] += count;
  own_.add(cluster_, node, count);
  remaining_ -= count;
  for (Cap& cap : caps_) cap.take(node, count);
  if (!has_deadlines()) return;
  auto& due = workers_due_[circles_->of(node)];
  due[deadline_[node]] -= added_on(node) - count;
  deadline_[node] = added_on(node) == 0 ? kUnlimited : deadline_of(node);
  due[deadline_[node]] += added_on(node);
}

void Draft::clear() {
  for (const NodeId node : candidates_) add(node, -added_on(node));
  ordering_spent_ = 0;
}

/// The node's last worker is allowed only as one of the first so many that the draft adds to its circle.
std::int32_t Draft::deadline_of(NodeId node) const {
  return evaluator_.neighbours_to_close(node, tags_, 1, added_around(node));
}

/// If any order meets them all, then the order of the deadlines does.
bool Draft::meets_deadlines(DomainId circle) const {
  std::int32_t placed = 0;
  for (const auto& [deadline, workers] : workers_due_[circle]) {
    placed += workers;
    if (placed > deadline) return false;
  }
  return true;
}

bool Draft::has_order_after(NodeId node, std::int32_t change) {
  if (ordering_spent_ >= kOrderingSteps + kOrderingStepsPerNode * cluster_.size()) return false;
  const auto spent_before = effort_.spent();
  const DomainId circle = circles_->of(node);
  add(node, change);
  const bool found = find_order(circle, false) || find_order(circle, true);
  add(node, -change);
  ordering_spent_ += effort_.spent() - spent_before;
  return found;
}

/// Backwards, takes away any worker that could have come last, which suits workers that repel each other.
/// Forwards, puts in any that could come next: exact where they only attract.
bool Draft::find_order(DomainId circle, bool forwards) {
  std::vector<std::pair<NodeId, std::int32_t>> unordered;
  for (const NodeId node : candidates_in_[circle]) {
    if (added_on(node) > 0) unordered.emplace_back(node, added_on(node));
  }
  effort_.spend(std::ssize(candidates_in_[circle]));
  const auto order_one = [&](NodeId node) {
    effort_.spend(kStepsPerVerdict);
    if (!forwards) own_.add(cluster_, node, -1);
    const bool allowed = evaluator_.allows(node, tags_);
    if (allowed == forwards) own_.add(cluster_, node, 1);
    return allowed;
  };

  if (forwards) {
    for (const auto& [node, count] : unordered) own_.add(cluster_, node, -count);
  }
  auto left = added_in_circle_[circle];
  for (auto before = left + 1; left > 0 && left < before;) {
    before = left;
    for (auto& [node, count] : unordered) {
      for (; count > 0 && order_one(node); --count) --left;
    }
  }
  for (const auto& [node, count] : unordered)
    own_.add(cluster_, node, forwards ? count : added_on(node) - count);
  return left == 0;
}

}  // namespace raddle
