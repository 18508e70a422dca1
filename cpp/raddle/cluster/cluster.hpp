#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "raddle/base/names.hpp"
#include "raddle/cluster/node.hpp"
#include "raddle/cluster/node_set.hpp"

namespace raddle {

/// By each value of one attribute, the nodes that have it.
using NodesByValue = TextMap<SparseNodeSet>;

/// By site and label, the nodes of each partition that has any.
using Partitions = std::map<std::pair<SiteId, std::string>, SparseNodeSet>;

/// The nodes of one or more sites, indexed for planning.
///
/// A host or rack name is unique within a site only: equal names in two sites are different places.
class Cluster {
 public:
  Cluster() = default;

  /// Refuses a host that is listed twice.
  explicit Cluster(std::vector<Node> nodes, const std::vector<SiteRules>& sites = {});

  /// Adds the site, or replaces the rules of the one with its name.
  SiteId set_site(const SiteRules& site);

  /// Adds the node, or replaces the one with its site and host.
  NodeId set_node(Node node);

  /// Gives the id of a node that has gone for good to a new host of the same site.
  void replace_node(NodeId id, Node node);

  void set_state(NodeId node, NodeState state);

  /// Adds `times` x `charge` to what the node uses, stopping at 0.
  void add_used(NodeId node, const Resources& charge, std::int64_t times);

  [[nodiscard]] std::int32_t size() const { return static_cast<std::int32_t>(nodes_.size()); }
  [[nodiscard]] const Node& node(NodeId node) const { return nodes_[node]; }
  [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }
  [[nodiscard]] NodeState state(NodeId node) const { return state_[node]; }

  [[nodiscard]] const std::vector<SiteRules>& sites() const { return sites_; }
  [[nodiscard]] SiteId site_of(NodeId node) const { return site_of_[node]; }

  [[nodiscard]] std::int32_t rack_count() const { return static_cast<std::int32_t>(racks_.size()); }
  [[nodiscard]] RackId rack_of(NodeId node) const { return (*rack_of_)[node]; }

  /// `rack_of` for every node, without a copy. It keeps today's answers if the cluster changes.
  [[nodiscard]] std::shared_ptr<const std::vector<RackId>> racks_by_node() const { return rack_of_; }

  [[nodiscard]] const std::string& rack_name(RackId rack) const { return racks_[rack].name; }
  [[nodiscard]] std::span<const NodeId> nodes_in(RackId rack) const { return racks_[rack].nodes; }
  [[nodiscard]] const SparseNodeSet& node_set_of(RackId rack) const { return racks_[rack].node_set; }

  /// The racks with this name, one for each site that has it.
  [[nodiscard]] std::span<const RackId> racks_named(std::string_view name) const;

  /// The racks that someone means by `name`: on either side, the leading slash may be left out.
  [[nodiscard]] std::vector<RackId> resolve_rack(std::string_view name) const;

  /// The site's node with exactly this host name, in any letter case.
  [[nodiscard]] std::optional<NodeId> find(SiteId site, std::string_view host) const;

  /// The nodes that someone means by `name`: its host or an alias in any letter case, or else a short
  /// name for a long one or the reverse, where only one host matches. One node for each site that has it.
  [[nodiscard]] std::vector<NodeId> resolve(std::string_view name) const;

  /// A small number for a host name. Names that `resolve` could take for each other share it, as do a few
  /// others.
  [[nodiscard]] static std::int32_t key_of(std::string_view name);

  /// False if `resolve` answers for the names with this key as it did at that layout_version().
  [[nodiscard]] bool renamed_since(std::uint64_t version, std::int32_t key) const {
    return renamed_at_[key] > version;
  }

  /// Null if no node has it. As in YARN, `os` and `rm.yarn.io/os` are one attribute.
  [[nodiscard]] const NodesByValue* attribute(std::string_view name) const;

  [[nodiscard]] const Partitions& partitions() const { return partitions_; }

  /// By node, how many workers of `size` its site would fit on it: when empty, and as it is now.
  /// Neither looks at the node's state. Both are 0 where the size is past the site's largest container.
  [[nodiscard]] std::vector<std::int32_t> capacity_slots(const Resources& size) const;
  [[nodiscard]] std::vector<std::int32_t> free_slots(const Resources& size) const;

  /// Changes when a node is added or changes its rack, names, attributes, label or capacity, and when
  /// a site's rules change: whenever what was computed from those is stale. Not for use or state.
  [[nodiscard]] std::uint64_t layout_version() const { return layout_version_; }

 private:
  static constexpr std::size_t kNameKeys = 2048;

  struct Rack {
    std::string name;
    SiteId site;
    std::vector<NodeId> nodes;
    SparseNodeSet node_set;
  };

  SiteId site_named(const std::string& name);
  RackId rack_named(SiteId site, const std::string& name);
  void index(NodeId id);
  void unindex(NodeId id);
  void store(std::vector<std::vector<double>>& columns, NodeId id, const Resources& amounts);
  [[nodiscard]] std::vector<std::int32_t> slots(const Resources& size, bool less_used) const;

  std::vector<Node> nodes_;
  std::vector<SiteRules> sites_;
  std::vector<Rack> racks_;
  std::vector<NodeState> state_;
  std::vector<SiteId> site_of_;
  std::shared_ptr<std::vector<RackId>> rack_of_ =
      std::make_shared<std::vector<RackId>>();  // Copied on write.

  // Node-by-resource matrices, a column for each kind. Doubles divide several times faster than 64-bit
  // integers, and exactly below 2^52.
  Names kinds_;
  std::vector<std::vector<double>> capacity_;
  std::vector<std::vector<double>> used_;

  TextMap<NodesByValue> attributes_;
  Partitions partitions_;
  TextMap<std::vector<RackId>> racks_by_name_;
  TextMap<std::vector<NodeId>> by_name_;        // Hosts and aliases, lowered.
  TextMap<std::vector<NodeId>> by_short_name_;  // The first label of those that have a domain.
  std::uint64_t layout_version_ = 0;
  std::vector<std::uint64_t> renamed_at_ = std::vector<std::uint64_t>(kNameKeys);  // A version, by key.
};

/// An attribute's name without YARN's default prefix.
std::string_view plain_attribute_name(std::string_view name);

/// The node's value of an attribute, under either of its names, or null.
const std::string* attribute_of(const Node& node, std::string_view name);

/// A rack's name without its leading slash.
std::string_view plain_rack_name(std::string_view name);

}  // namespace raddle
