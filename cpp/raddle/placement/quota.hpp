#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "raddle/cluster/cluster.hpp"
#include "raddle/placement/freedom.hpp"

namespace raddle {

/// A kind that a quota may limit, and of which each worker takes one.
inline constexpr std::string_view kProcesses = "processes";

/// The most that a queue, or a user in it, may hold in one partition of one site.
struct Quota {
  std::string holder;  ///< In words: "the queue etl".
  std::string site;
  std::string label;
  Resources limit;  ///< Absent kinds have no limit.
  Resources used;
  bool soft = false;  ///< Tested before a grant and not after it, so the last worker may pass it.
};

/// Those that hold for workers whose constraint names the labels `named`. None does in a borrowed partition.
std::vector<Quota> quotas_in_force(const Cluster& cluster, std::vector<Quota> quotas,
                                   const std::set<std::string>& named);

// In these, `planned` has by node the workers that the quotas' `used` does not count.

/// Narrows `freedom` to what the quotas leave for workers of `size`.
void apply_quotas(Freedom& freedom, const Cluster& cluster, std::span<const Quota> quotas,
                  const Resources& size, std::span<const std::int32_t> planned);

/// A sentence for each quota that keeps a further worker off a node with `room` for it.
std::vector<std::string> spent_quotas(const Cluster& cluster, std::span<const Quota> quotas,
                                      const Resources& size, std::span<const std::int32_t> planned,
                                      std::span<const std::int32_t> room);

}  // namespace raddle
