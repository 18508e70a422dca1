#pragma once

// All the owners, and what acts on them together: a step with its parts, and taking over.

#include <algorithm>
#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "raddle/allocator/demand/demand.hpp"
#include "raddle/allocator/workers/groups.hpp"

namespace raddle::allocation {

/// State holds the owners of all that an allocator knows. They refer to each other, so a State never moves.
struct State {
  State(const Policy& policy, const std::vector<SiteSpec>& sites, Logger logger, std::uint64_t seed)
      : context{policy, std::move(logger), seed}, nodes(context, sites), groups(context, sites.size()) {
    const auto count = static_cast<SiteId>(sites.size());
    for (SiteId site = 0; site < count; ++site) sessions.emplace_back(context, site, sites[site], count - 1);
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  Context context;
  Nodes nodes;
  Sessions sessions;
  Groups groups;
  Visibility visibility;
  std::deque<Demand> demands;  ///< By group.

  std::vector<Action> actions;  ///< Only reconciling adds to them.
  std::string last_ending;      ///< Why the last site to end did so.

  /// Each owner's version when requests were last worked out, and the nodes' version when blacklists were.
  std::vector<std::uint64_t> asked_at;
  std::uint64_t blacklisted_at = 0;
};

/// Does all that follows an input, always in this order: timers, judging failures, reconciling, planning,
/// asking.
void follow_up(State& state);

/// Runs one step at `now`: `record` notes what has happened, and follow_up() acts on it.
template <typename Record>
void step(State& state, Time now, Record record) {
  state.context.now = std::max(state.context.now, now);
  record();
  follow_up(state);
}

Time next_deadline(const State& state);

/// Records that the application is over at the site, with its containers there. After the last, its groups
/// fail. Unless `is_managers_word`, the manager may never stop those containers, so their nodes are told to.
void end_site(State& state, SiteId site, const std::string& message, bool is_managers_word = true);

/// The one place that launches, replaces and stops. It brings the touched workers, and the grants that have
/// come, in line with the groups' targets.
void reconcile(State& state);

/// Gives the worker a container for its next attempt.
Container& hold(State& state, GroupId group, WorkerIndex worker, NodeId node, const Grant& grant);

Records take_changes(State& state, bool all);

/// Throws InputError, and changes nothing, if the log does not fit the groups and sites.
void restore(State& state, const std::vector<Records>& log, bool resubmit);

/// Throws std::logic_error if the owners' records contradict each other.
void check_invariants(const State& state);

}  // namespace raddle::allocation
