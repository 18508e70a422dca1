#include "raddle/placement/replica_index.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "raddle/placement/parallel.hpp"

namespace raddle {
namespace {

// Once one block in this many has been reindexed, all are indexed anew. That is quicker than reindexing so
// many at once, and takes back the space of replaced rows.
constexpr std::int32_t kReindexedOneIn = 4;

/// The nodes that its first known name means.
std::vector<NodeId> nodes_at(const Location& location, const Cluster& cluster) {
  for (const auto& name : location.names) {
    if (auto nodes = cluster.resolve(name); !nodes.empty()) return nodes;
  }
  return {};
}

/// Its racks, if it is none of the nodes.
std::vector<RackId> stray_racks_at(const Location& location, std::span<const NodeId> nodes,
                                   const Cluster& cluster) {
  return nodes.empty() && !location.rack.empty() ? cluster.resolve_rack(location.rack)
                                                 : std::vector<RackId>();
}

}  // namespace

/// Calls `visit(node)` once for each node with a replica. `last_listed_for` is by node, and has no such block
/// yet.
template <typename Visit>
void ReplicaIndex::for_each_holder(BlockId block, std::span<BlockId> last_listed_for, Visit visit) const {
  for_each_replica(block, [&](std::int32_t location, std::int64_t) {
    for (const NodeId node : nodes_at_[location]) {
      if (std::exchange(last_listed_for[node], block) != block) visit(node);
    }
  });
}

ReplicaIndex::ReplicaIndex(std::shared_ptr<const Blocks> blocks, const Cluster& cluster)
    : blocks_(std::move(blocks)), stray_blocks_(blocks_->locations().size()) {
  take_layout(cluster);
  constexpr std::int64_t kStepsPerName = 40;
  const auto& locations = blocks_->locations();
  const auto count = static_cast<std::int32_t>(locations.size());
  std::vector<std::vector<NodeId>> found(count);
  in_parallel(count, count * kStepsPerName, [&](std::int32_t begin, std::int32_t end) {
    for (auto at = begin; at < end; ++at) found[at] = nodes_at(locations[at], cluster);
  });
  for (std::int32_t at = 0; at < count; ++at) {
    for (const auto& name : locations[at].names) name_keys_.push(Cluster::key_of(name));
    for (const NodeId node : found[at]) nodes_at_.push(node);
    for (const RackId rack : stray_racks_at(locations[at], found[at], cluster)) stray_racks_.push(rack);
    for (Rows* rows : {&name_keys_, &nodes_at_, &stray_racks_}) rows->end_row();
  }
  index_blocks();
}

void ReplicaIndex::index_blocks() {
  auto most_entries = blocks_->replica_count();
  bool each_is_one_node = true;
  for (std::int32_t at = 0; at < nodes_at_.size(); ++at)
    each_is_one_node = each_is_one_node && nodes_at_.length(at) == 1;
  for (BlockId block = 0; !each_is_one_node && block < blocks_->size(); ++block) {
    for (const auto location : blocks_->replicas_of(block)) {
      if (nodes_at_.length(location) == 0) stray_blocks_[location].push_back(block);
      most_entries += nodes_at_.length(location) - 1;
    }
  }

  std::vector<BlockId> last_listed_for(rack_of_.size(), -1);
  std::int32_t unmatched = 0;
  Rows rows = Rows::written_by(blocks_->size(), most_entries, [&](BlockId block, NodeId* start) {
    NodeId* out = start;
    for_each_holder(block, last_listed_for, [&](NodeId node) { *out++ = node; });
    unmatched += out == start ? 1 : 0;
    return out;
  });
  unmatched_blocks_ = unmatched;
  replicas_ = Bipartite(std::move(rows), static_cast<std::int32_t>(rack_of_.size()));
}

void ReplicaIndex::follow(const Cluster& cluster) {
  const auto is_renamed = [&](std::int32_t key) { return cluster.renamed_since(layout_version_, key); };
  std::vector<BlockId> blocks;
  std::vector<NodeId> nodes;
  for (std::int32_t at = 0; at < nodes_at_.size(); ++at) {
    const Location& location = blocks_->locations()[at];
    const auto before = nodes_at_[at];
    if (before.empty() && cluster.rack_count() != rack_count_)
      stray_racks_.replace(at, stray_racks_at(location, before, cluster));
    if (std::ranges::none_of(name_keys_[at], is_renamed)) continue;
    const auto now = nodes_at(location, cluster);
    if (std::ranges::equal(before, now)) continue;

    auto& held = stray_blocks_[at];
    if (!before.empty()) held.assign(blocks_on(before[0]).begin(), blocks_on(before[0]).end());
    reindexed_ += 1 + std::ssize(held);
    if (reindexed_ > block_count() / kReindexedOneIn) {
      *this = ReplicaIndex(blocks_, cluster);
      return;
    }
    blocks.insert(blocks.end(), held.begin(), held.end());
    if (!now.empty()) held = std::vector<BlockId>();
    for (const auto some : {before, std::span(now)}) nodes.insert(nodes.end(), some.begin(), some.end());
    nodes_at_.replace(at, now);
    stray_racks_.replace(at, stray_racks_at(location, now, cluster));
  }
  take_layout(cluster);
  while (replicas_.items_of.size() < cluster.size()) replicas_.items_of.end_row();
  std::ranges::sort(blocks);
  blocks.erase(std::unique(blocks.begin(), blocks.end()), blocks.end());
  reindex(blocks, nodes);
}

void ReplicaIndex::take_layout(const Cluster& cluster) {
  layout_version_ = cluster.layout_version();
  rack_count_ = cluster.rack_count();
  rack_of_.resize(cluster.size());
  for (NodeId node = 0; node < cluster.size(); ++node) rack_of_[node] = cluster.rack_of(node);
}

/// Rewrites the rows of `blocks`, which rise, and of `nodes`, the only ones to have gained or lost any of
/// them.
void ReplicaIndex::reindex(std::span<const BlockId> blocks, std::span<const NodeId> nodes) {
  std::map<NodeId, std::vector<BlockId>> now_on;
  for (const NodeId node : nodes) now_on.try_emplace(node);
  std::vector<BlockId> last_listed_for(rack_of_.size(), -1);
  std::vector<NodeId> row;
  for (const BlockId block : blocks) {
    row.clear();
    for_each_holder(block, last_listed_for, [&](NodeId node) {
      row.push_back(node);
      if (const auto found = now_on.find(node); found != now_on.end()) found->second.push_back(block);
    });
    unmatched_blocks_ += (row.empty() ? 1 : 0) - (nodes_of(block).empty() ? 1 : 0);
    replicas_.bins_of.replace(block, row);
  }
  for (auto& [node, held] : now_on) {
    std::ranges::copy_if(blocks_on(node), std::back_inserter(held),
                         [&](BlockId block) { return !std::ranges::binary_search(blocks, block); });
    std::ranges::sort(held);
    replicas_.items_of.replace(node, held);
  }
}

Bipartite ReplicaIndex::by_rack(std::span<const BlockId> blocks) const {
  Rows rows;
  std::vector<BlockId> last_listed_for(rack_count_, -1);
  for (const BlockId block : blocks) {
    for_each_rack(block, [&](RackId rack) {
      if (std::exchange(last_listed_for[rack], block) != block) rows.push(rack);
    });
    rows.end_row();
  }
  return {std::move(rows), rack_count_};
}

bool ReplicaIndex::on_node(BlockId block, NodeId node) const {
  const auto nodes = nodes_of(block);
  return std::ranges::find(nodes, node) != nodes.end();
}

bool ReplicaIndex::in_rack(BlockId block, RackId rack) const {
  bool found = false;
  for_each_rack(block, [&](RackId holder) { found = found || holder == rack; });
  return found;
}

std::int64_t ReplicaIndex::bytes_on(BlockId block, NodeId node) const {
  if (!blocks_->has_parts()) return on_node(block, node) ? blocks_->length(block) : 0;
  std::int64_t sum = 0;
  for_each_replica(block, [&](std::int32_t location, std::int64_t bytes) {
    if (std::ranges::count(nodes_at_[location], node) > 0)
      sum = std::min(sum + bytes, blocks_->length(block));
  });
  return sum;
}

std::int64_t ReplicaIndex::total_pull() const {
  if (blocks_->count_alike()) return block_count();
  return block_count() + blocks_->total_bytes().value_or(block_count() * blocks_->length(0));
}

Reach ReplicaIndex::reach(BlockId block, NodeId node) const {
  const RackId rack = rack_of_[node];
  const auto length = blocks_->length(block);
  Reach reach{.node_local = on_node(block, node) ? 1 : 0};
  reach.rack_local = reach.node_local == 0 && in_rack(block, rack) ? 1 : 0;
  if (!blocks_->has_parts())
    return {reach.node_local, reach.rack_local, reach.node_local * length, reach.rack_local * length};

  std::int64_t on_rack = 0;
  for_each_replica(block, [&](std::int32_t location, std::int64_t bytes) {
    if (std::ranges::any_of(nodes_at_[location], [&](NodeId holder) { return rack_of_[holder] == rack; }) ||
        std::ranges::count(stray_racks_[location], rack) > 0) {
      on_rack = std::min(on_rack + bytes, length);
    }
  });
  reach.node_local_bytes = bytes_on(block, node);
  reach.rack_local_bytes = on_rack - reach.node_local_bytes;
  return reach;
}

}  // namespace raddle
