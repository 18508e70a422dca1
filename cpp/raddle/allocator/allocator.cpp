#include "raddle/allocator/allocator.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "raddle/allocator/demand/rules.hpp"
#include "raddle/allocator/step.hpp"
#include "raddle/base/error.hpp"
#include "raddle/constraint/group_terms.hpp"
#include "raddle/constraint/printer.hpp"

namespace raddle {
namespace {

using namespace allocation;  // NOLINT(google-build-using-namespace): this file is that namespace's front.

void check_near(const Near& near) {
  const auto* counts = std::get_if<HostCounts>(&near);
  if (counts == nullptr) return;
  if (counts->tasks < 0 || counts->tasks_per_worker < 1)
    throw InputError("tasks must be at least 0, and tasks_per_worker at least 1");
  for (const auto& [host, tasks] : counts->tasks_on) {
    if (tasks < 0 || tasks > kUnlimited)
      throw InputError(host + " has an impossible number of tasks: " + std::to_string(tasks));
  }
}

/// Throws InputError for a group that was never added.
const Demand& demand_of(const State& state, GroupId group) {
  return state.demands[state.groups.at(group).id()];
}

/// Drains the named workers `within` that time, or else stops them. Without `replace`, the target falls too.
void end_workers(State& state, Time now, GroupId id, const std::vector<std::int32_t>& indexes, bool replace,
                 std::optional<Duration> within) {
  Group& group = state.groups.change(id);
  if (group.is_job() && !replace) {
    throw InputError(
        group.spec().name +
        " is a job: each of its workers must run until it succeeds, so a stopped one is always replaced");
  }
  for (const auto index : indexes) {
    if (!group.has_had(index))
      throw InputError(group.spec().name + " has never had a worker " + group.worker_name(index));
  }
  step(state, now, [&] {
    for (const auto index : indexes) {
      if (group.find(index) == nullptr) continue;
      if (!replace && group.is_member(index)) group.set_target(group.target() - 1);
      Container* container = state.groups.change_present(id, index);
      if (container != nullptr && within) {
        container->drain(after(state.context.now, *within));
        if (!group.is_job()) group.retire(index);
      } else {
        group.dismiss(index);
      }
    }
  });
}

/// A step that calls `record(container)`, unless the container is over.
template <typename Record>
void step_of(State& state, Time now, SiteId site, const ContainerId& id, Record record) {
  step(state, now, [&] {
    if (Container* container = state.groups.change(site, id)) record(*container);
  });
}

bool is_on_leaving_node(const State& state, const Container& container) {
  return state.nodes.timeline(container.node()).phase != DrainPhase::kInService;
}

void take_node_reports(State& state, SiteId site, std::vector<Node> nodes) {
  std::set<NodeId> suspects;
  for (const GroupId id : state.groups.active()) {
    for (const auto& [_, failure] : state.groups.at(id).failures().counted())
      suspects.insert(failure.suspect);
  }
  state.nodes.take_reports(site, std::move(nodes), !state.sessions[site].has_listed(), suspects);
}

void take_survivors(State& state, SiteId site, const std::vector<Grant>& survivors) {
  for (const Grant& survivor : survivors) {
    Container* container = state.groups.change(site, survivor.container);
    if (container == nullptr) {
      state.sessions[site].release(survivor.container);
      state.sessions[site].forget(survivor.container);
    } else if (state.sessions[site].mentioned(survivor.container)) {
      container->survived();
    }
  }
}

void fail_for_ask(State& state, GroupId id, const std::string& how, const std::string& message) {
  Group& group = state.groups.change(id);
  group.fail("the resource manager " + how + " the ask of " + group.spec().name + ": " + message);
}

/// Warns of names that match no node, unless a listing is owed. Returns whether none is.
bool check_names(State& state) {
  const bool has_every_name =
      knows_cluster(state.sessions) && std::ranges::none_of(state.sessions, &Session::must_list);
  if (has_every_name) state.nodes.warn_of_unknown_hosts();
  return has_every_name;
}

}  // namespace

Allocator::Allocator(const Policy& policy, const std::vector<SiteSpec>& sites, Logger logger,
                     std::uint64_t seed) {
  policy.validate();
  if (sites.empty()) throw InputError("an application needs at least one cluster");
  for (const SiteSpec& site : sites) {
    if (!std::isfinite(site.weight) || site.weight <= 0)
      throw InputError("the weight of " + site.name + " must be above 0");
  }
  state_ = std::make_unique<State>(policy, sites, std::move(logger), seed);
}

Allocator::Allocator(Allocator&&) noexcept = default;
Allocator& Allocator::operator=(Allocator&&) noexcept = default;
Allocator::~Allocator() = default;

GroupId Allocator::add_group(Time now, const GroupSpec& spec, std::int32_t count, Near near) {
  State& state = *state_;
  spec.validate();
  check_count("workers", count, kMaxWorkers);
  check_count("groups", state.groups.size() + 1, kMaxGroups);
  check_near(near);
  if (state.groups.has(spec.name)) throw InputError("the application already has a group named " + spec.name);
  if (spec.kind == GroupKind::kJob && count == 0)
    throw InputError("the job " + spec.name + " needs at least one worker");
  const auto preferences = terms_in(spec.constraint, ConstraintKind::kPrefer);
  if (!preferences.empty() && spec.policy.value_or(state.context.policy).strategy == Strategy::kSpark)
    throw InputError("strategy=\"spark\" plans no hosts, so it cannot honour " +
                     excerpt(preferences.front()));
  Judging judging = state.visibility.add(spec);
  step(state, now, [&] {
    const Group& group = state.groups.add(spec, count);
    state.demands.push_back({state.context, state.nodes, state.sessions, group,
                             Needs(state.nodes, group.spec(), std::move(judging))});
    state.demands.back().set_near(std::move(near));
    if (all_have_ended(state.sessions)) state.groups.change(group.id()).fail("the application has ended");
  });
  return state.groups.size() - 1;
}

void Allocator::scale(Time now, GroupId id, std::int32_t target, std::optional<Near> near) {
  Group& group = state_->groups.change(id);
  if (group.is_job())
    throw InputError(group.spec().name + " is a job, and keeps the count that it was given");
  check_count("workers", target, kMaxWorkers);
  if (near) check_near(*near);
  step(*state_, now, [&] {
    if (near) state_->demands[id].set_near(std::move(*near));
    group.set_target(target);
  });
}

void Allocator::stop_workers(Time now, GroupId id, const std::vector<std::int32_t>& workers, bool replace) {
  end_workers(*state_, now, id, workers, replace, std::nullopt);
}

void Allocator::drain_workers(Time now, GroupId id, const std::vector<std::int32_t>& workers, bool replace,
                              Duration within) {
  end_workers(*state_, now, id, workers, replace, within);
}

void Allocator::cancel(Time now, GroupId id) {
  if (const Group& group = state_->groups.at(id); !group.is_cancelled())
    state_->visibility.remove(group.spec().name);
  step(*state_, now, [&] { state_->groups.cancel(id); });
}

void Allocator::acknowledge(Time now, GroupId id, std::int32_t worker) {
  step(*state_, now, [&] {
    if (Container* container = state_->groups.change_present(id, worker)) container->acknowledge();
  });
}

bool Allocator::check_in(Time now, GroupId id, std::int32_t worker) {
  bool is_welcome = false;
  step(*state_, now, [&] {
    if (Container* container = state_->groups.change_present(id, worker)) is_welcome = container->check_in();
  });
  return is_welcome;
}

void Allocator::disconnected(Time now, GroupId id, std::int32_t worker) {
  step(*state_, now, [&] {
    if (Container* container = state_->groups.change_present(id, worker)) {
      container->disconnect();
      state_->sessions[container->attempt().site].expect_news();
    }
  });
}

bool Allocator::notice(Time now, const std::string& host, Time deadline, NoticeKind kind,
                       std::optional<SiteId> site) {
  bool taken = false;
  step(*state_, now, [&] { taken = state_->nodes.take_notice({host, site}, {deadline, kind}); });
  return !(check_names(*state_) && state_->nodes.holds_notice_for({host, site})) && taken;
}

void Allocator::set_scheduler_excluded(Time now, std::vector<std::string> hosts) {
  step(*state_, now, [&] { state_->nodes.set_scheduler_excluded(std::move(hosts)); });
  check_names(*state_);
}

void Allocator::close(Time now, bool gracefully) {
  step(*state_, now, [&] {
    for (GroupId id = 0; id < state_->groups.size(); ++id) state_->groups.change(id).close();
    for (SiteId site = 0; !gracefully && site < std::ssize(state_->sessions); ++site)
      std::ranges::for_each(state_->groups.change_in(site), &Container::kill);
  });
}

void Allocator::resumed(Time now, Duration away) {
  step(*state_, now, [&] {
    for (SiteId site = 0; site < std::ssize(state_->sessions); ++site) {
      state_->sessions[site].excuse_absence(away);
      for (Container* container : state_->groups.change_in(site)) container->excuse_absence(away);
    }
  });
}

void Allocator::registered(Time now, SiteId site, const Registration& registration) {
  State& state = *state_;
  step(state, now, [&] {
    if (state.sessions[site].has_ended()) return;
    state.nodes.set_rules(site, registration.rules);
    std::vector<ContainerId> held;
    for (Container* container : state.groups.change_in(site)) {
      held.push_back(container->attempt().container);
      container->repeat_release();
    }
    state.sessions[site].registered(registration.settling, held);
    take_survivors(state, site, registration.survivors);
  });
}

void Allocator::listed(Time now, SiteId site, std::vector<Node> nodes, bool complete) {
  State& state = *state_;
  step(state, now, [&] {
    if (complete && state.context.now >= state.sessions[site].settled_at())
      state.nodes.take_absences(site, nodes);
    take_node_reports(state, site, std::move(nodes));
    state.sessions[site].listed(state.nodes.cluster());
  });
  check_names(state);
}

void Allocator::relist() { std::ranges::for_each(state_->sessions, &Session::list_again); }

void Allocator::set_quotas(Time now, SiteId site, std::vector<Quota> quotas) {
  step(*state_, now, [&] { state_->nodes.set_quotas(site, std::move(quotas)); });
}

void Allocator::replied(Time now, SiteId site, const Reply& reply) {
  State& state = *state_;
  Session& session = state.sessions[site];
  step(state, now, [&] {
    if (!session.is_registered()) return;
    // Nodes come first, because they explain exits; exits next, because they can overtake grants.
    if (!reply.updated_nodes.empty()) take_node_reports(state, site, reply.updated_nodes);
    for (const Node& node : reply.updated_nodes) {
      if (const auto id = state.nodes.cluster().find(site, node.host)) {
        for (Container* container : state.groups.change_on(*id)) container->follow(state.nodes.timeline(*id));
      }
    }
    take_survivors(state, site, reply.survivors);
    for (const ContainerId& id : reply.preemption_warnings) {
      if (Container* container = state.groups.change(site, id)) container->warn_of_preemption();
    }
    for (const Exit& exit : reply.exits) {
      session.mentioned(exit.container);
      if (Container* container = state.groups.change(site, exit.container)) {
        container->exited(exit, is_on_leaving_node(state, *container));
      } else {
        session.forget(exit.container);
      }
    }
    for (const auto& [ask, reason] : reply.rejections) {
      const AskBook* book = session.asks_of(group_of(ask));
      if (book != nullptr && book->has_key(ask)) fail_for_ask(state, group_of(ask), "rejected", reason);
    }
    for (const ContainerId& id : session.replied(reply, state.nodes.cluster()))
      state.groups.change(site, id)->disowned();
  });
}

void Allocator::refused(Time now, SiteId site, const std::string& message) {
  step(*state_, now, [&] {
    if (const auto group = state_->sessions[site].refused())
      fail_for_ask(*state_, *group, "refused", message);
  });
}

void Allocator::unreachable(Time now, SiteId site, const std::string& message) {
  step(*state_, now, [&] { state_->sessions[site].unreachable(message); });
}

void Allocator::unregistered(Time now, SiteId site) {
  step(*state_, now, [&] { state_->sessions[site].unregistered(); });
}

void Allocator::withheld(Time now, SiteId site) {
  step(*state_, now, [&] { state_->sessions[site].withheld(); });
}

void Allocator::site_ended(Time now, SiteId site, Ending ending, const std::string& message) {
  step(*state_, now, [&] {
    if (state_->sessions[site].await_renewal(ending, message)) return;
    for (SiteId each = 0; each < std::ssize(state_->sessions); ++each) {
      if (each == site || ending == Ending::kKilled) end_site(*state_, each, message, each == site);
    }
  });
}

void Allocator::hurry(SiteId site) { state_->sessions[site].hurry(); }

void Allocator::finished(Time now, SiteId site, bool confirmed) {
  step(*state_, now, [&] {
    state_->last_ending = "the application has been closed";
    for (Container* container : state_->groups.change_in(site)) {
      if (!confirmed) container->lose_track();
      container->abandon({.cause = Cause::kKilledByUs}, false);
    }
    state_->sessions[site].end(state_->last_ending, true);
  });
}

bool Allocator::may_launch(Time now, SiteId site, const ContainerId& id) {
  bool is_wanted = false;
  step_of(*state_, now, site, id, [&](Container& container) { is_wanted = container.send_launch(); });
  return is_wanted;
}

void Allocator::launched(Time now, SiteId site, const ContainerId& id) {
  step_of(*state_, now, site, id, [](Container& container) { container.launched(); });
}

void Allocator::launch_failed(Time now, SiteId site, const ContainerId& id, const std::string& message,
                              bool stale) {
  step_of(*state_, now, site, id, [&](Container& container) {
    if (!container.launch_failed(message, stale)) return;
    // The node would keep the launches behind this one waiting, only to fail them too.
    for (Container* other : state_->groups.change_on(container.node())) {
      if (other->phase() == Container::Phase::kQueued && !other->may_have_process()) other->kill();
    }
  });
}

void Allocator::node_answered(Time now, SiteId site, const ContainerId& id, const std::optional<Exit>& exit) {
  step_of(*state_, now, site, id, [&](Container& container) {
    container.node_answered(exit, is_on_leaving_node(*state_, container));
  });
}

void Allocator::node_silent(Time now, SiteId site, const ContainerId& id) {
  step_of(*state_, now, site, id,
          [&](Container& container) { container.node_is_silent(state_->nodes.is_dead(container.node())); });
}

void Allocator::advance(Time now) {
  step(*state_, now, [] {});
}

Time Allocator::next_deadline() const { return allocation::next_deadline(*state_); }

Time Allocator::next_errand(SiteId site) const { return state_->sessions[site].next_errand(); }

bool Allocator::needs_quotas() const {
  return is_connected() && std::ranges::any_of(state_->groups.active(), [&](GroupId id) {
           return state_->groups.at(id).gang() && !state_->demands[id].waiting.empty();
         });
}

bool Allocator::is_idle(SiteId site) const { return state_->sessions[site].is_idle(); }

bool Allocator::has_ended(SiteId site) const { return state_->sessions[site].has_ended(); }

Errand Allocator::take_errand(Time now, SiteId site) {
  state_->context.now = std::max(state_->context.now, now);
  if (next_deadline() <= now) advance(now);
  Errand errand = state_->sessions[site].take_errand(cluster(), state_->groups.progress());
  if (errand.kind != Errand::Kind::kPoll) return errand;
  for (const auto& [id, container] : state_->groups.containers_in(site)) {
    if (container->may_have_process()) errand.containers.push_back(id);
  }
  return errand;
}

std::vector<Action> Allocator::take_actions() { return std::exchange(state_->actions, {}); }

std::vector<Event> Allocator::take_events() { return std::exchange(state_->context.events, {}); }

GroupStatus Allocator::status(GroupId group) const { return status_of(demand_of(*state_, group)); }

std::vector<WorkerStatus> Allocator::workers(GroupId id) const {
  const Group& group = state_->groups.at(id);
  std::vector<WorkerStatus> all;
  for (const auto& [_, worker] : group.workers()) all.push_back(status_of(group, worker));
  for (const auto& [_, attempt] : group.succeeded()) all.push_back({WorkerState::kSucceeded, attempt});
  std::ranges::sort(all, {}, [](const WorkerStatus& status) { return status.attempt.index; });
  return all;
}

std::optional<WorkerStatus> Allocator::worker(GroupId id, std::int32_t index) const {
  const Group& group = state_->groups.at(id);
  if (const Worker* worker = group.find(index)) return status_of(group, *worker);
  const auto success = group.succeeded().find(index);
  if (success == group.succeeded().end()) return std::nullopt;
  return WorkerStatus{WorkerState::kSucceeded, success->second};
}

Locality Allocator::locality(GroupId group) const { return locality_reached(demand_of(*state_, group)); }

Explanation Allocator::explain(GroupId group, Time now) const {
  return allocation::explain(demand_of(*state_, group), std::max(now, state_->context.now));
}

const Cluster& Allocator::cluster() const { return state_->nodes.cluster(); }

std::vector<NodeId> Allocator::excluded() const { return state_->nodes.excluded(); }

bool Allocator::is_connected() const { return knows_cluster(state_->sessions); }

bool Allocator::is_in_grace() const {
  const auto is_in_grace = [](const auto& entry) {
    return entry.second->phase() == Container::Phase::kGrace;
  };
  for (SiteId site = 0; site < std::ssize(state_->sessions); ++site) {
    if (std::ranges::any_of(state_->groups.containers_in(site), is_in_grace)) return true;
  }
  return false;
}

std::optional<std::string> Allocator::why_ended() const {
  return all_have_ended(state_->sessions) ? std::optional(state_->last_ending) : std::nullopt;
}

Records Allocator::take_changes(bool all) { return allocation::take_changes(*state_, all); }

void Allocator::restore(Time now, const std::vector<Records>& log, bool resubmit) {
  step(*state_, now, [&] { allocation::restore(*state_, log, resubmit); });
}

void Allocator::check_invariants() const { allocation::check_invariants(*state_); }

}  // namespace raddle
