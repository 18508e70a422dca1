#pragma once

#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "raddle/allocator/demand/demand.hpp"
#include "raddle/allocator/workers/groups.hpp"

namespace raddle::allocation {

/// The owners of all that an allocator knows. They refer to each other, so it never moves.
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

  /// The owners' versions when asks were last shaped, and the nodes' when blacklists were.
  std::vector<std::uint64_t> asked_at;
  std::uint64_t blacklisted_at = 0;
};

}  // namespace raddle::allocation
