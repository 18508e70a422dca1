#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "raddle/cluster/domains.hpp"
#include "raddle/constraint/evaluator.hpp"

namespace raddle {

/// How many more workers each domain of a partition may take. A cap in any scope, a queue's quota and a
/// spread all come to this.
struct Cap {
  SharedDomains domains;
  std::vector<std::int32_t> room;  ///< By domain. It is below 0 in one that is past its limit.
  std::int32_t extras = 0;         ///< So many domains may each take one worker beyond their room.

  [[nodiscard]] std::int32_t most_in(DomainId domain) const {
    return room[domain] < 0 ? 0 : room[domain] + (extras > 0 ? 1 : 0);
  }
  [[nodiscard]] std::int32_t most_on(NodeId node) const { return most_in(domains->of(node)); }

  /// A negative count gives back what was taken.
  void take(NodeId node, std::int32_t count = 1) {
    auto& left = room[domains->of(node)];
    extras += std::min(0, left - count) - std::min(0, left);
    left -= count;
  }
};

/// One for each scope, other than the node, in which the evaluator counts the group's own workers.
std::vector<Cap> caps_of(const Evaluator& evaluator, const TagCounts& tags);

inline bool all_admit(std::span<const Cap> caps, NodeId node) {
  return std::ranges::all_of(caps, [&](const Cap& cap) { return cap.most_on(node) > 0; });
}

/// The choice that a plan has, relaxed to plain caps: every placement that the request allows is within it.
struct Freedom {
  std::int32_t workers = 0;           ///< To be placed, besides the fixed ones.
  std::vector<std::int32_t> fixed;    ///< By node, workers that are there whatever is chosen.
  std::vector<std::int32_t> on_node;  ///< By node, at most this many more.
  std::vector<Cap> caps;

  /// Adds the cap, and lowers `on_node` to it.
  void limit(Cap cap);

  /// At most this many more workers fit, whatever `workers` is: in all, and in each of some domains. With no
  /// more than one cap, that many do.
  [[nodiscard]] std::int64_t room() const;
  [[nodiscard]] std::vector<std::int64_t> room_by(const Domains& parts) const;
};

}  // namespace raddle
