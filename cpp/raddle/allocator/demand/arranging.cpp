// Holds a running group to its `same` and `spread`.

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "raddle/allocator/demand/rules.hpp"
#include "raddle/constraint/group_terms.hpp"
#include "raddle/placement/arrangement.hpp"
#include "raddle/placement/group_tests.hpp"

namespace raddle::allocation {
namespace {

/// A value whose nodes look free, and do not get the group started in this time, gives way to one as good.
constexpr Duration kPassOverAfter = std::chrono::seconds(30);

/// A request for all the group's members, of which those that have their container are running.
PlanRequest request_for_members(const Demand& demand) {
  const Group& group = demand.group;
  PlanRequest request{.size = group.spec().size,
                      .constraint = group.spec().constraint,
                      .tag = group.spec().name,
                      .tags = demand.needs.overlay(),
                      .ruled_out = {{~demand.nodes.usable(), {ReasonKind::kExcluded}}},
                      .quotas = demand.nodes.quotas()};
  request.tags.own.columns.erase(request.tag);
  for (const auto& [index, worker] : group.workers()) {
    if (!group.is_member(index)) continue;
    ++request.count;
    if (worker.newest() == nullptr || demand.waiting.find(index) != nullptr) continue;
    request.running.push_back(worker.newest()->node());
    request.tags.add(demand.cluster(), request.tag, request.running.back());
  }
  return request;
}

/// Adds a quota for each site whose queue would give fewer than `workers` now. One that has not said gives
/// none if `is_wary`.
void heed_headroom(const Demand& demand, std::int64_t workers, bool is_wary, PlanRequest& request) {
  for (SiteId site = 0; site < std::ssize(demand.sessions); ++site) {
    const Resources* headroom = demand.sessions[site].headroom();
    if (headroom == nullptr ? !is_wary : headroom_slots(demand, site) >= workers) continue;
    const SiteRules& rules = demand.cluster().sites()[site];
    Quota quota{.site = rules.name, .label = rules.default_label};
    for (const auto& [kind, _] : rules.charge_for(request.size))
      quota.limit[kind] = headroom == nullptr ? 0 : amount(*headroom, kind);
    request.quotas.push_back(std::move(quota));
  }
}

/// The request for only the workers that could be granted now. A manager serves asks in any order, so a
/// spread must not count on more than that.
PlanRequest grantable_part(const Demand& demand, PlanRequest request) {
  const auto waiting = std::ssize(demand.waiting.all());
  request.count = static_cast<std::int32_t>(std::ssize(request.running) + waiting);
  // A manager tells the headroom with its first grants, or never.
  heed_headroom(demand, waiting, !demand.group.has_had_containers(), request);
  return request;
}

Formation::Opening opening_of(const Demand& demand, const Arrangement& arrangement,
                              const PlanRequest& request) {
  const Cluster& cluster = demand.cluster();
  Formation::Opening opening{
      arrangement.region.value_or(NodeSet::all(cluster.size())), {}, arrangement.region.has_value()};
  const TagColumn group = request.tags.column_of(request.tag);
  for (const Level& level : arrangement.levels) {
    Cap& cap = opening.caps.emplace_back(level.cap_for(group));
    if (arrangement.levels.size() > 1 && !arrangement.proof.empty()) {
      // Within each level alone, early grants could leave the last workers no place that suits all of them.
      cap = {cap.domains, std::vector<std::int32_t>(cap.room.size())};
      for (const NodeId node : arrangement.proof) ++cap.room[cap.domains->of(node)];
    } else if (level.is_reached) {  // Any that are granted leave it even, whether or not they seem to fit.
      cap.extras = std::max(cap.extras, static_cast<std::int32_t>(demand.waiting.all().size()));
    }
  }
  if (arrangement.constraint == arrangement.stage) return opening;

  // Under `or`, the stage's own evaluator also allows what only the other alternatives do.
  const Evaluator evaluator(arrangement.constraint, cluster, request.tag);
  for (Cap& cap : caps_of(evaluator, request.tags)) opening.caps.push_back(std::move(cap));
  Cap& on_nodes = opening.caps.emplace_back(Cap{std::make_shared<const Domains>(cluster, Scope())});
  for (NodeId node = 0; node < cluster.size(); ++node)
    on_nodes.room.push_back(evaluator.room_on_node(node, request.tags));
  return opening;
}

std::int32_t first_unbroken_stage(const Demand& demand, const PlanRequest& request) {
  const TagColumn group = request.tags.column_of(request.tag);
  const auto is_broken = [&](const Alternative& each) {
    return !nodes_sharing(demand.cluster(), each.same, group);
  };
  std::int32_t stage = 0;
  for (; stage < demand.needs.last_stage(); ++stage) {
    const auto alternatives = alternatives_of(demand.needs.judging().stages[stage].constraint);
    if (alternatives.empty() || !std::ranges::all_of(alternatives, is_broken)) break;
  }
  return stage;
}

/// The first node of the plan that is best for the group's blocks.
NodeId anchor_for_data(const Demand& demand, const Cluster& cluster, PlanRequest request) {
  request.locality = demand.needs.replicas();
  return request.locality == nullptr ? kNoNode : place(cluster, request).node_of.front();
}

/// A node of the value that would hold all the workers now, away from the nodes of their failures, if any
/// would.
std::optional<NodeId> anchor_clear_of_failures(const Demand& demand, const Cluster& cluster,
                                               PlanRequest request) {
  if (demand.suspects.empty()) return std::nullopt;
  request.ruled_out.push_back({demand.suspects, {ReasonKind::kExcluded}});
  for (const auto& each : arrange_stages(cluster, request, request)) {
    if (each && each->region)
      return each->workers < request.count ? std::nullopt : each->region->first_from(0);
  }
  return std::nullopt;
}

/// Follows the choice of a value. The workers that were planned for another start on the ladder again.
void moor(Demand& demand, const Arrangement& chosen, bool has_members) {
  Mooring& mooring = demand.mooring;
  if (!chosen.region) return;
  if (chosen.standing < 0) mooring.passed_over = {};
  if (mooring.anchor == kNoNode || !chosen.region->contains(mooring.anchor)) {
    const bool has_moved = mooring.anchor != kNoNode;
    mooring.anchor = chosen.region->first_from(0).value_or(kNoNode);
    mooring.looks_free_since = kNever;
    for (const auto& [worker, _] : demand.waiting.all()) {
      if (has_moved) demand.waiting.unfile(worker).start_again();
    }
  }
  if (chosen.workers > 0) {
    mooring.looks_free_since = std::min(mooring.looks_free_since, demand.context.now);
  } else if (!has_members) {
    mooring.looks_free_since = kNever;
  }
}

/// Gives up the chosen value if it has had its time.
void pass_over(Demand& demand) {
  Mooring& mooring = demand.mooring;
  if (after(mooring.looks_free_since, kPassOverAfter) > demand.context.now) return;
  // The set may date from when the cluster was smaller.
  mooring.passed_over = NodeSet::where(demand.cluster().size(), [&](NodeId node) {
    return node == mooring.anchor || mooring.passed_over.contains(node);
  });
  mooring.looks_free_since = kNever;
}

/// The containers of a service that must shrink, by their domains in the scopes of its spreads.
class Thinning {
 public:
  Thinning(const Demand& demand, std::span<const WorkerIndex> order) {
    const Cluster& cluster = demand.cluster();
    const PlanRequest request = request_for_members(demand);
    const TagColumn group = request.tags.column_of(request.tag);
    const Constraint& loosest = demand.needs.judging().stages.back().constraint;
    const auto alternatives = alternatives_of(loosest);
    const auto suitable = [&](const NodeSet& usable) {
      return nodes_to_spread_over(cluster, loosest, request.tag, request.tags,
                                  usable & usable_nodes(cluster, request.size, {}));
    };
    NodeSet over = suitable(demand.nodes.usable());
    // With nowhere else to go, the waiting workers will be placed once a silent manager answers again.
    if (over.empty()) over = suitable(demand.nodes.usable_but_for(ReasonKind::kUnreachable));
    if (alternatives.size() == 1)
      over &= nodes_sharing(cluster, alternatives.front().same, group).value_or(over);
    for (const NodeId node : request.running) over.insert(node);

    for (const Scope& scope : demand.needs.spread_scopes()) {
      const auto domains = std::make_shared<const Domains>(cluster, scope);
      const auto counts = group.by_domain(domains);
      const bool is_hard = std::ranges::all_of(
          alternatives, [&](const Alternative& each) { return each.spread.contains(scope); });
      const auto values = std::max<std::int64_t>(1, std::ssize(domains_with(over, *domains)));
      spreads_.push_back({domains,
                          {counts.begin(), counts.end()},
                          is_hard ? demand.group.target() / values : kUnlimited,
                          demand.group.target() % values});
    }
    for (std::size_t position = order.size(); position-- > 0;) {
      const Container* container = demand.worker(order[position]).newest();
      if (container == nullptr) continue;
      std::vector<DomainId> cell;
      cell.reserve(spreads_.size());
      for (const Spread& spread : spreads_) cell.push_back(spread.domains->of(container->node()));
      cells_[cell].push_back(position);
    }
  }

  /// Takes the next container to go, and returns its position. With `only_excess`, only one that has no place
  /// in an even spread of the target.
  std::optional<std::size_t> take(bool only_excess) {
    for (Spread& spread : spreads_) {
      spread.most = 0;
      spread.above_share = 0;
      for (DomainId domain = 0; domain < spread.domains->size(); ++domain) {
        if (!spread.domains->is_value(domain)) continue;
        spread.most = std::max(spread.most, spread.counts[domain]);
        spread.above_share += spread.counts[domain] > spread.share ? 1 : 0;
      }
    }
    const auto best = std::ranges::max_element(
        cells_, {}, [&](const auto& cell) { return claim_of(cell.first, cell.second.back()); });
    if (best == cells_.end() || (only_excess && !std::get<0>(claim_of(best->first, 0)))) return std::nullopt;
    const std::size_t position = best->second.back();
    for (std::size_t at = 0; at < spreads_.size(); ++at) --spreads_[at].counts[best->first[at]];
    best->second.pop_back();
    if (best->second.empty()) cells_.erase(best);
    return position;
  }

 private:
  struct Spread {
    SharedDomains domains;
    std::vector<std::int32_t> counts;
    std::int64_t share;   // Of the target, for each domain,
    std::int64_t extras;  // of which so many have one more.
    std::int32_t most = 0;
    std::int64_t above_share = 0;
  };

  /// The greatest goes first: one in excess, then one whose domains are nearest to the fullest, then by
  /// position.
  [[nodiscard]] std::tuple<bool, std::int64_t, std::int64_t> claim_of(const std::vector<DomainId>& cell,
                                                                      std::size_t position) const {
    bool is_excess = false;
    std::int64_t fullness = 0;
    for (std::size_t at = 0; at < spreads_.size(); ++at) {
      const Spread& spread = spreads_[at];
      const auto count = spread.counts[cell[at]];
      is_excess = is_excess || count > spread.share + (spread.above_share > spread.extras ? 0 : 1);
      fullness += spread.domains->is_value(cell[at]) ? count - spread.most : 1;
    }
    return {is_excess, fullness, -static_cast<std::int64_t>(position)};
  }

  std::vector<Spread> spreads_;
  std::map<std::vector<DomainId>, std::vector<std::size_t>> cells_;  // Positions, falling.
};

}  // namespace

void arrange(Demand& demand, const Reservations& of_others) {
  const Group& group = demand.group;
  Mooring& mooring = demand.mooring;
  if (group.gang() && !group.workers().empty()) {
    if (const auto runs = group.workers().begin()->second.attempts; runs != mooring.gang_runs)
      mooring = {.anchor = mooring.anchor, .gang_runs = runs};
    if (!demand.waiting.empty())
      mooring.gathers_since = std::min(mooring.gathers_since, demand.waiting.since());
  }
  if (!demand.needs.is_arranged()) return;
  demand.formation = demand.unarranged();
  if (!demand.waiting.empty()) {
    PlanRequest request = request_for_members(demand);
    if (request.running.empty() && demand.needs.has_same()) {
      pass_over(demand);
      // One queue limits all values alike, but several do not.
      if (demand.sessions.size() > 1) heed_headroom(demand, request.count, false, request);
    }
    const ReservedCluster cluster(demand.cluster(), of_others);
    request.leaning = leaning_of(demand);
    if (request.running.empty() && mooring.anchor == kNoNode && demand.needs.has_same())
      request.leaning.anchor = anchor_for_data(demand, *cluster, request);
    if (request.running.empty() && group.gang() && demand.needs.has_same()) {
      request.leaning.anchor =
          anchor_clear_of_failures(demand, *cluster, request).value_or(request.leaning.anchor);
    }

    const auto arranged = arrange_stages(*cluster, request, grantable_part(demand, request));
    std::vector<Formation::Opening> openings;
    openings.reserve(arranged.size());
    for (const auto& each : arranged)
      openings.push_back(each ? opening_of(demand, *each, request) : Formation::Opening());
    demand.formation = Formation(std::move(openings));
    const auto narrowest =
        std::ranges::find_if(arranged, [](const auto& each) { return each && each->region; });
    if (narrowest != arranged.end()) moor(demand, narrowest->value(), !request.running.empty());
    mooring.first_stage = demand.needs.has_same() ? first_unbroken_stage(demand, request) : 0;
    demand.arranged_at =
        request.running.empty() ? std::nullopt : std::optional(demand.nodes.usable_version());
  }
  if (!group.gang() && group.placed() > std::ssize(group.succeeded()))
    mooring = {.anchor = mooring.anchor, .first_stage = mooring.first_stage};
}

Leaning leaning_of(const Demand& demand) {
  if (!demand.needs.is_arranged()) return {};
  // A plain job can run in waves, wherever there is room.
  return {.anchor = demand.mooring.anchor,
          .passed_over = demand.mooring.passed_over,
          .waits = !demand.group.is_job() || demand.group.gang().has_value(),
          .tasks_on = demand.needs.tasks_on()};
}

std::vector<RuledOut> closed_by_members(const Demand& demand, std::int32_t stage,
                                        std::vector<std::string>* notes) {
  if (!demand.needs.is_arranged()) return {};
  const PlanRequest request = request_for_members(demand);
  const Cluster& cluster = demand.cluster();
  return closed_by_group(cluster, demand.needs.judging().stages[stage].constraint, request.tag, request.tags,
                         usable_nodes(cluster, request.size, request.ruled_out), notes);
}

std::vector<WorkerIndex> thin_evenly(const Demand& demand, std::span<const WorkerIndex> order,
                                     std::size_t surplus) {
  Thinning thinning(demand, order);
  std::vector<WorkerIndex> leaving;
  const auto take_containers = [&](bool only_excess) {
    while (leaving.size() < surplus) {
      const auto position = thinning.take(only_excess);
      if (!position) return;
      leaving.push_back(order[*position]);
    }
  };
  take_containers(true);
  for (const WorkerIndex index : order) {
    if (leaving.size() < surplus && demand.worker(index).newest() == nullptr) leaving.push_back(index);
  }
  take_containers(false);
  return leaving;
}

}  // namespace raddle::allocation
