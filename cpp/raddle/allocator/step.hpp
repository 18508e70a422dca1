#pragma once

// What acts on all the owners together: a step with its parts, and taking over.

#include <algorithm>
#include <string>

#include "raddle/allocator/state.hpp"

namespace raddle::allocation {

/// All that follows an input, always in this order: timers, judging failures, reconciling, planning, asking.
void follow_up(State& state);

/// One step at `now`. `record` only records what has happened.
template <typename Record>
void step(State& state, Time now, Record record) {
  state.context.now = std::max(state.context.now, now);
  record();
  follow_up(state);
}

Time next_deadline(const State& state);

/// Records that the application is over at the site, with its containers there. After the last, its groups
/// fail.
void end_site(State& state, SiteId site, const std::string& message);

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
