#include "raddle/constraint/nodes_matching.hpp"

#include "raddle/constraint/version.hpp"

namespace raddle {

NodeSet nodes_matching(const Cluster& cluster, const ConstraintTerm& test) {
  NodeSet nodes(cluster.size());
  const auto add = [&](const auto& sets, const auto& key) {
    if (const auto found = sets.find(key); found != sets.end()) found->second.add_to(nodes);
  };
  const bool compares = test.kind == ConstraintKind::kCompare;
  const auto passing = compares ? values_passing(cluster, test) : std::vector<std::string>();
  for (const auto& value : compares ? passing : test.values) {
    if (test.kind == ConstraintKind::kHosts) {
      for (const NodeId node : cluster.resolve(value)) nodes.insert(node);
    } else if (test.kind == ConstraintKind::kRacks) {
      for (const RackId rack : cluster.resolve_rack(value)) cluster.node_set_of(rack).add_to(nodes);
    } else if (test.name == kPartitionKey) {
      for (SiteId site = 0; site < std::ssize(cluster.sites()); ++site)
        add(cluster.partitions(), std::pair(site, value));
    } else if (const NodesByValue* attribute = cluster.attribute(test.name)) {
      add(*attribute, value);
    }
  }
  return nodes;
}

std::vector<std::string> values_passing(const Cluster& cluster, const ConstraintTerm& comparison) {
  std::vector<std::string> values;
  const NodesByValue* attribute = cluster.attribute(comparison.name);
  if (attribute == nullptr) return values;
  for (const auto& [value, _] : *attribute) {
    if (!is_version(value)) continue;
    const auto order = compare_versions(value, comparison.values.front());
    const bool is_past_cut = cuts_above(comparison.relation) ? std::is_gt(order) : std::is_gteq(order);
    if (is_past_cut == is_lower_bound(comparison.relation)) values.push_back(value);
  }
  return values;
}

NodeSet nodes_in_scope(const Cluster& cluster, const Scope& scope) {
  if (!scope.is_attribute()) return NodeSet::all(cluster.size());
  NodeSet nodes(cluster.size());
  if (const NodesByValue* attribute = cluster.attribute(scope.name())) {
    for (const auto& [_, having] : *attribute) having.add_to(nodes);
  }
  return nodes;
}

}  // namespace raddle
