#include <algorithm>
#include <cmath>

#include "raddle/allocator/demand/rules.hpp"

namespace raddle::allocation {
namespace {

/// Raises each share toward `limit(outlet)`, in proportion to `weight(outlet)`, while any of `left` remains.
template <typename Limit, typename Weight>
void top_up(std::span<const Outlet> outlets, std::vector<std::int32_t>& shares, std::int32_t& left,
            Limit limit, Weight weight) {
  const auto space = [&](std::size_t i) { return std::min(limit(outlets[i]), outlets[i].room) - shares[i]; };
  while (left > 0) {
    std::vector<std::size_t> open;
    double sum = 0;
    for (std::size_t i = 0; i < outlets.size(); ++i) {
      if (space(i) <= 0) continue;
      open.push_back(i);
      sum += weight(outlets[i]);
    }
    if (open.empty()) return;
    std::ranges::stable_sort(open, std::greater(), [&](std::size_t i) { return weight(outlets[i]); });
    const double round = left;
    for (const auto i : open) {
      const std::int64_t due = std::max<std::int64_t>(1, std::llround(round * weight(outlets[i]) / sum));
      const auto given = static_cast<std::int32_t>(std::min({due, space(i), std::int64_t{left}}));
      shares[i] += given;
      left -= given;
    }
  }
}

}  // namespace

std::vector<std::int32_t> share_out(std::int32_t total, std::span<const Outlet> outlets) {
  std::vector<std::int32_t> shares(outlets.size());
  const auto by_owed = [](const Outlet& outlet) { return static_cast<double>(outlet.owed); };
  top_up(
      outlets, shares, total, [](const Outlet& outlet) { return std::min(outlet.owed, outlet.free); },
      by_owed);
  top_up(
      outlets, shares, total, [](const Outlet& outlet) { return outlet.free; },
      [](const Outlet& outlet) { return outlet.weight * static_cast<double>(outlet.free); });
  top_up(outlets, shares, total, [](const Outlet& outlet) { return outlet.owed; }, by_owed);
  top_up(
      outlets, shares, total, [](const Outlet& outlet) { return outlet.room; },
      [](const Outlet& outlet) { return outlet.weight; });
  return shares;
}

}  // namespace raddle::allocation
