#include "raddle/cluster/tags.hpp"

#include <algorithm>

namespace raddle {

std::span<const std::int32_t> TagColumn::by_domain(const SharedDomains& domains) const {
  for (Sums& sums : sums_) {
    if (sums.domains == domains) return sums.counts;
    if (sums.domains->scope() != domains->scope()) continue;
    if (sums.domains->layout_version() != domains->layout_version()) break;
    sums.domains = domains;
    return sums.counts;
  }
  std::erase_if(sums_, [&](const Sums& sums) { return sums.domains->scope() == domains->scope(); });
  auto& counts = sums_.emplace_back(Sums{domains, std::vector<std::int32_t>(domains->size())}).counts;
  for_each([&](NodeId node, std::int32_t count) { counts[domains->of(node)] += count; });
  return counts;
}

void TagColumn::add(const Cluster& cluster, NodeId node, std::int32_t count) {
  if (node / kPage >= std::ssize(page_at_)) page_at_.resize(cluster.size() / kPage + 1);
  auto& start = page_at_[node / kPage];
  if (start == 0) {
    start = std::max(kPage, static_cast<std::int32_t>(counts_.size()));
    counts_.resize(start + kPage);
  }
  counts_[start + node % kPage] += count;
  total_ += count;
  if (sums_.empty()) return;
  if (std::ranges::any_of(sums_, [&](const Sums& sums) {
        return sums.domains->layout_version() != cluster.layout_version();
      }))
    sums_.clear();
  for (Sums& sums : sums_) sums.counts[sums.domains->of(node)] += count;
}

}  // namespace raddle
