#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "raddle/cluster/cluster.hpp"

namespace raddle {

/// What containers are counted by: their node, its rack, or its value of an attribute.
class Scope {
 public:
  /// The node.
  Scope() = default;

  /// "node" or "rack" in any letter case. Anything else names an attribute.
  explicit Scope(std::string_view name);

  [[nodiscard]] bool is_node() const { return kind_ == Kind::kNode; }
  [[nodiscard]] bool is_rack() const { return kind_ == Kind::kRack; }
  [[nodiscard]] bool is_attribute() const { return kind_ == Kind::kAttribute; }
  [[nodiscard]] std::string_view name() const;

  auto operator<=>(const Scope&) const = default;

 private:
  enum class Kind : std::uint8_t { kNode, kRack, kAttribute };

  Kind kind_ = Kind::kNode;
  std::string attribute_;
};

using DomainId = std::int32_t;

/// A partition of a cluster's nodes, such as a scope's: one domain for each of its values.
///
/// A rack lies in one site, while an attribute's value is one domain in all sites. Valid while the cluster's
/// layout_version() stays.
class Domains {
 public:
  Domains(const Cluster& cluster, Scope scope);

  /// Of no scope. `of_node` has ids below `size`.
  Domains(std::vector<DomainId> of_node, DomainId size)
      : of_node_(std::make_shared<std::vector<DomainId>>(std::move(of_node))), size_(size) {}

  /// Two nodes share a domain if they do in both of these.
  static Domains crossing(const Domains& first, const Domains& second);

  [[nodiscard]] DomainId of(NodeId node) const { return (*of_node_)[node]; }
  [[nodiscard]] DomainId size() const { return size_; }
  [[nodiscard]] std::int32_t node_count() const { return static_cast<std::int32_t>(of_node_->size()); }

  /// The nodes that lack the attribute have one domain, which stands for no value.
  [[nodiscard]] bool is_value(DomainId domain) const { return domain != lacking_; }
  [[nodiscard]] bool has_value(NodeId node) const { return is_value(of(node)); }

  [[nodiscard]] const Scope& scope() const { return scope_; }
  [[nodiscard]] std::uint64_t layout_version() const { return layout_version_; }

 private:
  Scope scope_;
  std::uint64_t layout_version_ = 0;
  std::shared_ptr<const std::vector<DomainId>> of_node_;  // For racks, it is the cluster's own.
  DomainId size_ = 0;
  DomainId lacking_ = -1;
};

using SharedDomains = std::shared_ptr<const Domains>;

/// The node's host, rack or value of the attribute. Null if it lacks that.
const std::string* value_in(const Scope& scope, const Node& node);

}  // namespace raddle
