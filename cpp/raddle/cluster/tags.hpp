#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "raddle/cluster/cluster.hpp"
#include "raddle/cluster/domains.hpp"

namespace raddle {

/// How many containers carry one tag: by node, and by the domains of any scope.
///
/// Sums are kept from when they are first asked for, so even reading one column takes one thread at a time.
class TagColumn {
 public:
  [[nodiscard]] std::int32_t on_node(NodeId node) const {
    return node / kPage < std::ssize(page_at_) ? counts_[page_at_[node / kPage] + node % kPage] : 0;
  }

  /// Calls `visit(node, count)` for each count that is not 0, by rising node.
  template <typename Visit>
  void for_each(Visit visit) const {
    for (std::int32_t page = 0; page < std::ssize(page_at_); ++page) {
      if (page_at_[page] == 0) continue;
      for (std::int32_t at = 0; at < kPage; ++at) {
        if (const auto count = counts_[page_at_[page] + at]; count != 0) visit(page * kPage + at, count);
      }
    }
  }

  /// `domains` are those of a scope, in the cluster as it now is.
  [[nodiscard]] std::span<const std::int32_t> by_domain(const SharedDomains& domains) const;

  [[nodiscard]] std::int64_t total() const { return total_; }

  void add(const Cluster& cluster, NodeId node, std::int32_t count);

 private:
  struct Sums {
    SharedDomains domains;
    std::vector<std::int32_t> counts;
  };

  // Most tags are on few nodes, so counts are kept in pages, and the pages never written share the first.
  static constexpr std::int32_t kPage = 64;
  std::vector<std::int32_t> page_at_;  // By page, where it starts in `counts_`.
  std::vector<std::int32_t> counts_;
  std::int64_t total_ = 0;
  mutable std::vector<Sums> sums_;
};

/// The allocation tags of one application.
struct ApplicationTags {
  std::string id;                             ///< As `app-id/` names it.
  std::vector<std::string> application_tags;  ///< As `app-tag/` names it.
  std::map<std::string, TagColumn, std::less<>> columns;
};

/// Where tagged containers are.
struct TagCounts {
  ApplicationTags own;
  std::vector<ApplicationTags> others;

  /// False in a client of YARN, which never shows other applications' tags. A test on them is then left
  /// to the server, and rules no node out.
  bool others_visible = true;

  /// A copy of the counts of our own containers with `tag`.
  [[nodiscard]] TagColumn column_of(const std::string& tag) const {
    const auto found = own.columns.find(tag);
    return found == own.columns.end() ? TagColumn() : found->second;
  }

  /// How many of our own containers with `tag` are on `node`.
  [[nodiscard]] std::int32_t on_node(const std::string& tag, NodeId node) const {
    const auto found = own.columns.find(tag);
    return found == own.columns.end() ? 0 : found->second.on_node(node);
  }

  /// Counts `count` more of our own containers with `tag` on `node`; a negative count takes them away.
  void add(const Cluster& cluster, const std::string& tag, NodeId node, std::int32_t count = 1) {
    own.columns[tag].add(cluster, node, count);
  }
};

}  // namespace raddle
