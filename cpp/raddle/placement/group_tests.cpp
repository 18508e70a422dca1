#include "raddle/placement/group_tests.hpp"

#include <algorithm>
#include <utility>

#include "raddle/constraint/group_terms.hpp"
#include "raddle/constraint/printer.hpp"
#include "raddle/placement/attraction.hpp"

namespace raddle {
namespace {

/// A node of the group's, or kNoNode.
NodeId first_node_of(const TagColumn& group) {
  NodeId first = kNoNode;
  group.for_each([&](NodeId node, std::int32_t count) {
    if (first == kNoNode && count > 0) first = node;
  });
  return first;
}

/// What one test leaves of some nodes, and a sentence on why.
struct Passing {
  NodeSet nodes;
  Reason reason;
  std::string note;
};

Passing passing_same(const Cluster& cluster, const Scope& scope, const TagColumn& group) {
  const auto nodes = nodes_sharing(cluster, {scope}, group);
  const std::string name(scope.name());
  Passing passing{nodes.value_or(NodeSet(cluster.size())), {ReasonKind::kSame, name}};
  if (!nodes) {
    passing.note = "the workers do not share one " + name;
  } else if (const NodeId node = first_node_of(group); node != kNoNode) {
    passing.note = excerpt(in_same(scope)) + " keeps the group to " + *value_in(scope, cluster.node(node));
  }
  return passing;
}

Passing passing_spread(const Cluster& cluster, const Scope& scope, const TagColumn& group,
                       const NodeSet& over) {
  const auto domains = std::make_shared<const Domains>(cluster, scope);
  const auto counts = group.by_domain(domains);
  const auto count_at = [&](NodeId node) { return counts[domains->of(node)]; };
  NodeId emptiest = kNoNode;
  over.for_each([&](NodeId node) {
    if (domains->has_value(node) && (emptiest == kNoNode || count_at(node) < count_at(emptiest)))
      emptiest = node;
  });
  Passing passing{NodeSet::all(cluster.size()), {ReasonKind::kSpread, std::string(scope.name())}};
  if (emptiest == kNoNode) return passing;
  const auto least = count_at(emptiest);
  passing.nodes = NodeSet::where(cluster.size(), [&](NodeId node) { return count_at(node) <= least; });
  passing.note = excerpt(spread_over(scope)) + " needs the next worker where there are fewest, such as " +
                 *value_in(scope, cluster.node(emptiest)) + " with " + std::to_string(least);
  return passing;
}

}  // namespace

std::optional<NodeSet> nodes_sharing(const Cluster& cluster, const std::set<Scope>& scopes,
                                     const TagColumn& group) {
  NodeSet nodes = NodeSet::all(cluster.size());
  const NodeId first = first_node_of(group);
  if (first == kNoNode) return nodes;
  for (const Scope& scope : scopes) {
    const auto domains = std::make_shared<const Domains>(cluster, scope);
    const DomainId shared = domains->of(first);
    if (!domains->is_value(shared) || group.by_domain(domains)[shared] < group.total()) return std::nullopt;
    nodes &= NodeSet::where(cluster.size(), [&](NodeId node) { return domains->of(node) == shared; });
  }
  return nodes;
}

NodeSet nodes_to_spread_over(const Cluster& cluster, const Constraint& stage, const std::string& tag,
                             TagCounts tags, NodeSet usable) {
  tags.own.columns.erase(tag);
  return Evaluator(without_attraction(stage, tag), cluster, tag).allowed(std::move(usable), tags);
}

std::vector<DomainId> domains_with(const NodeSet& nodes, const Domains& domains) {
  std::vector<bool> has_one(domains.size());
  nodes.for_each([&](NodeId node) { has_one[domains.of(node)] = true; });
  std::vector<DomainId> found;
  for (DomainId domain = 0; domain < domains.size(); ++domain) {
    if (has_one[domain] && domains.is_value(domain)) found.push_back(domain);
  }
  return found;
}

std::vector<RuledOut> closed_by_group(const Cluster& cluster, const Constraint& stage, const std::string& tag,
                                      const TagCounts& tags, const NodeSet& usable,
                                      std::vector<std::string>* notes) {
  if (!stage.has_group_terms()) return {};
  const TagColumn group = tags.column_of(tag);
  const NodeSet over = nodes_to_spread_over(cluster, stage, tag, tags, usable);
  NodeSet closed = Evaluator(stage, cluster, tag).allowed(usable, tags);
  std::vector<Passing> tests;
  for (const Alternative& alternative : alternatives_of(stage)) {
    NodeSet passed = NodeSet::all(cluster.size());
    for (const Scope& scope : alternative.same)
      passed &= tests.emplace_back(passing_same(cluster, scope, group)).nodes;
    const NodeSet within = over & passed;
    for (const Scope& scope : alternative.spread)
      passed &= tests.emplace_back(passing_spread(cluster, scope, group, within)).nodes;
    closed -= Evaluator(alternative.constraint, cluster, tag).allowed(passed, tags);
  }
  std::vector<RuledOut> by_test;
  for (Passing& test : tests) {
    NodeSet failing = closed - test.nodes;
    if (failing.empty()) continue;
    closed -= failing;
    by_test.push_back({std::move(failing), std::move(test.reason)});
    if (notes != nullptr) notes->push_back(std::move(test.note));
  }
  return by_test;
}

std::vector<RuledOut> with_closed_by_group(std::vector<RuledOut> ruled_out, const Cluster& cluster,
                                           const Resources& size, const Constraint& stage,
                                           const std::string& tag, const TagCounts& tags,
                                           std::vector<std::string>* notes) {
  if (!stage.has_group_terms()) return ruled_out;
  for (auto& closed :
       closed_by_group(cluster, stage, tag, tags, usable_nodes(cluster, size, ruled_out), notes))
    ruled_out.push_back(std::move(closed));
  return ruled_out;
}

NodeSet usable_nodes(const Cluster& cluster, const Resources& size, std::span<const RuledOut> ruled_out) {
  const auto slots = cluster.capacity_slots(size);
  return NodeSet::where(cluster.size(), [&](NodeId node) {
    return slots[node] > 0 && cluster.state(node) == NodeState::kRunning &&
           std::ranges::none_of(ruled_out, [&](const RuledOut& each) { return each.nodes.contains(node); });
  });
}

}  // namespace raddle
