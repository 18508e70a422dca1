#include <algorithm>
#include <tuple>

#include "raddle/allocator/demand/rules.hpp"

namespace raddle::allocation {
namespace {

/// The nodes, in any state, that could hold one of the group's workers.
NodeSet candidates(const Demand& demand, ReasonCounts* why = nullptr) {
  const NodeSet& large_enough = demand.needs.large_enough();
  const Evaluator& loosest = demand.needs.loosest();
  return loosest.allowed(large_enough, {.others_visible = false}, why) |
         loosest.allowed(large_enough, demand.nodes.tags());
}

/// The nodes, in any state, to which one more worker could go beside the containers that stay. A job's own do
/// not stay: they finish.
NodeSet open_to_one_more(const Demand& demand) {
  const Group& group = demand.group;
  TagCounts staying = demand.needs.overlay();
  for (const WorkerIndex index : group.leaving())
    staying.add(demand.cluster(), group.spec().name, demand.worker(index).container->node(), -1);
  if (group.is_job()) staying.own.columns.erase(group.spec().name);
  const bool is_in_force = !demand.waiting.empty() && demand.arranged_at == demand.nodes.usable_version();
  const auto admitted = NodeSet::where(demand.cluster().size(), [&](NodeId node) {
    return !is_in_force || demand.formation.admits(node, demand.needs.last_stage());
  });
  return demand.needs.loosest().allowed(demand.needs.large_enough() & admitted, staying);
}

bool is_in_service(const Demand& demand, NodeId node) {
  return demand.cluster().state(node) == NodeState::kRunning && !demand.nodes.is_draining(node) &&
         !demand.sessions[demand.cluster().site_of(node)].has_ended();
}

/// Those of `nodes` that are in service, if there are some and every one is excluded.
std::vector<NodeId> all_if_excluded(const Demand& demand, const NodeSet& nodes) {
  std::vector<NodeId> in_service;
  nodes.for_each([&](NodeId node) {
    if (is_in_service(demand, node)) in_service.push_back(node);
  });
  const auto is_excluded = [&](NodeId node) { return demand.nodes.health().exclusion(node).has_value(); };
  return std::ranges::all_of(in_service, is_excluded) ? in_service : std::vector<NodeId>();
}

/// Nothing follows from an empty list of nodes, or from one that is still filling up.
bool knows_all_nodes(const Demand& demand) {
  return demand.cluster().size() > 0 && std::ranges::all_of(demand.sessions, [&](const Session& session) {
           return session.has_ended() || (session.is_open() && demand.context.now >= session.settled_at());
         });
}

/// Whether another group's workers may yet arrive, and satisfy an affinity that rules nodes out.
bool awaits_tags(const Demand& demand, const ReasonCounts& why) {
  return std::ranges::any_of(why, [&](const auto& entry) {
    using enum ReasonKind;
    const ReasonKind kind = entry.first.kind;
    const bool compound = kind == kNegation || kind == kNoAlternative;
    return kind == kAffinity || kind == kRackAffinity || kind == kCardinality ||
           (compound && demand.needs.loosest().depends_on_tags());
  });
}

/// Plans all of the group on the nodes that pass `is_open`, as if they were running and empty.
template <typename IsOpen>
Explanation plan_alone(const Demand& demand, IsOpen is_open) {
  Cluster empty = demand.cluster();
  for (NodeId node = 0; node < empty.size(); ++node) {
    empty.set_state(node, NodeState::kRunning);
    empty.add_used(node, demand.cluster().node(node).used, -1);
  }
  const GroupSpec& spec = demand.group.spec();
  return place(empty, {.count = demand.group.target(),
                       .size = spec.size,
                       .constraint = spec.constraint,
                       .tag = spec.name,
                       .tags = {.others_visible = false},
                       .ruled_out = {{~NodeSet::where(empty.size(), is_open), {ReasonKind::kExcluded}}},
                       .quotas = demand.nodes.quotas()})
      .explanation;
}

const Demand::Fit& fit_of_gang(const Demand& demand) {
  Demand::Fit& fit = demand.fit;
  if (fit.version == demand.nodes.usable_version()) return fit;
  fit = {demand.nodes.usable_version()};
  const NodeHealth& health = demand.nodes.health();
  const Explanation best = plan_alone(demand, [&](NodeId node) {
    return health.exclusion(node) != Exclusion::kConfigured &&
           !demand.sessions[demand.cluster().site_of(node)].has_ended();
  });
  const auto is_whole_on = [&](const NodeSet& nodes) {
    return plan_alone(demand, [&](NodeId node) { return nodes.contains(node); }).placed == best.wanted;
  };
  // Under a spread, fewer nodes can hold more workers: a small zone that is out of use holds nothing back.
  if (best.placed < best.wanted && !awaits_tags(demand, best.reasons) &&
      (demand.needs.spread_scopes().empty() || !is_whole_on(demand.nodes.usable())))
    fit.why_never =
        "Its workers must all run at once, and even with the cluster to themselves only " + describe(best);

  NodeSet with_excluded = demand.nodes.usable();
  for (const NodeId node : demand.nodes.excluded()) {
    if (health.exclusion(node) != Exclusion::kFailures || !is_in_service(demand, node)) continue;
    with_excluded.insert(node);
    fit.excluded.push_back(node);
  }
  if (!fit.excluded.empty() && (is_whole_on(demand.nodes.usable()) || !is_whole_on(with_excluded)))
    fit.excluded.clear();
  return fit;
}

}  // namespace

std::optional<std::string> why_gang_never_fits(const Demand& demand) {
  if (!demand.group.gang() || !knows_all_nodes(demand)) return std::nullopt;
  const auto& why = fit_of_gang(demand).why_never;
  return why && !awaits_unseen_nodes(demand) ? why : std::nullopt;
}

bool awaits_unseen_nodes(const Demand& demand) {
  const auto unseen =
      std::ranges::count_if(demand.cluster().nodes(), [](const Node& node) { return node.capacity.empty(); });
  // Managers also list long-dead hosts without a size, so beside known nodes it takes a reason to hope.
  return unseen > 0 && (demand.group.has_had_containers() || unseen == demand.cluster().size());
}

Obstacle find_obstacle(const Demand& demand) {
  if (!knows_all_nodes(demand)) return Obstacle::kNone;

  const bool may_yet_fit = awaits_unseen_nodes(demand);
  if (!may_yet_fit && never_fits(demand.cluster(), demand.group.spec().size)) return Obstacle::kNeverFits;
  ReasonCounts why;
  const NodeSet nodes = candidates(demand, &why);
  if (!nodes.empty())
    return all_if_excluded(demand, nodes).empty() ? Obstacle::kNone : Obstacle::kAllExcluded;
  return awaits_tags(demand, why) || may_yet_fit ? Obstacle::kNone : Obstacle::kNoNodeQualifies;
}

std::optional<NodeId> node_to_pardon(const Demand& demand) {
  const NodeHealth& health = demand.nodes.health();
  if (health.next_deadline() == kNever || demand.group.workers().empty()) return std::nullopt;
  const auto for_failures = [&](const NodeSet& nodes) {
    auto excluded = all_if_excluded(demand, nodes);
    std::erase_if(excluded, [&](NodeId node) { return health.exclusion(node) != Exclusion::kFailures; });
    return excluded;
  };
  auto nodes = for_failures(candidates(demand));
  const bool lacks_a_worker = !demand.waiting.empty() || demand.group.count(WorkerState::kBackingOff) > 0;
  if (nodes.empty() && lacks_a_worker &&
      (demand.needs.loosest().depends_on_tags() || demand.needs.is_arranged()))
    nodes = for_failures(open_to_one_more(demand));
  if (nodes.empty() && lacks_a_worker && demand.group.gang()) {
    nodes = fit_of_gang(demand).excluded;
    if (!nodes.empty())
      std::erase_if(nodes, [suited = candidates(demand)](NodeId node) { return !suited.contains(node); });
  }
  if (nodes.empty()) return std::nullopt;
  // Best is one that the driver does not yet know to be excluded, and then the one that has been out longest.
  return std::ranges::min(nodes, {}, [&](NodeId node) {
    return std::pair(demand.nodes.is_reported_as_excluded(node), health.excluded_until(node));
  });
}

}  // namespace raddle::allocation
