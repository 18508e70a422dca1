#include <spdlog/logger.h>

#include <algorithm>
#include <tuple>

#include "raddle/allocator/demand/rules.hpp"
#include "raddle/allocator/step.hpp"

namespace raddle::allocation {
namespace {

/// For a worker whose drain is called off after its replacement has come.
constexpr Duration kSurplusDrainsWithin = std::chrono::minutes(2);

/// Passes on what the container has for its node, its manager and the driver.
void carry_out(State& state, Container& container) {
  const Attempt& attempt = container.attempt();
  Session& session = state.sessions[attempt.site];
  const bool had_started = container.is_reported_as_started();
  container.report(state.context);
  const Container::Orders orders = container.take_orders();
  if (orders.release) session.release(attempt.container);
  if (orders.signal) state.actions.push_back({Action::Kind::kSignal, attempt});
  if (orders.action) state.actions.push_back({*orders.action, attempt});
  if (orders.action == Action::Kind::kLaunch && state.groups.at(attempt.group).is_job()) {
    Demand& demand = state.demands[attempt.group];
    const auto blocks = demand.shares.of(attempt.index);
    state.actions.back().blocks.assign(blocks.begin(), blocks.end());
    std::ranges::sort(state.actions.back().blocks);
    if (const auto& gang = demand.group.gang())
      state.actions.back().rendezvous = gang->rendezvous(attempt.rank.value());
    if (!blocks.empty()) demand.reached[attempt.index] = demand.needs.locality_at(container.node(), blocks);
  } else if (orders.action != Action::Kind::kLaunch &&
             (orders.action || had_started != container.has_started())) {
    session.expect_news();  // An exit may follow.
  }
}

/// Forgets the container if it has ended.
void clear_away(State& state, Container* container) {
  if (container == nullptr || !container->has_ended()) return;
  carry_out(state, *container);
  state.sessions[container->attempt().site].forget(container->attempt().container);
  state.nodes.occupy(container->node(), state.groups.at(container->attempt().group).spec(), -1);
  state.groups.drop(*container);
}

/// A service's worker is replaced as soon as it is known to be leaving, and taken back if it stays after all.
void follow_container(State& state, Group& group, WorkerIndex index, Container& container) {
  if (container.is_leaving()) return group.retire(index);
  if (group.is_member(index)) return;
  Demand& demand = state.demands[group.id()];
  if (group.placed() < group.target() && may_stay(demand, container)) {
    group.reinstate(index);
    demand.formation = demand.unarranged();  // The grants in hand were asked for without this member.
  } else {
    container.drain(after(state.context.now, kSurplusDrainsWithin));
  }
}

/// Launches the worker's held container, unless it must wait for its last attempt or for the rest of its
/// gang.
void launch_if_due(State& state, Group& group, WorkerIndex index) {
  const Worker& worker = *group.find(index);
  if (!worker.held || worker.container || group.gang()) return;
  group.launch(index,
               group.spec().port ? std::optional(state.groups.pick_port(worker.held->node())) : std::nullopt);
}

/// Stops all of a gang once one worker is lost to it. Until then, a drain of one warns them all.
void keep_together(State& state, Group& group) {
  Gang& gang = group.change_gang();
  // Each worker's news comes in a step of its own, so most steps must not look at them all.
  const auto bears_on_peers = [&](WorkerIndex index) {
    const auto& container = group.find(index)->container;
    return container && gang.bears_on_peers(*container);
  };
  const bool lacks_one = gang.is_under_way() && !gang.is_stopping() && group.placed() < group.target();
  if (!lacks_one && std::ranges::none_of(group.touched(), bears_on_peers)) return;

  bool is_broken = lacks_one;
  const Container* soonest = nullptr;
  std::optional<Container::Warning> shared;
  for (const auto& [_, worker] : group.workers()) {
    if (!worker.container) continue;
    is_broken |= worker.container->is_ending() && !worker.container->has_succeeded();
    const auto warning = worker.container->is_ending() ? std::nullopt : worker.container->warning();
    if (!warning || (shared && shared->deadline <= warning->deadline)) continue;
    shared = warning;
    soonest = worker.container.get();
  }
  gang.note_warning(soonest);
  if (is_broken) gang.note_stop();
  for (const auto& [index, worker] : group.workers()) {
    if (!worker.container || worker.container->is_ending()) continue;
    if (is_broken) {
      state.groups.change_present(group.id(), index)->stop_for_peer();
    } else if (shared || worker.container->is_troubled()) {
      state.groups.change_present(group.id(), index)->share(shared);
    }
  }
}

/// Launches a gang that is whole. One that has not become so in time gives back what it holds, since a rival
/// may be waiting for just that.
void gather(State& state, Group& group) {
  if (!group.is_whole()) {
    if (group.gang().value().gathers_until() <= state.context.now) group.disperse();
    return;
  }
  const auto node_of = [&](WorkerIndex index) { return group.find(index)->held->node(); };
  std::vector<WorkerIndex> ranked;
  for (const auto& [index, worker] : group.workers()) {
    if (worker.held->has_ended() || !state.nodes.may_use(node_of(index))) {
      group.touch(index);
    } else {
      ranked.push_back(index);
    }
  }
  if (std::ssize(ranked) < group.target()) return;
  std::ranges::stable_sort(ranked, {}, [&](WorkerIndex index) {
    const Node& node = state.nodes.cluster().node(node_of(index));
    return std::tie(node.site, node.rack, node.host);
  });
  group.launch_together(ranked, state.groups.pick_port(node_of(ranked.front())));
}

/// Ends what should end, and launches a held container once the last attempt is over.
void review(State& state, Group& group, WorkerIndex index) {
  const Worker& worker = *group.find(index);
  if (group.is_over()) group.dismiss(index);
  if (worker.container && !group.is_job()) follow_container(state, group, index, *worker.container);
  clear_away(state, worker.container.get());
  if (!worker.held) return;
  const bool is_needed = worker.container
                             ? worker.container->is_leaving()
                             : !group.succeeded().contains(index) && state.nodes.may_use(worker.held->node());
  if (!is_needed || group.is_over() || group.failures().is_given_up(worker.record)) worker.held->give_back();
  clear_away(state, worker.held.get());
  launch_if_due(state, group, index);
}

void meet_target(State& state, Group& group) {
  Demand& demand = state.demands[group.id()];
  group.keep_surplus(demand.cannot_thin_yet());  // The last worker on an unlisted node may just have ended.
  if (group.shortfall() < 0) {
    for (const WorkerIndex index : least_needed(demand)) group.dismiss(index);
  }
  for (const auto& [from, to] : group.fill_vacancies()) demand.shares.pass_on(from, to);
  while (group.shortfall() > 0) demand.waiting.add(group.add_worker(), state.context.now, false);
  for (const WorkerIndex index : group.touched()) {
    const Worker& worker = *group.find(index);
    if (group.wants_container(worker)) {
      demand.waiting.add(index, state.context.now, !worker.record.failed_on.empty(),
                         group.gang() ? group.gang()->home_of(index) : kNoNode);
    } else {
      demand.waiting.remove(index);
    }
  }
}

void take_offer(State& state, Session& session, const Offer& offer) {
  const GroupId id = group_of(offer.grant.ask);
  const bool is_ours = offer.grant.ask > 0 && id < state.groups.size();
  const auto index = is_ours ? match(state.demands[id], offer) : std::nullopt;
  if (!index) {
    state.context.logger->debug("releasing {} on {}: no waiting worker may go there", offer.grant.container,
                                offer.grant.host);
    session.release(offer.grant.container);
    session.forget(offer.grant.container);
    return;
  }
  Container& container = hold(state, id, *index, offer.node, offer.grant);
  state.demands[id].waiting.remove(*index);
  launch_if_due(state, state.groups.change(id), *index);
  carry_out(state, container);
}

}  // namespace

Container& hold(State& state, GroupId id, WorkerIndex worker, NodeId node, const Grant& grant) {
  const Group& group = state.groups.at(id);
  state.nodes.occupy(node, group.spec(), 1);
  return state.groups.hold({.group = id,
                            .worker = group.worker_name(worker),
                            .index = worker,
                            .site = state.nodes.cluster().site_of(node),
                            .container = grant.container,
                            .host = state.nodes.cluster().node(node).host,
                            .granted = grant.size},
                           node);
}

void reconcile(State& state) {
  for (const GroupId id : state.groups.active()) {
    if (!state.groups.at(id).is_touched()) continue;
    Group& group = state.groups.change(id);
    if (group.gang() && !group.is_over()) {
      keep_together(state, group);
      gather(state, group);
    }
    for (const WorkerIndex index : group.touched()) review(state, group, index);
    meet_target(state, group);
  }
  for (Session& session : state.sessions) {
    for (const Offer& offer : session.take_offers()) take_offer(state, session, offer);
  }
  for (const GroupId id : state.groups.active()) {
    Group& group = state.groups.change(id);
    for (const WorkerIndex index : group.touched()) {
      if (const auto& container = group.find(index)->container) carry_out(state, *container);
      group.settle(index);
    }
    group.clear_touched();
    group.report(state.context);
  }
}

}  // namespace raddle::allocation
