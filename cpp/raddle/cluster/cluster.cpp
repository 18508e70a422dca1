#include "raddle/cluster/cluster.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <iterator>
#include <tuple>
#include <utility>

#include "raddle/base/error.hpp"

namespace raddle {
namespace {

using Amounts = Eigen::Map<const Eigen::ArrayXd>;

/// A host name as it is compared: lowered, and without the dot that ends a name in DNS.
std::string comparable(std::string_view host) {
  while (host.ends_with('.')) host.remove_suffix(1);
  return lowered(host);
}

/// "n1" for "n1.example.com"; empty for a name with no domain and for an IP address.
std::string_view short_name(std::string_view host) {
  const bool is_address = host.find_first_not_of("0123456789.") == std::string_view::npos;
  const auto dot = host.find('.');
  return is_address || dot == std::string_view::npos ? std::string_view() : host.substr(0, dot);
}

std::vector<std::string> names_of(const Node& node) {
  std::vector<std::string> names{comparable(node.host)};
  for (const auto& alias : node.aliases) names.push_back(comparable(alias));
  return names;
}

template <typename Id>
std::span<const Id> listed_under(const TextMap<std::vector<Id>>& index, std::string_view name) {
  const auto found = index.find(name);
  return found == index.end() ? std::span<const Id>() : found->second;
}

void list_once(std::vector<NodeId>& nodes, NodeId node) {
  if (nodes.empty() || nodes.back() != node) nodes.push_back(node);
}

void unlist(TextMap<std::vector<NodeId>>& index, const std::string& name, NodeId node) {
  std::erase(index[name], node);
  if (index[name].empty()) index.erase(name);
}

template <typename Sets>
void take_out(Sets& sets, const typename Sets::key_type& key, NodeId node) {
  const auto found = sets.find(key);
  found->second.erase(node);
  if (found->second.empty()) sets.erase(found);
}

void check(const Node& node) {
  if (node.host.empty()) throw InputError("a node has no host name");
  const auto twice = std::ranges::find_if(node.attributes, [&](const auto& attribute) {
    const auto plain = plain_attribute_name(attribute.first);
    return plain.size() < attribute.first.size() && node.attributes.contains(std::string(plain));
  });
  if (twice == node.attributes.end()) return;
  throw InputError("node " + node.host + " has both " + std::string(plain_attribute_name(twice->first)) +
                   " and " + twice->first + ", which are one attribute");
}

auto layout_of(const Node& node) {
  return std::tie(node.host, node.rack, node.capacity, node.attributes, node.label, node.aliases);
}

}  // namespace

std::string_view plain_attribute_name(std::string_view name) {
  constexpr std::string_view kDefaultPrefix = "rm.yarn.io/";
  return name.starts_with(kDefaultPrefix) ? name.substr(kDefaultPrefix.size()) : name;
}

const std::string* attribute_of(const Node& node, std::string_view name) {
  for (const auto& [own_name, value] : node.attributes) {
    if (plain_attribute_name(own_name) == plain_attribute_name(name)) return &value;
  }
  return nullptr;
}

std::string_view plain_rack_name(std::string_view name) { return name.substr(name.starts_with('/') ? 1 : 0); }

Cluster::Cluster(std::vector<Node> nodes, const std::vector<SiteRules>& sites) {
  check_count("nodes", std::ssize(nodes), kMaxNodes);
  for (const auto& site : sites) set_site(site);
  for (auto& node : nodes) {
    if (find(site_named(node.site), node.host)) throw InputError("host " + node.host + " is listed twice");
    set_node(std::move(node));
  }
}

SiteId Cluster::set_site(const SiteRules& site) {
  const SiteId id = site_named(site.name);
  if (sites_[id] != site) ++layout_version_;
  sites_[id] = site;
  return id;
}

NodeId Cluster::set_node(Node node) {
  check(node);
  const SiteId site = site_named(node.site);
  const auto known = find(site, node.host);
  const NodeId id = known.value_or(size());
  if (!known) {
    check_count("nodes", id + 1, kMaxNodes);
    nodes_.emplace_back();
    state_.emplace_back();
    site_of_.push_back(site);
    for (auto& column : capacity_) column.push_back(0);
    for (auto& column : used_) column.push_back(0);
  }
  const bool layout_changed = layout_of(node) != layout_of(nodes_[id]);
  if (known && layout_changed) unindex(id);
  nodes_[id] = std::move(node);
  if (layout_changed) index(id);
  state_[id] = nodes_[id].state;
  store(used_, id, nodes_[id].used);
  return id;
}

void Cluster::replace_node(NodeId id, Node node) {
  check(node);
  unindex(id);
  nodes_[id] = node;
  index(id);
  set_node(std::move(node));
}

void Cluster::set_state(NodeId node, NodeState state) { state_[node] = nodes_[node].state = state; }

void Cluster::add_used(NodeId node, const Resources& charge, std::int64_t times) {
  auto& used = nodes_[node].used;
  for (const auto& [kind, each] : charge) used[kind] = std::max<std::int64_t>(0, used[kind] + each * times);
  store(used_, node, used);
}

std::span<const RackId> Cluster::racks_named(std::string_view name) const {
  return listed_under(racks_by_name_, name);
}

std::vector<RackId> Cluster::resolve_rack(std::string_view name) const {
  const std::string plain(plain_rack_name(name));
  std::vector<RackId> racks;
  for (const auto& spelling : {"/" + plain, plain}) {
    if (plain_rack_name(spelling) == plain)
      std::ranges::copy(racks_named(spelling), std::back_inserter(racks));
  }
  return racks;
}

std::optional<NodeId> Cluster::find(SiteId site, std::string_view host) const {
  const auto name = comparable(host);
  for (const NodeId id : listed_under(by_name_, name)) {
    if (site_of_[id] == site && comparable(nodes_[id].host) == name) return id;
  }
  return std::nullopt;
}

std::vector<NodeId> Cluster::resolve(std::string_view name) const {
  const auto wanted = comparable(name);
  if (const auto exact = listed_under(by_name_, wanted); !exact.empty()) return {exact.begin(), exact.end()};

  // Two long names with different domains are different hosts, so only one side may be shortened, and a
  // host that has a long name is not found by way of its short alias.
  const auto shortened = short_name(wanted);
  const auto with_domain = listed_under(by_short_name_, shortened.empty() ? wanted : shortened);
  const auto listed = shortened.empty() ? with_domain : listed_under(by_name_, shortened);
  std::vector<NodeId> similar(listed.begin(), listed.end());
  if (!shortened.empty())
    std::erase_if(similar, [&](NodeId id) { return std::ranges::count(with_domain, id) > 0; });
  const bool one_host = std::ranges::all_of(
      similar, [&](NodeId id) { return comparable(nodes_[id].host) == comparable(nodes_[similar[0]].host); });
  return one_host ? similar : std::vector<NodeId>();
}

std::int32_t Cluster::key_of(std::string_view name) {
  const auto whole = comparable(name);
  const auto shortened = short_name(whole);
  return static_cast<std::int32_t>(TextHash()(shortened.empty() ? whole : shortened) % kNameKeys);
}

const NodesByValue* Cluster::attribute(std::string_view name) const {
  const auto found = attributes_.find(plain_attribute_name(name));
  return found == attributes_.end() ? nullptr : &found->second;
}

std::vector<std::int32_t> Cluster::capacity_slots(const Resources& size) const { return slots(size, false); }

std::vector<std::int32_t> Cluster::free_slots(const Resources& size) const { return slots(size, true); }

SiteId Cluster::site_named(const std::string& name) {
  const auto found = std::ranges::find(sites_, name, &SiteRules::name);
  if (found != sites_.end()) return static_cast<SiteId>(found - sites_.begin());
  sites_.push_back({.name = name});
  ++layout_version_;
  return static_cast<SiteId>(sites_.size() - 1);
}

RackId Cluster::rack_named(SiteId site, const std::string& name) {
  auto& named = racks_by_name_[name];
  for (const RackId rack : named) {
    if (racks_[rack].site == site) return rack;
  }
  named.push_back(rack_count());
  racks_.push_back({.name = name, .site = site});
  return named.back();
}

void Cluster::index(NodeId id) {
  ++layout_version_;
  const Node& node = nodes_[id];
  if (rack_of_.use_count() > 1) rack_of_ = std::make_shared<std::vector<RackId>>(*rack_of_);
  rack_of_->resize(nodes_.size());
  const RackId rack = (*rack_of_)[id] = rack_named(site_of_[id], node.rack);
  racks_[rack].nodes.push_back(id);
  racks_[rack].node_set.insert(id);
  partitions_[{site_of_[id], node.label}].insert(id);
  for (const auto& name : names_of(node)) {
    renamed_at_[key_of(name)] = layout_version_;
    list_once(by_name_[name], id);
    if (const auto shortened = short_name(name); !shortened.empty()) {
      list_once(by_short_name_[std::string(shortened)], id);
    }
  }
  for (const auto& [name, value] : node.attributes) {
    attributes_[std::string(plain_attribute_name(name))][value].insert(id);
  }
  store(capacity_, id, node.capacity);
}

void Cluster::unindex(NodeId id) {
  ++layout_version_;
  std::erase(racks_[rack_of(id)].nodes, id);
  racks_[rack_of(id)].node_set.erase(id);
  take_out(partitions_, {site_of_[id], nodes_[id].label}, id);
  for (const auto& name : names_of(nodes_[id])) {
    renamed_at_[key_of(name)] = layout_version_;
    unlist(by_name_, name, id);
    unlist(by_short_name_, std::string(short_name(name)), id);
  }
  for (const auto& [name, value] : nodes_[id].attributes) {
    const auto attribute = attributes_.find(plain_attribute_name(name));
    take_out(attribute->second, value, id);
    if (attribute->second.empty()) attributes_.erase(attribute);
  }
}

void Cluster::store(std::vector<std::vector<double>>& columns, NodeId id, const Resources& amounts) {
  for (auto& column : columns) column[id] = 0;
  for (const auto& [kind, held] : amounts) {
    const auto column = kinds_.intern(kind);
    if (column == std::ssize(capacity_)) {
      capacity_.emplace_back(nodes_.size());
      used_.emplace_back(nodes_.size());
    }
    columns[column][id] = static_cast<double>(held);
  }
}

std::vector<std::int32_t> Cluster::slots(const Resources& size, bool less_used) const {
  const Eigen::Index count = this->size();
  const Eigen::Map<const Eigen::ArrayXi> site_of(site_of_.data(), count);
  std::vector<std::int32_t> result(count);
  Eigen::Map<Eigen::ArrayXi> fitting(result.data(), count);
  for (SiteId site = 0; site < std::ssize(sites_); ++site) {
    if (!sites_[site].admits(size)) continue;
    Eigen::ArrayXd most = Eigen::ArrayXd::Constant(count, kMaxWorkers);
    for (const auto& [kind, each] : sites_[site].charge_for(size)) {
      const auto column = kinds_.find(kind);
      if (!column) {
        most = 0;
        break;
      }
      const Amounts capacity(capacity_[*column].data(), count);
      const Amounts used(used_[*column].data(), count);
      most = most.min((capacity - used * (less_used ? 1.0 : 0.0)) / static_cast<double>(each));
    }
    fitting = (site_of == site).select(most.max(0.0).cast<int>(), fitting);
  }
  return result;
}

}  // namespace raddle
