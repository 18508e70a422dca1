#include "raddle/cluster/domains.hpp"

#include <numeric>
#include <unordered_map>
#include <utility>

namespace raddle {

Scope::Scope(std::string_view name) {
  const auto keyword = lowered(name);
  if (keyword == "node") return;
  kind_ = keyword == "rack" ? Kind::kRack : Kind::kAttribute;
  if (is_attribute()) attribute_ = name;
}

std::string_view Scope::name() const {
  if (is_attribute()) return attribute_;
  return is_node() ? "node" : "rack";
}

Domains::Domains(const Cluster& cluster, Scope scope)
    : scope_(std::move(scope)), layout_version_(cluster.layout_version()) {
  if (scope_.is_rack()) {
    of_node_ = cluster.racks_by_node();
    size_ = cluster.rack_count();
    return;
  }
  std::vector<DomainId> of_node(cluster.size());
  if (scope_.is_node()) {
    std::iota(of_node.begin(), of_node.end(), 0);
    size_ = cluster.size();
  } else {
    DomainId values = 0;
    if (const NodesByValue* attribute = cluster.attribute(scope_.name())) {
      for (const auto& [_, nodes] : *attribute) {
        ++values;
        nodes.for_each([&](NodeId node) { of_node[node] = values; });
      }
    }
    // They are numbered again by their first nodes, so that the order of a hash table never shows.
    std::vector<DomainId> ids(values + 1, -1);
    for (DomainId& domain : of_node) {
      if (ids[domain] < 0) ids[domain] = size_++;
      domain = ids[domain];
    }
    lacking_ = ids[0];
  }
  of_node_ = std::make_shared<std::vector<DomainId>>(std::move(of_node));
}

Domains Domains::crossing(const Domains& first, const Domains& second) {
  if (first.size() == 1) return {*second.of_node_, second.size()};
  std::unordered_map<std::int64_t, DomainId> ids;
  std::vector<DomainId> of_node(first.node_count());
  for (NodeId node = 0; node < first.node_count(); ++node) {
    const auto pair = std::int64_t{first.of(node)} * second.size() + second.of(node);
    of_node[node] = ids.try_emplace(pair, static_cast<DomainId>(ids.size())).first->second;
  }
  return {std::move(of_node), static_cast<DomainId>(ids.size())};
}

const std::string* value_in(const Scope& scope, const Node& node) {
  if (scope.is_attribute()) return attribute_of(node, scope.name());
  return scope.is_node() ? &node.host : &node.rack;
}

}  // namespace raddle
