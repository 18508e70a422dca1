#include "raddle/placement/quota.hpp"

#include <algorithm>
#include <utility>

namespace raddle {
namespace {

/// What one quota comes to for workers of one size.
struct Allowance {
  std::vector<NodeId> nodes;          // Those that it covers.
  std::int64_t workers = kUnlimited;  // All that it has room for,
  std::int64_t left = kUnlimited;     // and those of them that are not planned yet.
  std::string kind;                   // The resource that runs out first.
};

Allowance allowance_of(const Cluster& cluster, const Quota& quota, const Resources& size,
                       std::span<const std::int32_t> planned) {
  Allowance allowance;
  std::int64_t taken = 0;
  for (NodeId node = 0; node < cluster.size(); ++node) {
    if (cluster.node(node).site != quota.site || cluster.node(node).label != quota.label) continue;
    allowance.nodes.push_back(node);
    taken += planned[node];
  }
  if (allowance.nodes.empty()) return allowance;
  Resources charge = cluster.sites()[cluster.site_of(allowance.nodes[0])].charge_for(size);
  charge.emplace(kProcesses, 1);
  for (const auto& [kind, each] : charge) {
    if (!quota.limit.contains(kind)) continue;
    const auto spare = amount(quota.limit, kind) - amount(quota.used, kind);
    const std::int64_t workers = spare < 0 ? 0 : spare / each + static_cast<std::int64_t>(quota.soft);
    if (workers >= allowance.workers) continue;
    allowance.workers = workers;
    allowance.left = std::max<std::int64_t>(0, workers - taken);
    allowance.kind = kind;
  }
  return allowance;
}

}  // namespace

std::vector<Quota> quotas_in_force(const Cluster& cluster, std::vector<Quota> quotas,
                                   const std::set<std::string>& named) {
  std::erase_if(quotas, [&](const Quota& quota) {
    const auto site = std::ranges::find(cluster.sites(), quota.site, &SiteRules::name);
    return site != cluster.sites().end() && site->is_borrowed(quota.label, named);
  });
  return quotas;
}

void apply_quotas(Freedom& freedom, const Cluster& cluster, std::span<const Quota> quotas,
                  const Resources& size, std::span<const std::int32_t> planned) {
  if (quotas.empty()) return;
  // A pool is the nodes that share a quota. Pool 0 has those that none covers.
  std::vector<DomainId> pool_of(cluster.size());
  std::vector<std::int32_t> room{kUnlimited};
  for (const Quota& quota : quotas) {
    const Allowance allowance = allowance_of(cluster, quota, size, planned);
    if (allowance.nodes.empty()) continue;
    auto pool = pool_of[allowance.nodes[0]];
    if (pool == 0) {
      pool = static_cast<DomainId>(room.size());
      room.push_back(kUnlimited);
    }
    room[pool] = std::min(room[pool], static_cast<std::int32_t>(allowance.left));
    for (const NodeId node : allowance.nodes) pool_of[node] = pool;
  }
  const auto pools = static_cast<DomainId>(room.size());
  freedom.limit({std::make_shared<const Domains>(std::move(pool_of), pools), std::move(room)});
  freedom.workers = static_cast<std::int32_t>(std::min<std::int64_t>(freedom.workers, freedom.room()));
}

std::vector<std::string> spent_quotas(const Cluster& cluster, std::span<const Quota> quotas,
                                      const Resources& size, std::span<const std::int32_t> planned,
                                      std::span<const std::int32_t> room) {
  std::vector<std::string> sentences;
  for (const Quota& quota : quotas) {
    const auto [nodes, workers, left, kind] = allowance_of(cluster, quota, size, planned);
    if (left > 0 || std::ranges::none_of(nodes, [&](NodeId node) { return room[node] > 0; })) continue;
    std::string text = quota.holder + " is limited to " + describe(kind, amount(quota.limit, kind));
    if (!quota.label.empty()) text += " in partition " + quota.label;
    if (!quota.site.empty()) text += " in " + quota.site;
    if (const auto used = amount(quota.used, kind)) text += " and holds " + describe(kind, used);
    text += ", which leaves room for " + std::to_string(workers) + (workers == 1 ? " worker" : " workers");
    if (quota.soft && workers > 0) text += ", as the last may pass the limit";
    sentences.push_back(std::move(text));
  }
  return sentences;
}

}  // namespace raddle
