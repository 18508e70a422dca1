#include "raddle/allocator/step.hpp"

#include <spdlog/logger.h>

#include "raddle/allocator/demand/rules.hpp"
#include "raddle/base/error.hpp"

namespace raddle::allocation {
namespace {

/// For how long a site may be unreachable before it is given up.
Duration patience(const State& state) {
  // With no answer ever from anywhere, a wrong address is likelier than an outage.
  const bool has_answered =
      state.groups.has_containers() || std::ranges::any_of(state.sessions, &Session::has_listed);
  return state.context.policy.give_up_after.value_or(std::chrono::seconds(has_answered ? 15 * 60 : 20));
}

/// After a take-over, the sites where the application is over get a new one if it lives on anywhere.
void renew_sites(State& state) {
  Sessions& sessions = state.sessions;
  const bool lives_on =
      std::ranges::any_of(sessions, [](const Session& each) { return each.is_open() || each.has_listed(); });
  for (Session& session : sessions) session.renew(lives_on);
  if (!std::ranges::all_of(sessions,
                           [](const Session& each) { return each.has_ended() || each.awaits_renewal(); }))
    return;
  for (SiteId site = 0; site < std::ssize(sessions); ++site) {
    if (!sessions[site].has_ended()) end_site(state, site, std::string(sessions[site].trouble()));
  }
}

void run_timers(State& state) {
  for (SiteId site = 0; site < std::ssize(state.sessions); ++site) {
    const Session& session = state.sessions[site];
    if (after(session.unreachable_since(), patience(state)) <= state.context.now) {
      end_site(
          state, site,
          "gave up on the resource manager after " + describe(patience(state)) + ": " + session.trouble());
    }
    state.nodes.set_reachable(
        site, session.is_open() && !(session.awaits_roll_call() && state.nodes.has_assumed(site)));
  }
  renew_sites(state);
  const Nodes::Changes changes = state.nodes.advance();
  for (const NodeId node : changes.renamed)
    state.sessions[state.nodes.cluster().site_of(node)].cancel_naming(node);
  for (const NodeId node : changes.timelines) {
    for (Container* container : state.groups.change_on(node)) container->follow(state.nodes.timeline(node));
  }
  for (const GroupId id : state.groups.active()) {
    Group& group = state.groups.change(id);
    group.advance();
    group.keep_surplus(state.demands[id].cannot_thin_yet());
    for (const WorkerIndex index : group.touched()) {
      if (Container* container = state.groups.change_present(id, index)) {
        const Attempt& attempt = container->attempt();
        container->advance(state.sessions[attempt.site].has_had_release(attempt.container));
      }
    }
  }
}

void judge_failures(State& state) {
  for (const GroupId id : state.groups.active()) {
    if (!state.groups.at(id).is_touched()) continue;
    for (const NodeId node : state.groups.change(id).judge(state.nodes)) state.nodes.charge_failure(node);
  }
}

/// Notes the versions of all that the asks follow from. Returns whether any has changed since the last time.
bool note_versions(State& state) {
  bool has_changed = false;
  std::size_t count = 0;
  const auto note = [&](std::uint64_t version) {
    if (count == state.asked_at.size()) state.asked_at.push_back(~version);
    has_changed |= std::exchange(state.asked_at[count++], version) != version;
  };
  note(state.nodes.version());
  note(state.groups.active().size());
  for (const Session& session : state.sessions) note(session.version());
  for (const GroupId id : state.groups.active()) {
    const Demand& demand = state.demands[id];
    note(2 * id + static_cast<int>(demand.needs_plan()));
    note(demand.group.version() + demand.waiting.version());
  }
  return has_changed;
}

void schedule_listings(State& state) {
  // YARN can fail to say that a draining node has been put back, so look while there is one.
  Time from = state.nodes.any_is_decommissioning() ? Time() : kNever;
  std::optional<Time> last_plan;
  for (const GroupId id : state.groups.active()) {
    // A plan needs a fresh view. A replacement is not worth a listing unless it is kept waiting.
    const Demand& demand = state.demands[id];
    if (!demand.waiting.empty()) from = std::min(from, demand.needs_plan() ? Time() : demand.waiting.since());
    if (!demand.waiting.planned().empty() && demand.waiting.since() <= demand.planned_at)
      last_plan = std::max(last_plan.value_or(Time()), demand.planned_at);
  }
  for (Session& session : state.sessions) session.need_listings(from, last_plan.value_or(kNever));
}

/// A group that starts to ask does so from a fresh view of the nodes.
bool awaits_listing(const State& state, const Demand& demand) {
  const auto is_due = [&](const Session& session) {
    return session.listing_due() <= state.context.now || session.is_listing_ahead();
  };
  const auto has_asks = [&](const Session& session) { return session.asks_of(demand.group.id()) != nullptr; };
  return demand.needs_plan() && std::ranges::none_of(state.sessions, has_asks) &&
         std::ranges::any_of(state.sessions, is_due);
}

/// Counts the group's planned workers as using their hosts, so that other groups plan around them.
void reserve(const Demand& demand, std::int64_t times, Reservations& reservations) {
  for (const auto& [node, workers] : demand.waiting.planned()) {
    const SiteRules& site = demand.cluster().sites()[demand.cluster().site_of(node)];
    Resources& taken = reservations[node];
    for (const auto& [kind, each] : site.charge_for(demand.group.spec().size))
      taken[kind] += times * each * std::ssize(workers);
    if (std::ranges::all_of(taken, [](const auto& entry) { return entry.second == 0; }))
      reservations.erase(node);
  }
}

/// Plans the group's waiting workers, and returns what they want of each site.
std::vector<Wanted> plan_group(State& state, Demand& demand, const Reservations& of_others) {
  const Obstacle before = std::exchange(demand.obstacle, Obstacle::kNone);
  if (!demand.waiting.empty()) {
    demand.suspects = NodeSet(demand.cluster().size());
    for (const auto& [_, failure] : demand.group.failures().counted()) {
      if (failure.suspect != kNoNode) demand.suspects.insert(failure.suspect);
    }
  }
  arrange(demand, of_others);
  if (demand.waiting.empty()) return {};
  Openings openings(demand, of_others);
  if (!openings.has_any_eligible()) demand.obstacle = find_obstacle(demand);
  if (demand.obstacle == Obstacle::kNone && why_gang_never_fits(demand))
    demand.obstacle = Obstacle::kNeverFits;
  if (demand.obstacle != before && demand.obstacle != Obstacle::kNone)
    state.context.emit(Event::Kind::kGroupBlocked, {.group = demand.group.id()}).message =
        describe(explain(demand, state.context.now));
  plan(demand, openings);
  for (const SiteId site : file_workers(demand, openings)) state.sessions[site].list_again();
  if (demand.group.gang() && demand.obstacle != Obstacle::kNone) return {};  // It would only hold room idle.
  try {
    return shape_asks(demand, openings);
  } catch (const InputError& error) {
    const std::string& watcher = demand.needs.judging().watcher;
    const auto why = watcher.empty() ? "" : ", which YARN must place for the constraint of " + watcher;
    state.groups.change(demand.group.id()).fail(demand.group.spec().name + why + ": " + error.what());
    return {};
  }
}

void ask(State& state) {
  const auto& active = state.groups.active();
  const bool compete =
      std::ranges::count_if(active, [&](GroupId id) { return !state.demands[id].waiting.empty(); }) > 1;
  Reservations reservations;
  if (compete)
    std::ranges::for_each(active, [&](GroupId id) { reserve(state.demands[id], 1, reservations); });
  for (const GroupId id : active) {
    Demand& demand = state.demands[id];
    if (awaits_listing(state, demand)) continue;
    if (compete) reserve(demand, -1, reservations);
    auto wanted = plan_group(state, demand, reservations);
    if (compete) reserve(demand, 1, reservations);
    wanted.resize(state.sessions.size());
    for (SiteId site = 0; site < std::ssize(wanted); ++site)
      state.sessions[site].ask(id, demand.group.spec(), wanted[site], state.nodes.cluster());
  }
}

void plan_and_ask(State& state) {
  for (SiteId site = 0; site < std::ssize(state.sessions); ++site) {
    if (!state.sessions[site].is_listing_ahead()) state.nodes.settle_use(site);
  }
  for (const GroupId id : state.groups.active()) state.demands[id].waiting.advance(state.context.now);
  if (!note_versions(state)) return;
  for (const GroupId id : state.groups.active()) {
    if (const auto node = node_to_pardon(state.demands[id])) state.nodes.pardon(*node);
  }
  if (std::exchange(state.blacklisted_at, state.nodes.usable_version()) != state.nodes.usable_version()) {
    state.nodes.report_exclusions();
    for (SiteId site = 0; site < std::ssize(state.sessions); ++site)
      state.sessions[site].set_blacklist(state.nodes.blacklist(site));
  }
  schedule_listings(state);
  if (knows_cluster(state.sessions)) {
    ask(state);
    state.groups.set_idle_aside();
    schedule_listings(state);
  }
  note_versions(state);
}

}  // namespace

void follow_up(State& state) {
  const auto is_touched = [&](GroupId id) { return state.groups.at(id).is_touched(); };
  do {  // It goes round again only for a group that has just failed, or a gang that is due to start or be
        // judged.
    run_timers(state);
    judge_failures(state);
    reconcile(state);
    plan_and_ask(state);
  } while (std::ranges::any_of(state.groups.active(), is_touched));
}

Time next_deadline(const State& state) {
  Time deadline = state.nodes.next_deadline();
  for (const GroupId id : state.groups.active())
    deadline =
        std::min({deadline, state.groups.at(id).next_deadline(), state.demands[id].waiting.next_deadline()});
  for (const Session& session : state.sessions) {
    deadline = std::min(deadline, after(session.unreachable_since(), patience(state)));
    for (const Time due : {session.listing_due(), session.settled_at()}) {
      if (due > state.context.now) deadline = std::min(deadline, due);
    }
  }
  return deadline;
}

void end_site(State& state, SiteId site, const std::string& message, bool is_managers_word) {
  Session& session = state.sessions[site];
  state.context.logger->debug("nothing more is asked of site '{}': {}", session.spec().name, message);
  const bool nodes_may_answer = !is_managers_word || session.status() == Session::Status::kUnreachable;
  for (Container* container : state.groups.change_in(site))
    container->abandon({.cause = Cause::kKilledByManager, .diagnostics = message}, nodes_may_answer);
  session.end(message);
  state.last_ending = message;
  if (!all_have_ended(state.sessions)) return;
  for (GroupId id = 0; id < state.groups.size(); ++id) state.groups.change(id).fail(message);
}

}  // namespace raddle::allocation
