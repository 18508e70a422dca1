#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "raddle/cluster/blocks.hpp"
#include "raddle/cluster/cluster.hpp"
#include "raddle/placement/rows.hpp"

namespace raddle {

/// How near some blocks are to their workers. An erasure-coded block counts as node-local if any of it is.
struct Reach {
  std::int32_t node_local = 0;
  std::int32_t rack_local = 0;  ///< On the rack, but not the node.
  std::int64_t node_local_bytes = 0;
  std::int64_t rack_local_bytes = 0;

  Reach& operator+=(const Reach& more) {
    node_local += more.node_local;
    rack_local += more.rack_local;
    node_local_bytes += more.node_local_bytes;
    rack_local_bytes += more.rack_local_bytes;
    return *this;
  }
};

/// Blocks joined with a cluster. It is valid while the cluster's layout_version() stays, and again after
/// `follow`.
class ReplicaIndex {
 public:
  ReplicaIndex(std::shared_ptr<const Blocks> blocks, const Cluster& cluster);

  /// Of no blocks.
  explicit ReplicaIndex(const Cluster& cluster) : ReplicaIndex(std::make_shared<Blocks>(), cluster) {}

  /// Becomes what a new one would be, now that the same cluster's layout has changed. It works only on the
  /// blocks of hosts that have come or gone, unless those are many.
  void follow(const Cluster& cluster);

  [[nodiscard]] const Blocks& blocks() const { return *blocks_; }
  [[nodiscard]] std::int32_t block_count() const { return replicas_.bins_of.size(); }

  /// The nodes that hold a replica, each once. A part that is only parity is none.
  [[nodiscard]] std::span<const NodeId> nodes_of(BlockId block) const { return replicas_.bins_of[block]; }
  [[nodiscard]] std::span<const BlockId> blocks_on(NodeId node) const { return replicas_.items_of[node]; }

  /// Blocks as items, nodes as bins.
  [[nodiscard]] const Bipartite& replicas() const { return replicas_; }

  /// Calls `visit(rack)` for the rack of each replica, also of those on hosts that are not nodes. Racks may
  /// repeat.
  template <typename Visit>
  void for_each_rack(BlockId block, Visit visit) const {
    for (const NodeId node : nodes_of(block)) visit(rack_of_[node]);
    if (!has_strays()) return;
    for_each_replica(block, [&](std::int32_t location, std::int64_t) {
      for (const RackId rack : stray_racks_[location]) visit(rack);
    });
  }

  /// Whether any replica is in a rack of the cluster without being on a node.
  [[nodiscard]] bool has_strays() const { return stray_racks_.entry_count() > 0; }

  /// Those blocks, by their position, as items, and racks as bins.
  [[nodiscard]] Bipartite by_rack(std::span<const BlockId> blocks) const;

  [[nodiscard]] bool on_node(BlockId block, NodeId node) const;
  [[nodiscard]] bool in_rack(BlockId block, RackId rack) const;

  /// How much of the block the node has. For one of `nodes_of(block)`, the second is quicker.
  [[nodiscard]] std::int64_t bytes_on(BlockId block, NodeId node) const;
  [[nodiscard]] std::int64_t bytes_on_holder(BlockId block, NodeId node) const {
    return blocks_->has_parts() ? bytes_on(block, node) : blocks_->length(block);
  }

  /// How strongly the block draws its worker: to one of `nodes_of(block)`, or to a rack. It is 1 where blocks
  /// count alike, and otherwise 1 more than the bytes.
  [[nodiscard]] std::int64_t pull_of(BlockId block, NodeId node) const {
    return blocks_->count_alike() ? 1 : 1 + bytes_on_holder(block, node);
  }
  [[nodiscard]] std::int64_t pull_of(BlockId block) const {
    return blocks_->count_alike() ? 1 : 1 + blocks_->length(block);
  }
  [[nodiscard]] std::int64_t total_pull() const;

  /// Of the block, for a worker on the node.
  [[nodiscard]] Reach reach(BlockId block, NodeId node) const;

  /// Blocks none of whose replicas is on a node.
  [[nodiscard]] std::int32_t unmatched_blocks() const { return unmatched_blocks_; }

 private:
  /// Calls `visit(location, bytes)` for each replica, except those that are parity.
  template <typename Visit>
  void for_each_replica(BlockId block, Visit visit) const {
    const auto locations = blocks_->replicas_of(block);
    const auto length = blocks_->length(block);
    const bool has_parts = blocks_->has_parts();
    for (std::size_t replica = 0; replica < locations.size(); ++replica) {
      const auto bytes = has_parts ? blocks_->held(block, replica) : length;
      if (!has_parts || bytes > 0 || length == 0) visit(locations[replica], bytes);
    }
  }

  void take_layout(const Cluster& cluster);
  void index_blocks();
  template <typename Visit>
  void for_each_holder(BlockId block, std::span<BlockId> last_listed_for, Visit visit) const;
  void reindex(std::span<const BlockId> blocks, std::span<const NodeId> nodes);

  std::shared_ptr<const Blocks> blocks_;

  // By location. A stray is one that is not a node.
  Rows name_keys_;
  Rows nodes_at_;
  Rows stray_racks_;
  std::vector<std::vector<BlockId>> stray_blocks_;  // All that it holds, and perhaps others.

  Bipartite replicas_;
  std::uint64_t layout_version_ = 0;
  std::vector<RackId> rack_of_;
  std::int32_t rack_count_ = 0;
  std::int32_t unmatched_blocks_ = 0;
  std::int64_t reindexed_ = 0;  // Blocks, since all were indexed.
};

}  // namespace raddle
