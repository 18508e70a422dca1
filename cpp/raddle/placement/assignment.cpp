#include "raddle/placement/assignment.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <queue>
#include <utility>

#include "raddle/placement/vacancies.hpp"

namespace raddle {
namespace {

constexpr std::int32_t kNone = Matching::kUnseated;

/// For each number below `groups`, the indexes whose `group_of` it is. Those of group kNone are left out.
Rows grouped(std::size_t count, std::int32_t groups,
             const std::function<std::int32_t(std::int32_t)>& group_of) {
  Rows rows;
  rows.reserve(count, count);
  for (std::int32_t index = 0; std::cmp_less(index, count); ++index) {
    if (const auto group = group_of(index); group != kNone) rows.push(group);
    rows.end_row();
  }
  return rows.transposed(groups);
}

class Assigner {
 public:
  Assigner(const Cluster& cluster, const ReplicaIndex& locality, std::span<const NodeId> node_of,
           std::int32_t share, Matching matching, Effort& effort)
      : cluster_(cluster),
        locality_(locality),
        node_of_(node_of),
        share_(share),
        effort_(effort),
        on_nodes_(std::move(matching)),
        workers_on_(grouped(node_of.size(), cluster.size(), [&](auto worker) { return node_of[worker]; })),
        rack_blocks_(cluster.rack_count()),
        load_(node_of.size()) {}

  Assignment run() {
    on_nodes_.maximise();
    occupy_idle_workers();
    result_.worker_of.assign(locality_.block_count(), kNone);
    if (on_nodes_.size() < locality_.block_count()) {
      match_on_racks();
      bring_seats_to_racks();
    }
    deal_on_nodes();
    deal_on_racks();
    deal_the_rest();
    result_.reach.node_local_bytes = result_.reach.node_local * locality_.blocks().length(0);
    result_.reach.rack_local_bytes = result_.reach.rack_local * locality_.blocks().length(0);
    return std::move(result_);
  }

 private:
  /// Workers on the node for whom it has no block.
  [[nodiscard]] std::int32_t idle_on(NodeId node) const {
    return std::max(0, workers_on_.length(node) - on_nodes_.load(node));
  }

  /// Loads never fall as a matching grows, so one begun with a seat for each worker leaves the fewest idle.
  void occupy_idle_workers() {
    bool worth_it = false;
    for (NodeId node = 0; node < cluster_.size(); ++node) {
      worth_it =
          worth_it || (idle_on(node) > 0 && std::ssize(locality_.blocks_on(node)) > on_nodes_.load(node));
    }
    if (!worth_it || share_ == 1) return;
    on_nodes_ = Matching(locality_.replicas(), effort_);
    for (const auto each : {1, share_}) {
      for (NodeId node = 0; node < cluster_.size(); ++node)
        on_nodes_.set_seats(node, each * workers_on_.length(node));
      on_nodes_.maximise();
    }
  }

  /// The blocks that some maximum matching leaves off the nodes: the unseated, and those that they could
  /// displace.
  [[nodiscard]] std::vector<BlockId> contested_blocks() const {
    auto blocks = on_nodes_.unseated();
    std::vector<bool> reached(cluster_.size());
    for (std::size_t next = 0; next < blocks.size(); ++next) {
      for (const NodeId node : locality_.nodes_of(blocks[next])) {
        if (on_nodes_.seats(node) == 0 || reached[node]) continue;
        reached[node] = true;
        for (const BlockId block : locality_.blocks_on(node)) {
          if (on_nodes_.bin_of(block) == node) blocks.push_back(block);
        }
      }
      effort_.spend(4);
    }
    return blocks;
  }

  /// Bins are the nodes with workers, and after the nodes the racks with spare seats.
  [[nodiscard]] Bipartite on_nodes_and_racks(std::span<const BlockId> blocks,
                                             std::span<const std::int32_t> spare_in_rack) const {
    Rows rows;
    std::vector<BlockId> last_listed_for(cluster_.rack_count(), kNone);
    for (const BlockId block : blocks) {
      for (const NodeId node : locality_.nodes_of(block)) {
        if (on_nodes_.seats(node) > 0) rows.push(node);
      }
      locality_.for_each_rack(block, [&](RackId rack) {
        if (spare_in_rack[rack] == 0 || std::exchange(last_listed_for[rack], block) == block) return;
        rows.push(cluster_.size() + rack);
      });
      rows.end_row();
      effort_.spend(8);
    }
    return {std::move(rows), cluster_.size() + cluster_.rack_count()};
  }

  /// Fills the racks' spare seats. A node may trade one block for another to help, but keeps its load.
  void match_on_racks() {
    std::vector<std::int32_t> idle(cluster_.rack_count());
    std::vector<std::int32_t> spare(cluster_.rack_count());
    for (NodeId node = 0; node < cluster_.size(); ++node) {
      idle[cluster_.rack_of(node)] += idle_on(node);
      spare[cluster_.rack_of(node)] += on_nodes_.spare(node);
    }
    if (std::reduce(spare.begin(), spare.end()) == 0) return;

    const auto blocks = contested_blocks();
    const auto graph = on_nodes_and_racks(blocks, spare);
    Matching both(graph, effort_);
    for (std::int32_t item = 0; item < std::ssize(blocks); ++item)
      both.seat(item, on_nodes_.bin_of(blocks[item]));
    for (NodeId node = 0; node < cluster_.size(); ++node) both.set_seats(node, both.load(node));
    for (const auto* seats : {&idle, &spare}) {
      for (RackId rack = 0; rack < cluster_.rack_count(); ++rack)
        both.set_seats(cluster_.size() + rack, (*seats)[rack]);
      both.maximise();
    }
    for (std::int32_t item = 0; item < std::ssize(blocks); ++item) {
      const auto bin = both.bin_of(item);
      const bool on_rack = bin >= cluster_.size();
      on_nodes_.seat(blocks[item], on_rack ? kNone : bin);
      if (on_rack) rack_blocks_[bin - cluster_.size()].push_back(blocks[item]);
    }
  }

  /// Takes out of the node matching the seats that rack-local blocks have got. Returns how many remain spare.
  std::int32_t reserve_rack_seats() {
    std::int32_t spare = 0;
    for (RackId rack = 0; rack < cluster_.rack_count(); ++rack) {
      auto wanted = static_cast<std::int32_t>(rack_blocks_[rack].size());
      for (const NodeId node : cluster_.nodes_in(rack)) {
        const auto taken = std::min(wanted, on_nodes_.spare(node));
        on_nodes_.set_seats(node, on_nodes_.seats(node) - taken);
        wanted -= taken;
        spare += on_nodes_.spare(node);
      }
    }
    return spare;
  }

  /// The blocks that no node or rack serves yet.
  [[nodiscard]] std::vector<BlockId> stranded_blocks() const {
    std::vector<bool> on_rack(locality_.block_count());
    for (const auto& blocks : rack_blocks_) {
      for (const BlockId block : blocks) on_rack[block] = true;
    }
    auto blocks = on_nodes_.unseated();
    std::erase_if(blocks, [&](BlockId block) { return on_rack[block]; });
    return blocks;
  }

  /// Moves node-local blocks to other replicas, so that seats spare elsewhere come to the racks that want
  /// them.
  void bring_seats_to_racks() {
    if (reserve_rack_seats() == 0) return;
    const auto blocks = stranded_blocks();
    const auto graph = locality_.by_rack(blocks);
    Matching on_racks(graph, effort_);
    take_vacancies(
        on_nodes_, [&](NodeId node) { return on_racks.waiting(cluster_.rack_of(node)) > 0; },
        [&](NodeId node) { on_racks.add_seats_directly(cluster_.rack_of(node), 1); }, effort_);
    for (std::int32_t item = 0; item < std::ssize(blocks); ++item) {
      if (const RackId rack = on_racks.bin_of(item); rack != kNone)
        rack_blocks_[rack].push_back(blocks[item]);
    }
  }

  void give(BlockId block, std::int32_t worker) {
    result_.worker_of[block] = worker;
    ++load_[worker];
  }

  /// Gives each block to the one of `workers` who has the fewest.
  void deal(std::span<const BlockId> blocks, std::span<const std::int32_t> workers) {
    if (blocks.empty()) return;
    using Entry = std::pair<std::int32_t, std::int32_t>;
    std::priority_queue<Entry, std::vector<Entry>, std::greater<>> by_load;
    for (const auto worker : workers) {
      if (load_[worker] < share_) by_load.emplace(load_[worker], worker);
    }
    for (const BlockId block : blocks) {
      const auto worker = by_load.top().second;
      by_load.pop();
      give(block, worker);
      if (load_[worker] < share_) by_load.emplace(load_[worker], worker);
      effort_.spend(10);
    }
  }

  void deal_on_nodes() {
    std::vector<std::int32_t> turn(cluster_.size());
    for (BlockId block = 0; block < locality_.block_count(); ++block) {
      const NodeId node = on_nodes_.bin_of(block);
      if (node == kNone) continue;
      const auto workers = workers_on_[node];
      give(block, workers[turn[node]]);
      turn[node] = (turn[node] + 1) * static_cast<std::int32_t>(turn[node] + 1 < std::ssize(workers));
    }
    result_.reach.node_local = on_nodes_.size();
  }

  void deal_on_racks() {
    const Rows workers_in = grouped(node_of_.size(), cluster_.rack_count(), [&](auto worker) {
      return node_of_[worker] == kNoNode ? kNone : cluster_.rack_of(node_of_[worker]);
    });
    for (RackId rack = 0; rack < cluster_.rack_count(); ++rack) {
      deal(rack_blocks_[rack], workers_in[rack]);
      result_.reach.rack_local += static_cast<std::int32_t>(rack_blocks_[rack].size());
    }
  }

  void deal_the_rest() {
    auto blocks = on_nodes_.unseated();
    std::erase_if(blocks, [&](BlockId block) { return result_.worker_of[block] != kNone; });
    std::vector<std::int32_t> workers(node_of_.size());
    std::iota(workers.begin(), workers.end(), 0);
    deal(blocks, workers);
  }

  const Cluster& cluster_;
  const ReplicaIndex& locality_;
  std::span<const NodeId> node_of_;
  std::int32_t share_;
  Effort& effort_;

  Matching on_nodes_;
  Rows workers_on_;                                // By node.
  std::vector<std::vector<BlockId>> rack_blocks_;  // By rack, what it serves off the nodes.
  std::vector<std::int32_t> load_;                 // By worker.
  Assignment result_;
};

}  // namespace

Assignment assign_blocks(const Cluster& cluster, const ReplicaIndex& locality,
                         std::span<const NodeId> node_of, std::int32_t share, Matching matching,
                         Effort& effort) {
  return Assigner(cluster, locality, node_of, share, std::move(matching), effort).run();
}

}  // namespace raddle
