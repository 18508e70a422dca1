#include "raddle/allocator/demand/openings.hpp"

#include "raddle/allocator/demand/rules.hpp"

namespace raddle::allocation {

ReservedCluster::ReservedCluster(const Cluster& cluster, const Reservations& reservations)
    : cluster_(cluster) {
  if (reservations.empty()) return;
  Cluster& copy = copy_.emplace(cluster);
  for (const auto& [node, taken] : reservations) copy.add_used(node, taken, 1);
}

std::vector<const Container*> leavers_of(const Demand& demand, NodeId around) {
  std::vector<const Container*> leavers;
  const auto& scopes = demand.needs.own_scopes();
  if (scopes.empty() && !demand.group.spec().constraint.has_group_terms()) return leavers;
  const auto shared_with = [&](NodeId node, const Container& container) {
    return std::ranges::count_if(
        scopes, [&](const SharedDomains& each) { return each->of(node) == each->of(container.node()); });
  };
  for (const WorkerIndex index : demand.group.leaving()) {
    const Worker& worker = demand.worker(index);
    if (!worker.container || (around != kNoNode && shared_with(around, *worker.container) == 0)) continue;
    // A job's attempt runs on, so it gives its place in a domain only to its own next attempt.
    if (!demand.group.is_job() ||
        (worker.held ? shared_with(worker.held->node(), *worker.container) == std::ssize(scopes)
                     : demand.waiting.find(index) != nullptr))
      leavers.push_back(worker.container.get());
  }
  return leavers;
}

TagCounts tags_without(const Demand& demand, const std::vector<const Container*>& leavers) {
  TagCounts tags = demand.needs.overlay();
  for (const Container* leaver : leavers)
    tags.add(demand.cluster(), demand.group.spec().name, leaver->node(), -1);
  return tags;
}

bool may_stay(const Demand& demand, const Container& container) {
  for (const RuledOut& closed : closed_by_members(demand, demand.needs.last_stage())) {
    if (closed.nodes.contains(container.node())) return false;
  }
  const auto leavers = leavers_of(demand, container.node());
  return leavers.empty() || demand.needs.loosest().allows(container.node(), tags_without(demand, leavers));
}

std::int64_t headroom_slots(const Demand& demand, SiteId site) {
  std::int64_t slots = kUnlimited;
  if (const Resources* headroom = demand.sessions[site].headroom()) {
    for (const auto& [kind, each] : demand.cluster().sites()[site].charge_for(demand.group.spec().size))
      slots = std::min(slots, std::max<std::int64_t>(0, amount(*headroom, kind)) / each);
  }
  return slots;
}

Openings::Openings(const Demand& demand, const Reservations& of_others)
    : demand_(demand),
      of_others_(of_others),
      formation_(demand.formation),
      unreserved_(demand.cluster().free_slots(demand.group.spec().size)),
      free_(unreserved_),
      grantable_(demand.nodes.usable() & demand.needs.large_enough()),
      open_(demand.has_unknown_counts() ? NodeSet(grantable_.universe()) : grantable_) {
  const Cluster& cluster = demand.cluster();
  for (const auto& [id, taken] : of_others) {
    const Node& node = cluster.node(id);
    for (const auto& [kind, each] :
         cluster.sites()[cluster.site_of(id)].charge_for(demand.group.spec().size)) {
      const auto left = amount(node.capacity, kind) - amount(node.used, kind) - amount(taken, kind);
      free_[id] = static_cast<std::int32_t>(std::clamp<std::int64_t>(left / each, 0, free_[id]));
    }
  }
  const auto leavers = leavers_of(demand);
  for (const Container* leaver : leavers) {
    if (!demand.needs.loosest().allows(leaver->node(), demand.nodes.tags())) open_.erase(leaver->node());
  }
  tags_ = tags_without(demand, leavers);
  for (std::int32_t stage = 0; stage <= demand.needs.last_stage(); ++stage) {
    eligible_.push_back(demand.needs.evaluator(stage).allowed(open_, tags_));
    passed_over_.emplace_back(cluster.rack_count());
    first_free_.push_back(0);
  }
}

bool Openings::is_eligible(NodeId node, std::int32_t stage) const {
  if (!eligible_[stage].contains(node) || !formation_.admits(node, stage)) return false;
  if (!has_reserved_) return true;
  const Evaluator& evaluator = demand_.needs.evaluator(stage);
  return !evaluator.depends_on_own_tag() || evaluator.allows(node, tags_);
}

bool Openings::is_held_back(NodeId node, std::int32_t stage) const {
  return eligible_[stage].contains(node) && formation_.covers(node, stage) && !formation_.admits(node, stage);
}

std::int32_t Openings::room_on(NodeId node, std::int32_t stage) const {
  return std::min(demand_.needs.evaluator(stage).room_on_node(node, tags_), formation_.room_on(node, stage));
}

std::vector<Cap> Openings::caps(std::int32_t stage) const {
  auto caps = caps_of(demand_.needs.evaluator(stage), tags_);
  std::ranges::copy(formation_.caps(stage), std::back_inserter(caps));
  return caps;
}

bool Openings::has_eligible(RackId rack, std::int32_t stage) const {
  const auto nodes = demand_.cluster().nodes_in(rack);
  std::size_t& next = passed_over_[stage][rack];
  while (next < nodes.size() && !is_eligible(nodes[next], stage)) ++next;
  return next < nodes.size();
}

bool Openings::has_free(std::int32_t stage) const {
  NodeId& next = first_free_[stage];
  while (next < std::ssize(free_) && (free(next) == 0 || !is_eligible(next, stage))) ++next;
  return next < std::ssize(free_);
}

bool Openings::is_worth_waiting_for(NodeId node) const {
  const auto ours = tags_.on_node(demand_.group.spec().name, node);
  return ours == 0 || ours < demand_.needs.capacity()[node];
}

NodeSet Openings::eligible_when_empty(std::int32_t stage) const {
  TagCounts others = tags_;
  others.own.columns.erase(demand_.group.spec().name);
  const auto admitted =
      NodeSet::where(grantable_.universe(), [&](NodeId node) { return formation_.admits(node, stage); });
  return demand_.needs.evaluator(stage).allowed(grantable_ & admitted, others);
}

PlanRequest Openings::request() const {
  const GroupSpec& spec = demand_.group.spec();
  const auto covered = NodeSet::where(
      open_.universe(), [&](NodeId node) { return formation_.covers(node, demand_.needs.last_stage()); });
  return {.size = spec.size,
          .constraint = spec.constraint,
          .tag = spec.name,
          .tags = tags_,
          .ruled_out = {{~(open_ & covered), {ReasonKind::kExcluded}}},
          .leaning = leaning_of(demand_)};
}

Plan Openings::place(const PlanRequest& request) const {
  return raddle::place(*ReservedCluster(demand_.cluster(), of_others_), request);
}

void Openings::reserve(NodeId node) {
  tags_.add(demand_.cluster(), demand_.group.spec().name, node);
  formation_.add(node);
  has_reserved_ = true;
  --free_[node];
}

}  // namespace raddle::allocation
