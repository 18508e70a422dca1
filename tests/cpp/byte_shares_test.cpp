#include <gtest/gtest.h>

#include <algorithm>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "raddle/allocator/demand/trades.hpp"
#include "raddle/base/random.hpp"
#include "raddle/placement/dealing.hpp"
#include "raddle/placement/planner.hpp"

namespace raddle {
namespace {

Cluster random_cluster(Random& random) {
  std::vector<Node> nodes;
  for (auto left = 1 + random.below(12); left > 0; --left) {
    nodes.push_back({.host = "n" + std::to_string(nodes.size()),
                     .rack = "/r" + std::to_string(random.below(3)),
                     .capacity = {{"cores", 1 + random.below(9)}}});
  }
  return Cluster(nodes);
}

/// Lengths of one magnitude or of many, with some files whole and perhaps some replicas partial.
std::shared_ptr<const Blocks> random_blocks(const Cluster& cluster, Random& random) {
  std::vector<Location> locations{{{"stray"}, "/r0"}};
  for (const Node& node : cluster.nodes()) locations.push_back({{node.host}, ""});
  std::vector<std::int64_t> starts{0};
  std::vector<std::int32_t> replicas;
  std::vector<std::int64_t> lengths;
  std::vector<std::int64_t> held;
  std::vector<std::int32_t> whole_file;
  const auto count = 2 + random.below(80);
  const auto magnitudes = 1 + random.below(12);
  const bool has_parts = random.chance(0.2);
  const double whole = random.unit();
  for (std::int32_t block = 0; block < count; ++block) {
    const auto length = block + random.below((std::int64_t{1} << 28) >> random.below(magnitudes));
    lengths.push_back(length);
    whole_file.push_back(random.chance(whole) ? random.below(count / 2) : -1);
    for (auto left = random.below(4); left > 0; --left) {
      replicas.push_back(random.below(cluster.size() + 1));
      if (has_parts) held.push_back(length / 3 * random.below(2));
    }
    starts.push_back(std::ssize(replicas));
  }
  return std::make_shared<Blocks>(locations, starts, replicas, Contents{lengths, held, whole_file});
}

void expect_even_and_whole(const Pieces& pieces, std::span<const std::int32_t> worker_of,
                           std::int32_t workers) {
  const auto limit = pieces.limit_for(workers).most;
  std::vector<std::int64_t> load(workers);
  for (PieceId piece = 0; piece < pieces.size(); ++piece) {
    std::set<std::int32_t> readers;
    for (const BlockId block : pieces.blocks_of(piece)) readers.insert(worker_of[block]);
    ASSERT_EQ(readers.size(), 1U);
    load.at(*readers.begin()) += std::min(limit, pieces.weight(piece));
  }
  EXPECT_LE(std::ranges::max(load), limit);
}

TEST(ByteShares, PlansKeepToTheLimitAndTheBound) {
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Cluster cluster = random_cluster(random);
    const ReplicaIndex index(random_blocks(cluster, random), cluster);
    const PlanRequest request{
        .count = 1 + random.below(40), .size = {{"cores", 1 + random.below(3)}}, .locality = &index};
    const Plan plan = place(cluster, request);
    expect_even_and_whole(index.blocks().pieces(), plan.worker_of, request.count);
    EXPECT_LE(plan.reach.node_local_bytes, node_local_bound(cluster, request, plan, Holdings::Unit::kBytes));
  }
}

TEST(ByteShares, TradesOnlyGainAndKeepToTheLimit) {
  std::int32_t gains = 0;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Cluster cluster = random_cluster(random);
    const ReplicaIndex index(random_blocks(cluster, random), cluster);
    const auto workers = 2 + random.below(12);
    allocation::BlockShares shares;
    shares.assign(deal_evenly(index.blocks(), workers));
    for (std::int32_t worker = 0; worker < workers; ++worker) {
      const NodeId node = random.below(cluster.size());
      const auto local = [&] {
        std::int64_t bytes = 0;
        for (const BlockId block : shares.of(worker)) bytes += index.bytes_on(block, node);
        return bytes;
      };
      std::vector<BlockId> offered(index.blocks_on(node).begin(), index.blocks_on(node).end());
      std::erase_if(offered, [&](BlockId block) { return shares.worker_of()[block] <= worker; });
      const auto before = local();
      const auto moves = allocation::trades_for(worker, node, offered, index, shares, workers);
      shares.move(moves);
      EXPECT_EQ(local() > before, !moves.empty());
      gains += moves.empty() ? 0 : 1;
      expect_even_and_whole(index.blocks().pieces(), shares.worker_of(), workers);
    }
    std::size_t listed = 0;
    for (std::int32_t worker = 0; worker < workers; ++worker) listed += shares.of(worker).size();
    EXPECT_EQ(listed, shares.worker_of().size());
  }
  EXPECT_GT(gains, 300);
}

}  // namespace
}  // namespace raddle
