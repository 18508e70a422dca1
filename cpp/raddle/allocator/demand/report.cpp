#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <numeric>

#include "raddle/allocator/demand/rules.hpp"
#include "raddle/constraint/group_terms.hpp"
#include "raddle/constraint/printer.hpp"
#include "raddle/constraint/simplify.hpp"
#include "raddle/constraint/unmet.hpp"

namespace raddle::allocation {
namespace {

void note_site(const Demand& demand, SiteId site, Time now, std::vector<std::string>& notes) {
  const Session& session = demand.sessions[site];
  const std::string& name = session.spec().name;
  const std::string where = name.empty() ? "" : " in " + name;
  const std::string manager = name.empty() ? "the resource manager" : "the resource manager of " + name;
  if (session.status() == Session::Status::kNew) {
    notes.push_back(fmt::format("The application has not registered with {} yet.", manager));
  } else if (session.status() == Session::Status::kUnreachable) {
    notes.push_back(fmt::format("There has been no answer from {} for {}.", manager,
                                describe(now - session.unreachable_since())));
  } else if (session.has_ended()) {
    notes.push_back(fmt::format("The application has ended{}.", where));
  } else if (!session.held_back().empty()) {
    notes.push_back(name.empty() ? session.held_back() : fmt::format("{}: {}", name, session.held_back()));
  } else if (session.headroom() != nullptr && !demand.waiting.empty()) {
    for (const auto& [kind, needed] : demand.cluster().sites()[site].charge_for(demand.group.spec().size)) {
      const auto left = std::max<std::int64_t>(0, amount(*session.headroom(), kind));
      if (left >= needed) continue;
      notes.push_back(fmt::format("A worker needs {}, but the queue{} has {} of headroom.",
                                  describe(kind, needed), where, describe(kind, left)));
    }
  }
}

void note_workers(const Demand& demand, Time now, std::vector<std::string>& notes) {
  const GroupStatus status = status_of(demand);
  const auto note = [&](std::int64_t count, std::string_view what) {
    if (count > 0)
      notes.push_back(fmt::format("{} {} {}.", count, count == 1 ? "worker is" : "workers are", what));
  };
  std::int64_t near_data = 0;
  std::int64_t avoiding = 0;
  for (const auto& [node, workers] : demand.waiting.planned())
    near_data += demand.needs.tasks_on()[node] > 0 ? std::ssize(workers) : 0;
  for (const auto& [cohort, workers] : demand.waiting.cohorts()) {
    if (cohort.rung == Rung::kNearby) near_data += std::ssize(workers);
    if (cohort.avoids_suspects || !cohort.avoided.empty()) avoiding += std::ssize(workers);
  }
  if (status.asked > 0) {
    notes.push_back(fmt::format("The resource manager has yet to grant {} requested container{}.",
                                status.asked, status.asked == 1 ? "" : "s"));
  }
  note(near_data, "waiting for a node near the data");
  note(avoiding, "avoiding nodes with recent failures");
  const auto& gang = demand.group.gang();
  if (gang && now < gang->pauses_until()) {
    notes.push_back(
        fmt::format("The gang was not whole within {}, so it gave back its containers. It asks again in {}.",
                    describe(demand.policy().gather_for), describe(gang->pauses_until() - now)));
  } else {
    note(status.backing_off, "waiting to retry after a failure");
  }
  if (gang && gang->held() > 0) {
    note(gang->held(), fmt::format("holding a container for up to {} more, until the whole gang can start",
                                   describe(gang->gathers_until() - now)));
  }
  note(status.given_up, "out of attempts");
  note(status.starting, demand.group.spec().checks_in ? "starting, and yet to check in" : "starting");
  if (demand.group.is_job()) note(status.stopping, "waiting for the last attempt to end");
  if (status.failures > 0) {
    notes.push_back(fmt::format("The group has had {} recent failure{}, and gives up at {}. The last: {}.",
                                status.failures, status.failures == 1 ? "" : "s", status.failure_limit,
                                demand.group.failures().counted().rbegin()->second.text()));
  }
  if (demand.is_server_side() && status.asked > 0)
    notes.emplace_back("The resource manager also tests the constraint, against tags that only it can see.");
}

/// Says when the next waiting worker reaches a further stage.
void note_fallback(const Demand& demand, Time now, std::vector<std::string>& notes) {
  const auto& stages = demand.needs.judging().stages;
  Time due = kNever;
  const Stage* next = nullptr;
  for (const auto& [_, wait] : demand.waiting.all()) {
    const std::size_t reached = wait.cohort ? wait.cohort->stage : 0;
    if (reached + 1 >= stages.size()) continue;
    const Time opens = after(waits_since(demand, wait), stages[reached + 1].after);
    if (opens <= now || opens >= due) continue;
    due = opens;
    next = &stages[reached + 1];
  }
  if (next == nullptr) return;
  notes.push_back(fmt::format("The fallback after {} is due in {}. It allows {}.", describe(next->after),
                              describe(due - now), excerpt(simplify(next->constraint))));
}

/// Says which value a group with `same` asks in, until it has a container to show it.
void note_mooring(const Demand& demand, std::vector<std::string>& notes) {
  const NodeId anchor = demand.mooring.anchor;
  if (anchor == kNoNode || demand.arranged_at || demand.waiting.empty()) return;
  for (const Constraint& test :
       terms_in(demand.needs.judging().stages.front().constraint, ConstraintKind::kSame)) {
    if (const std::string* value = value_in(test->scope, demand.cluster().node(anchor)))
      notes.push_back(fmt::format("For {}, the group asks for nodes in {}.", excerpt(test), *value));
  }
}

/// The loosest stage of the constraint that a waiting worker has reached.
std::int32_t stage_reached(const Demand& demand) {
  std::int32_t stage = demand.obstacle == Obstacle::kNone ? 0 : demand.needs.last_stage();
  for (const auto& [cohort, _] : demand.waiting.cohorts()) stage = std::max(stage, cohort.stage);
  return stage;
}

}  // namespace

WorkerStatus status_of(const Group& group, const Worker& worker) {
  if (worker.container) return {worker.state, worker.container->attempt(), !group.is_member(worker.index)};
  return {worker.state, {group.id(), group.worker_name(worker.index), worker.index, worker.attempts}};
}

GroupStatus status_of(const Demand& demand) {
  using enum WorkerState;
  const Group& group = demand.group;
  return {.target = group.target(),
          .pending = group.count(kPending),
          .backing_off = group.count(kBackingOff),
          .starting = group.count(kStarting),
          .ready = group.count(kReady),
          .draining = group.count(kDraining),
          .disconnected = group.count(kDisconnected),
          .stopping = group.count(kStopping),
          .succeeded = static_cast<std::int32_t>(group.succeeded().size()),
          .given_up = group.count(kFailed),
          .asked = demand.owed(),
          .failures = static_cast<std::int32_t>(group.failures().counted().size()),
          .failure_limit = group.failures().limit(),
          .obstacle = demand.obstacle,
          .failed = group.failure() && !group.is_cancelled(),
          .cancelled = group.is_cancelled()};
}

Locality locality_reached(const Demand& demand) {
  const Group& group = demand.group;
  const ReplicaIndex* replicas = demand.needs.replicas();
  if (replicas == nullptr) return {};
  Locality reached{.blocks = replicas->block_count(),
                   .unmatched = replicas->unmatched_blocks(),
                   .bytes = replicas->blocks().total_bytes()};
  std::vector<const Container*> placed;
  for (const auto& [index, worker] : group.workers()) {
    if (worker.container && group.is_member(index)) placed.push_back(worker.container.get());
  }
  if (!group.is_job()) {  // A service's blocks are a hint, so they go to whichever workers suit them.
    if (placed.empty()) return reached;
    PlanRequest request{.count = static_cast<std::int32_t>(placed.size()),
                        .size = group.spec().size,
                        .tag = group.spec().name,
                        .locality = replicas,
                        .tags = demand.needs.overlay()};
    for (const Container* container : placed) request.running.push_back(container->node());
    reached.reach = place(demand.cluster(), request).reach;
    return reached;
  }
  const auto count = [&](const Attempt& attempt) {
    if (const auto known = demand.reached.find(attempt.index); known != demand.reached.end()) {
      reached.reach += known->second;
    } else if (const auto node = demand.cluster().find(attempt.site, attempt.host)) {  // An earlier driver's.
      reached.reach += demand.needs.locality_at(*node, demand.shares.of(attempt.index));
    }
  };
  for (const auto& [_, attempt] : group.succeeded()) count(attempt);
  for (const Container* container : placed) count(container->attempt());
  reached.unmatched = std::min(reached.unmatched, reached.blocks - reached.reach.node_local);
  return reached;
}

Explanation explain(const Demand& demand, Time now) {
  const Group& group = demand.group;
  const Cluster& cluster = demand.cluster();
  Explanation explanation{.wanted = group.target(),
                          .placed = group.placed() + group.count(WorkerState::kFailed) +
                                    (group.gang() ? group.gang()->held() : 0),
                          .nodes = cluster.size()};
  auto& notes = explanation.notes;
  if (group.failure()) {
    notes.push_back(*group.failure());
    return explanation;
  }
  if (explanation.placed < explanation.wanted) {
    const auto stage = stage_reached(demand);
    auto ruled_out = demand.nodes.ruled_out();
    std::ranges::move(closed_by_members(demand, stage, &notes), std::back_inserter(ruled_out));
    const Room room = room_for(cluster, group.spec().size, demand.needs.evaluator(stage),
                               tags_without(demand, leavers_of(demand)), ruled_out, &explanation.reasons);
    explanation.awaits_grants = std::accumulate(room.free.begin(), room.free.end(), std::int64_t{0}) >=
                                explanation.wanted - explanation.placed;
    note_mooring(demand, notes);
    note_fallback(demand, now, notes);
    if (awaits_unseen_nodes(demand)) {
      notes.emplace_back("The resource manager has yet to say what some of the nodes offer.");
    } else {
      auto never = never_fits(cluster, group.spec().size);
      if (!never && demand.obstacle == Obstacle::kNeverFits) never = why_gang_never_fits(demand);
      if (never) notes.push_back(std::move(*never));
      for (auto& unmet : unmet_tests(cluster, group.spec().constraint)) notes.push_back(std::move(unmet));
    }
    for (SiteId site = 0; site < std::ssize(demand.sessions); ++site) note_site(demand, site, now, notes);
  }
  if (demand.obstacle == Obstacle::kAllExcluded) notes.emplace_back("Every eligible node is excluded.");
  if (demand.obstacle == Obstacle::kNoNodeQualifies)
    notes.emplace_back("No node of the cluster is eligible.");
  note_workers(demand, now, notes);
  return explanation;
}

}  // namespace raddle::allocation
