#include <spdlog/logger.h>

#include <algorithm>
#include <queue>
#include <ranges>
#include <tuple>

#include "raddle/allocator/demand/rules.hpp"
#include "raddle/constraint/group_terms.hpp"
#include "raddle/constraint/unmet.hpp"
#include "raddle/placement/dealing.hpp"

namespace raddle::allocation {
namespace {

void replan(Demand& demand, WorkerIndex worker, NodeId host) {
  Wait& wait = demand.waiting.unfile(worker);
  wait.host = host;
  wait.nearby.reset();
}

/// The workers that count toward the target: first those with a container, then those that may be planned.
std::vector<const Worker*> members_in_plan_order(const Demand& demand) {
  std::array<std::vector<const Worker*>, 4> ranks;
  for (const auto& [index, worker] : demand.group.workers()) {
    const Wait* wait = demand.waiting.find(index);
    if (demand.group.is_member(index))
      ranks.at((worker.container ? 0 : 2) + (wait != nullptr && wait->may_be_planned() ? 0 : 1))
          .push_back(&worker);
  }
  const auto members = std::views::join(ranks);
  return {members.begin(), members.end()};
}

void plan_blocks(Demand& demand, const ReplicaIndex& replicas, const Openings& openings) {
  const auto members = members_in_plan_order(demand);
  PlanRequest request = openings.request();
  request.count = static_cast<std::int32_t>(members.size());
  request.locality = &replicas;
  for (const Worker* worker : members) {
    if (worker->container) request.running.push_back(worker->container->node());
  }
  Plan planned = openings.place(request);
  const std::string& name = demand.group.spec().name;
  const bool has_hosts = !replicas.blocks().locations().empty();  // A driver's own files have none.
  if (const auto unmatched = replicas.unmatched_blocks();
      has_hosts && unmatched > 0 && !std::exchange(demand.has_warned_of_locality, true)) {
    demand.context.logger->warn(
        "{} of {}'s {} blocks have no replica on any node of the cluster, so they cannot be node-local",
        unmatched, name, replicas.block_count());
  }
  demand.context.logger->debug("planned {}: {} of {} blocks node-local", name, planned.reach.node_local,
                               replicas.block_count());

  for (WorkerIndex& worker : planned.worker_of) worker = members[worker]->index;
  demand.shares.assign(std::move(planned.worker_of));
  for (std::size_t position = request.running.size(); position < members.size(); ++position) {
    const WorkerIndex worker = members[position]->index;
    const NodeId host = planned.node_of[position];
    // Only the manager knows which hosts such a group may use, so one is named only for its data.
    const bool is_named = !demand.is_server_side() || demand.has_data_on(host, worker);
    if (demand.waiting.find(worker) != nullptr) replan(demand, worker, is_named ? host : kNoNode);
  }
}

/// Spark plans nothing: its tasks find their executors later, as blocks here do when a grant comes.
void deal_blocks(Demand& demand, const Blocks& blocks) {
  const auto members = members_in_plan_order(demand);
  auto worker_of = deal_evenly(blocks, static_cast<std::int32_t>(members.size()));
  for (WorkerIndex& worker : worker_of) worker = members[worker]->index;
  demand.shares.assign(std::move(worker_of));
}

/// A request to place nothing, beside the group's containers and the hosts that its workers are planned for.
PlanRequest beside_the_rest(const Demand& demand, const Openings& openings) {
  PlanRequest request = openings.request();
  for (const auto& [index, worker] : demand.group.workers()) {
    const Wait* wait = demand.waiting.find(index);
    if (wait != nullptr && wait->host != kNoNode && wait->may_be_planned()) {
      request.running.push_back(wait->host);
      request.tags.add(demand.cluster(), request.tag, wait->host);
    } else if (wait == nullptr && worker.newest() != nullptr && demand.group.is_member(index)) {
      request.running.push_back(worker.newest()->node());
    }
  }
  request.count = static_cast<std::int32_t>(request.running.size());
  return request;
}

/// How many of `count` more workers the group's preferences would send to each kind of node.
std::map<Needs::Liking, std::int32_t> likings_of_plan(const Demand& demand, const Openings& openings,
                                                      std::int32_t count) {
  std::map<Needs::Liking, std::int32_t> likings;
  if (!demand.needs.has_preferences()) return likings;
  PlanRequest request = beside_the_rest(demand, openings);
  request.count += count;
  const Plan planned = openings.place(request);
  for (const NodeId host : std::span(planned.node_of).subspan(request.running.size())) {
    if (host != kNoNode) ++likings[demand.needs.liking_of(host, openings.tags())];
  }
  return likings;
}

/// Leaves a worker on a host that still has tasks. The others get the hosts that Spark's ratio lacks most.
void plan_counts(Demand& demand, const Openings& openings, bool afresh) {
  const auto& tasks = demand.needs.tasks_on();
  std::vector<WorkerIndex> unplanned;
  for (const auto& [worker, wait] : demand.waiting.all()) {
    if (afresh && wait.host != kNoNode && tasks[wait.host] == 0) replan(demand, worker, kNoNode);
    if (wait.host == kNoNode && wait.may_be_planned()) unplanned.push_back(worker);
  }
  if (unplanned.empty() || !std::holds_alternative<HostCounts>(demand.needs.near())) return;

  const RatioRequests requests = spark_requests(demand, static_cast<std::int32_t>(unplanned.size()));
  // Hosts with free space first, then by need, then in order. The last field counts down the free space.
  std::priority_queue<std::tuple<bool, std::int32_t, NodeId, std::int32_t>> hosts;
  for (NodeId node = 0; node < demand.cluster().size(); ++node) {
    if (requests.need[node] > 0 && openings.is_eligible(node, 0))
      hosts.emplace(openings.free(node) > 0, requests.need[node], -node, openings.free(node));
  }
  // Those that have no ask yet come first, so that fewer asks are cancelled.
  std::ranges::stable_partition(unplanned,
                                [&](WorkerIndex worker) { return !demand.waiting.at(worker).cohort; });
  auto likings = likings_of_plan(demand, openings, static_cast<std::int32_t>(unplanned.size()));
  for (std::int32_t request = 0; request < requests.local && !hosts.empty();) {
    const auto [_, need, negated_node, free] = hosts.top();
    hosts.pop();
    if (!likings.empty() &&
        (free <= 0 || likings[demand.needs.liking_of(-negated_node, openings.tags())]-- <= 0))
      continue;
    replan(demand, unplanned[request++], -negated_node);
    if (need > 1) hosts.emplace(free > 1, need - 1, negated_node, free - 1);
  }
}

/// How many of `count` workers each site has free space for, in proportion to that space and its weight.
std::vector<std::int32_t> shares_of_sites(const Demand& demand, const Openings& openings,
                                          std::int32_t count) {
  if (demand.sessions.size() == 1) return {count};
  std::vector<Outlet> outlets(demand.sessions.size());
  for (NodeId node = 0; node < demand.cluster().size(); ++node) {
    if (openings.is_eligible(node, demand.needs.last_stage()))
      outlets[demand.cluster().site_of(node)].free += openings.free(node);
  }
  for (SiteId site = 0; site < std::ssize(outlets); ++site) {
    Outlet& outlet = outlets[site];
    outlet.free = std::min(outlet.free, headroom_slots(demand, site));
    outlet.room = demand.sessions[site].is_stalled() ? 0 : outlet.free;
    outlet.weight = demand.sessions[site].spec().weight;
  }
  return share_out(count, outlets);
}

/// Gives hosts to the workers that have no data to be near, or a preference to put before it. Left to itself,
/// a manager fills the first node that calls in. Unless `afresh`, the workers that have an ask keep it.
void plan_spread(Demand& demand, const Openings& openings, bool afresh) {
  std::vector<WorkerIndex> workers;
  const auto consider = [&](WorkerIndex worker, const Wait& wait) {
    if (wait.may_be_planned() && wait.host == kNoNode &&
        (demand.shares.of(worker).empty() || demand.needs.has_preferences()))
      workers.push_back(worker);
  };
  if (afresh) {
    for (const auto& [worker, wait] : demand.waiting.all()) consider(worker, wait);
  } else {
    for (const WorkerIndex worker : demand.waiting.unfiled()) consider(worker, demand.waiting.at(worker));
  }
  if (workers.empty() || !openings.has_free(demand.needs.last_stage())) return;

  PlanRequest request = beside_the_rest(demand, openings);
  const auto has_failed = [&](WorkerIndex worker) { return !demand.worker(worker).record.failed_on.empty(); };
  if (demand.policy().health.exclude_on_failure && std::ranges::any_of(workers, has_failed))
    request.ruled_out.push_back({demand.suspects, {ReasonKind::kExcluded}});
  auto next = workers.begin();
  const auto plan_more = [&](std::int32_t count, const NodeSet& elsewhere) {
    PlanRequest there = request;
    there.count += count;
    there.ruled_out.push_back({elsewhere, {ReasonKind::kUnreachable}});
    const Plan planned = openings.place(there);
    for (const NodeId host : std::span(planned.node_of).subspan(there.running.size())) {
      if (host == kNoNode) continue;
      replan(demand, *next++, host);
      request.tags.add(demand.cluster(), request.tag, host);  // A cap on an attribute spans the sites.
    }
  };
  const auto count = static_cast<std::int32_t>(workers.size());
  if (request.constraint.has_group_terms()) return plan_more(count, {});
  const auto shares = shares_of_sites(demand, openings, count);
  for (SiteId site = 0; site < std::ssize(shares); ++site) {
    const auto is_elsewhere = [&](NodeId node) { return demand.cluster().site_of(node) != site; };
    if (shares[site] > 0) plan_more(shares[site], NodeSet::where(demand.cluster().size(), is_elsewhere));
  }
}

/// A preference that is misspelt keeps no worker waiting, so nothing else would show it.
void warn_of_preferences(Demand& demand) {
  const GroupSpec& spec = demand.group.spec();
  for (const Constraint& preference : terms_in(spec.constraint, ConstraintKind::kPrefer)) {
    for (const std::string& unmet : unmet_tests(demand.cluster(), preference)) {
      demand.context.logger->warn("{} has a preference, but {}", spec.name, unmet);
      demand.has_warned_of_preferences = true;
    }
  }
}

/// In the order in which a lower target gives workers up.
enum class Headway : std::uint8_t {
  kUnasked,
  kStaleAsk,
  kAskAnywhere,
  kLocalAsk,
  kTroubled,
  kStarting,
  kReady
};

Headway headway_of(const Demand& demand, const Worker& worker) {
  if (const auto& container = worker.container) {
    if (container->is_troubled()) return Headway::kTroubled;
    return container->has_checked_in() ? Headway::kReady : Headway::kStarting;
  }
  const Wait* wait = demand.waiting.find(worker.index);
  if (wait == nullptr || !wait->cohort) return Headway::kUnasked;
  if (wait->cohort->rung == Rung::kAnywhere) return Headway::kAskAnywhere;
  return wait->host != kNoNode && demand.needs.tasks_on()[wait->host] == 0 ? Headway::kStaleAsk
                                                                           : Headway::kLocalAsk;
}

/// A worker's headway, and its index negated, so that the newest of a rank sorts first.
using Ranked = std::pair<Headway, WorkerIndex>;

/// By node, how many of the containers of `equals` a plan would keep, if it had only their places to choose
/// from. Those of `staying` stay in any case.
std::map<NodeId, std::int32_t> worth_keeping(const Demand& demand, std::span<const Ranked> equals,
                                             std::span<const Ranked> staying) {
  const auto node_of = [&](const Ranked& ranked) { return demand.worker(-ranked.second).container->node(); };
  const GroupSpec& spec = demand.group.spec();
  Cluster cluster = demand.cluster();
  PlanRequest request{.count = demand.group.target(),
                      .size = spec.size,
                      .constraint = spec.constraint,
                      .tag = spec.name,
                      .locality = demand.needs.replicas(),
                      .tags = demand.needs.overlay()};
  request.tags.own.columns.erase(request.tag);
  for (const Ranked& ranked : staying) {
    request.running.push_back(node_of(ranked));
    request.tags.add(cluster, request.tag, node_of(ranked));
  }
  std::map<NodeId, std::int32_t> places;
  for (const Ranked& ranked : equals) ++places[node_of(ranked)];
  NodeSet others = NodeSet::all(cluster.size());
  for (const auto& [node, count] : places) {
    others.erase(node);
    cluster.add_used(node, demand.cluster().node(node).used, -1);
    cluster.add_used(node, demand.cluster().node(node).capacity, 1);
    cluster.add_used(node, cluster.sites()[cluster.site_of(node)].charge_for(request.size), -count);
  }
  request.ruled_out.push_back({std::move(others), {ReasonKind::kFull}});

  std::map<NodeId, std::int32_t> kept;
  const Plan planned = place(cluster, request);
  for (const NodeId node : std::span(planned.node_of).subspan(staying.size())) ++kept[node];
  return kept;
}

}  // namespace

void plan(Demand& demand, const Openings& openings) {
  if (demand.needs_plan() && !demand.has_warned_of_preferences) warn_of_preferences(demand);
  const Needs& needs = demand.needs;
  const bool afresh = demand.needs_plan();
  demand.planned_members = demand.group.members_version();
  if (afresh) demand.planned_at = demand.context.now;
  if (afresh && !std::holds_alternative<std::monostate>(needs.near()) && !needs.can_name("host") &&
      !std::exchange(demand.has_warned_of_locality, true)) {
    demand.context.logger->warn(
        "{} is placed by the resource manager, which can bring workers to their data only where nodes have a "
        "`host` attribute",
        demand.group.spec().name);
  }
  const ReplicaIndex* replicas = afresh ? needs.replicas() : nullptr;
  if (replicas != nullptr && demand.group.is_job() && demand.shares.worker_of().empty()) {
    if (const auto idle = idle_workers_note(replicas->blocks(), demand.group.target()))
      demand.context.logger->warn("in {}, {}", demand.group.spec().name, *idle);
  }
  if (demand.policy().strategy == Strategy::kSpark) {
    if (replicas != nullptr) deal_blocks(demand, replicas->blocks());
    return;
  }
  if (replicas != nullptr) {
    plan_blocks(demand, *replicas, openings);
  } else if (afresh ||
             (std::holds_alternative<HostCounts>(needs.near()) && !demand.waiting.unfiled().empty())) {
    plan_counts(demand, openings, afresh);
  }
  if (!demand.is_server_side()) plan_spread(demand, openings, afresh);
}

RatioRequests spark_requests(const Demand& demand, std::int32_t containers) {
  RatioInput input{.containers = containers, .host_tasks = demand.needs.tasks_on()};
  if (const auto* counts = std::get_if<HostCounts>(&demand.needs.near())) {
    input.locality_tasks = counts->tasks;
    input.tasks_per_container = counts->tasks_per_worker;
  } else {
    input.locality_tasks = demand.needs.blocks() == nullptr ? 0 : demand.needs.blocks()->size();
    input.tasks_per_container = static_cast<std::int32_t>(
        std::clamp<std::int64_t>(amount(demand.group.spec().size, kCores), 1, kUnlimited));
  }
  input.held.resize(demand.cluster().size());
  for (const auto& [index, worker] : demand.group.workers()) {
    if (worker.container && demand.group.is_member(index)) ++input.held[worker.container->node()];
  }
  for (const auto& [_, wait] : demand.waiting.all()) {
    if (wait.host != kNoNode) ++input.held[wait.host];
  }
  return spark_ratio(input);
}

std::vector<WorkerIndex> least_needed(const Demand& demand) {
  const Group& group = demand.group;
  std::vector<Ranked> order;
  for (const auto& [index, worker] : group.workers()) {
    if (group.is_member(index)) order.emplace_back(headway_of(demand, worker), -index);
  }
  std::ranges::sort(order);

  // Where only some containers of a rank go, those that stay are as near their data and as spread as can be.
  const auto surplus = -group.shortfall();
  const Headway rank = order[surplus - 1].first;
  if (rank >= Headway::kTroubled && group.target() > 0 && order[surplus].first == rank &&
      demand.policy().strategy == Strategy::kPlan) {
    const auto equals = std::ranges::equal_range(order, rank, {}, &Ranked::first);
    auto kept = worth_keeping(demand, equals, {equals.end(), order.end()});
    std::set<WorkerIndex> keepers;
    for (const auto& [_, negated_index] : std::views::reverse(equals)) {
      if (kept[demand.worker(-negated_index).container->node()]-- > 0) keepers.insert(negated_index);
    }
    std::ranges::stable_partition(equals, [&](const Ranked& each) { return !keepers.contains(each.second); });
  }
  std::vector<WorkerIndex> workers;
  workers.reserve(order.size());
  for (const auto& [_, negated_index] : order) workers.push_back(-negated_index);
  if (!demand.needs.spread_scopes().empty()) return thin_evenly(demand, workers, surplus);
  workers.resize(surplus);
  return workers;
}

}  // namespace raddle::allocation
