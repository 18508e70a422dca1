// A plan that is made in slices, held against one that is made whole.

#include "raddle/placement/slices.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "raddle/base/random.hpp"

namespace raddle {
namespace {

struct SlicedCase {
  std::string name;
  std::int32_t workers = 0;
  std::int32_t cores = 0;  // Of each node.
  bool has_hot_hosts = false;
  bool has_whole_files = false;
  bool has_parts = false;
  std::int32_t short_one_in = 4;
};

constexpr std::int32_t kSlicedNodes = 40;
constexpr std::int32_t kSlicedBlocks = 16'000;

Cluster cluster_for(const SlicedCase& shape) {
  std::vector<Node> nodes;
  for (NodeId node = 0; node < kSlicedNodes; ++node) {
    nodes.push_back({.host = "n" + std::to_string(node),
                     .rack = "/r" + std::to_string(node / 8),
                     .capacity = {{"cores", shape.cores}}});
  }
  return Cluster(nodes);
}

/// One block in a hundred is on no node.
std::shared_ptr<const Blocks> blocks_for(const SlicedCase& shape, const Cluster& cluster) {
  constexpr std::int64_t kFull = 3 << 25;
  Random random(1);
  std::vector<Location> locations;
  for (const Node& node : cluster.nodes()) locations.push_back({{node.host}, ""});
  locations.push_back({{"stray"}, "/r0"});
  std::vector<std::int64_t> starts{0};
  std::vector<std::int32_t> replicas;
  std::vector<std::int64_t> lengths;
  std::vector<std::int64_t> held;
  std::vector<std::int32_t> whole_file;
  for (BlockId block = 0; block < kSlicedBlocks; ++block) {
    lengths.push_back(block % shape.short_one_in == 0 ? random.below(kFull) : kFull);
    if (shape.has_whole_files) whole_file.push_back(block % 10 < 2 ? block / 10 : -1);
    for (std::int32_t replica = 0; replica < 3; ++replica) {
      const auto among = shape.has_hot_hosts ? 1 + random.below(kSlicedNodes) : kSlicedNodes;
      replicas.push_back(block % 100 == 7 ? kSlicedNodes : random.below(among));
      if (shape.has_parts) held.push_back(replica < 2 ? lengths.back() / 2 : 0);
    }
    starts.push_back(std::ssize(replicas));
  }
  return std::make_shared<Blocks>(locations, starts, replicas, Contents{lengths, held, whole_file});
}

class Slices : public testing::TestWithParam<SlicedCase> {};

TEST_P(Slices, AreAsEvenAsAWholePlanAndNearlyAsLocal) {
  const Cluster cluster = cluster_for(GetParam());
  const auto blocks = blocks_for(GetParam(), cluster);
  const ReplicaIndex locality(blocks, cluster);
  const PlanRequest request{.count = GetParam().workers, .size = {{"cores", 1}}, .locality = &locality};
  const Plan whole = place(cluster, request);
  const auto [plan, figures] = place_in_slices(cluster, request, *blocks, 4);

  const Pieces& pieces = blocks->pieces();
  std::vector<std::int64_t> load(request.count);
  Reach reach;
  for (PieceId piece = 0; piece < pieces.size(); ++piece) {
    const auto worker = plan.worker_of[pieces.blocks_of(piece).front()];
    load[worker] += pieces.weight(piece);
    for (const BlockId block : pieces.blocks_of(piece)) {
      ASSERT_EQ(plan.worker_of[block], worker);
      if (plan.node_of[worker] != kNoNode) reach += locality.reach(block, plan.node_of[worker]);
    }
  }
  EXPECT_LE(std::ranges::max(load), pieces.limit_for(request.count).even);
  EXPECT_EQ(plan.reach.node_local, reach.node_local);
  EXPECT_EQ(plan.reach.rack_local_bytes, reach.rack_local_bytes);
  EXPECT_EQ(plan.reach.node_local_bytes, reach.node_local_bytes);
  EXPECT_GE(reach.node_local_bytes, whole.reach.node_local_bytes / 100 * 95);

  EXPECT_EQ(describe(plan.explanation), describe(whole.explanation));
  EXPECT_EQ(figures.unmatched_blocks, kSlicedBlocks / 100);
  EXPECT_GE(figures.most_local_bytes, std::max(whole.reach.node_local_bytes, reach.node_local_bytes));
  EXPECT_GE(figures.most_local_blocks, std::max(whole.reach.node_local, reach.node_local));
  EXPECT_LE(figures.most_local_blocks, kSlicedBlocks - figures.unmatched_blocks);
}

INSTANTIATE_TEST_SUITE_P(
    Shapes, Slices,
    testing::Values(SlicedCase{"EveryHost", 40, 4}, SlicedCase{"FewWorkers", 8, 4},
                    SlicedCase{"TooManyWorkers", 50, 1},
                    SlicedCase{.name = "HotHosts", .workers = 40, .cores = 1, .has_hot_hosts = true},
                    SlicedCase{.name = "WholeFiles", .workers = 40, .cores = 4, .has_whole_files = true},
                    SlicedCase{.name = "Parts", .workers = 40, .cores = 4, .has_parts = true},
                    SlicedCase{
                        .name = "OneShortBlock", .workers = 50, .cores = 1, .short_one_in = kSlicedBlocks}),
    [](const auto& each) { return each.param.name; });

TEST(SliceCount, IsOneForBlocksThatAreFew) {
  const SlicedCase shape{"", 40, 4};
  EXPECT_EQ(slices_for(*blocks_for(shape, cluster_for(shape)), 40), 1);
}

}  // namespace
}  // namespace raddle
