#include "raddle/placement/room.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace raddle {
namespace {

/// Reports often differ only in a figure, so an explanation quotes no more than this many.
constexpr std::size_t kReportsQuoted = 3;

/// The unhealthy nodes, by what an explanation says of them.
std::map<std::string, NodeSet> by_health_report(const Cluster& cluster, const NodeSet& unhealthy) {
  std::map<std::string, NodeSet> nodes;
  unhealthy.for_each([&](NodeId node) {
    const std::string& report = cluster.node(node).health_report;
    std::string words = "unhealthy (" + report + ")";
    if (report.empty() || (nodes.size() >= kReportsQuoted && !nodes.contains(words))) words = "unhealthy";
    nodes.try_emplace(words, cluster.size()).first->second.insert(node);
  });
  return nodes;
}

/// Calls `visit(nodes, reason)` for the nodes that their state or the caller rules out, and returns the
/// others.
template <typename Visit>
NodeSet open_nodes(const Cluster& cluster, std::span<const RuledOut> ruled_out, Visit visit) {
  const auto in_state = [&](NodeState state) {
    return NodeSet::where(cluster.size(), [&](NodeId node) { return cluster.state(node) == state; });
  };
  NodeSet open = in_state(NodeState::kRunning);
  if (open.count() < cluster.size()) {
    const NodeSet draining = in_state(NodeState::kDecommissioning);
    visit(draining, {ReasonKind::kDraining, ""});
    const NodeSet unhealthy = in_state(NodeState::kUnhealthy);
    for (const auto& [words, nodes] : by_health_report(cluster, unhealthy))
      visit(nodes, {ReasonKind::kNotRunning, words});
    visit(~open - draining - unhealthy, {ReasonKind::kNotRunning, ""});
  }
  for (const auto& [nodes, reason] : ruled_out) {
    // The caller's set may date from when the cluster was smaller.
    NodeSet closed(cluster.size());
    nodes.for_each([&](NodeId node) {
      if (open.contains(node)) closed.insert(node);
    });
    open -= closed;
    visit(closed, reason);
  }
  return open;
}

/// Names the resource that a node with no room is short of. Reasons are worded once, not for each node.
class Shortages {
 public:
  Shortages(const Cluster& cluster, const Resources& size) : cluster_(cluster) {
    for (const SiteRules& site : cluster.sites()) {
      auto& needs = by_site_.emplace_back();
      for (const auto& [kind, each] : site.admits(size) ? site.charge_for(size) : past_maximum(site, size)) {
        const auto words = describe(kind, each);
        needs.push_back({kind, each, {ReasonKind::kTooSmall, words}, {ReasonKind::kFull, words}});
      }
      // Only the limit on all workers can then stop a worker that takes nothing.
      if (needs.empty()) needs.push_back({"", 0, {}, {ReasonKind::kFull, "room"}});
    }
  }

  [[nodiscard]] const Reason& of(NodeId id, bool too_small, std::int64_t planned) const {
    const Node& node = cluster_.node(id);
    const auto& needs = by_site_[cluster_.site_of(id)];
    const auto lacking = std::ranges::find_if(needs, [&](const Need& need) {
      const auto capacity = amount(node.capacity, need.kind);
      if (too_small) return capacity < need.each;
      return need.each > 0 && (capacity - amount(node.used, need.kind)) / need.each <= planned;
    });
    const Need& need = lacking == needs.end() ? needs.front() : *lacking;
    return too_small ? need.too_small : need.full;
  }

 private:
  struct Need {
    std::string kind;
    std::int64_t each;
    Reason too_small;
    Reason full;
  };

  static Resources past_maximum(const SiteRules& site, const Resources& size) {
    Resources past;
    for (const auto& [kind, wanted] : size) {
      if (site.maximum.contains(kind) && wanted > amount(site.maximum, kind)) past[kind] = wanted;
    }
    return past;
  }

  const Cluster& cluster_;
  std::vector<std::vector<Need>> by_site_;
};

/// Calls `visit(node, reason)` for each of the allowed nodes that has no free room.
template <typename Visit>
void for_each_shortage(const Cluster& cluster, const Resources& size, const NodeSet& allowed,
                       const Room& room, std::span<const std::int32_t> planned, Visit visit) {
  const Shortages shortages(cluster, size);
  allowed.for_each([&](NodeId node) {
    if (room.free[node] > 0) return;
    visit(node, shortages.of(node, room.capacity[node] == 0, planned.empty() ? 0 : planned[node]));
  });
}

Room room_on(const NodeSet& allowed, const Cluster& cluster, const Resources& size,
             const Evaluator& evaluator, const TagCounts& tags, std::span<const std::int32_t> planned) {
  Room room{cluster.capacity_slots(size), cluster.free_slots(size)};
  const bool capped = evaluator.depends_on_own_tag();
  for (NodeId node = 0; node < cluster.size(); ++node) {
    auto& capacity = room.capacity[node];
    if (!allowed.contains(node)) capacity = 0;
    if (capped && capacity > 1) capacity = std::min(capacity, evaluator.room_on_node(node, tags));
    room.free[node] = std::clamp(room.free[node] - (planned.empty() ? 0 : planned[node]), 0, capacity);
  }
  return room;
}

/// The share of a worker that `offered` holds, going by the kinds in `wanted`: the scarcest first, then the
/// sum.
std::pair<double, double> coverage(const Resources& offered, const Resources& wanted) {
  std::pair<double, double> covered{1, 0};
  for (const auto& [kind, each] : wanted) {
    const double share = static_cast<double>(amount(offered, kind)) / static_cast<double>(each);
    covered = {std::min(covered.first, share), covered.second + std::min(share, 1.0)};
  }
  return covered;
}

}  // namespace

Room room_for(const Cluster& cluster, const Resources& size, const Evaluator& evaluator,
              const TagCounts& tags, std::span<const RuledOut> ruled_out, ReasonCounts* why,
              std::span<const std::int32_t> planned) {
  NodeSet open = open_nodes(cluster, ruled_out, [&](const NodeSet& nodes, const Reason& reason) {
    if (why != nullptr && !nodes.empty()) (*why)[reason] += nodes.count();
  });
  const NodeSet allowed = evaluator.allowed(std::move(open), tags, why);
  Room room = room_on(allowed, cluster, size, evaluator, tags, planned);
  if (why != nullptr) {
    for_each_shortage(cluster, size, allowed, room, planned,
                      [&](NodeId, const Reason& reason) { ++(*why)[reason]; });
  }
  return room;
}

std::vector<std::optional<Reason>> reasons_by_node(const Cluster& cluster, const Resources& size,
                                                   const Evaluator& evaluator, const TagCounts& tags,
                                                   std::span<const RuledOut> ruled_out,
                                                   std::span<const std::int32_t> planned) {
  std::vector<std::optional<Reason>> reasons(cluster.size());
  const auto set = [&](NodeId node, const Reason& reason) { reasons[node] = reason; };
  const auto set_all = [&](const NodeSet& nodes, const Reason& reason) {
    nodes.for_each([&](NodeId node) { set(node, reason); });
  };
  const NodeSet open = open_nodes(cluster, ruled_out, set_all);
  const NodeSet allowed = evaluator.allowed(open, tags);
  const auto refusals = evaluator.reasons_by_node(tags);
  (open - allowed).for_each([&](NodeId node) { set(node, *refusals[node]); });
  for_each_shortage(cluster, size, allowed, room_on(allowed, cluster, size, evaluator, tags, planned),
                    planned, set);
  return reasons;
}

std::optional<std::string> never_fits(const Cluster& cluster, const Resources& size) {
  const auto slots = cluster.capacity_slots(size);
  if (slots.empty() || std::ranges::max(slots) > 0) return std::nullopt;

  std::vector<Resources> charges;
  for (const SiteRules& site : cluster.sites()) charges.push_back(site.charge_for(size));
  NodeId closest = 0;
  std::pair<double, double> best{-1, 0};
  for (NodeId node = 0; node < cluster.size(); ++node) {
    const auto covered = coverage(cluster.node(node).capacity, charges[cluster.site_of(node)]);
    if (covered > best) std::tie(best, closest) = std::pair(covered, node);
  }

  const SiteRules& site = cluster.sites()[cluster.site_of(closest)];
  const std::string needs = "a worker can never fit: it needs " + describe(size);
  if (!site.admits(size)) return needs + ", but the largest container allowed is " + describe(site.maximum);
  const Resources& charge = charges[cluster.site_of(closest)];
  const bool rounded =
      std::ranges::any_of(charge, [&](const auto& each) { return each.second != amount(size, each.first); });
  return needs + (rounded ? " (rounded up to " + describe(charge) + ")" : "") +
         ", but the node that comes closest, " + cluster.node(closest).host + ", has " +
         describe(cluster.node(closest).capacity);
}

}  // namespace raddle
