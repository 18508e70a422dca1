#include "raddle/cluster/tags.hpp"

#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

namespace raddle {
namespace {

TEST(TagColumn, CountsComeInTheOrderOfTheirNodesHoweverFarApart) {
  Cluster cluster;
  for (int node = 0; node < 300; ++node) cluster.set_node({.host = "n" + std::to_string(node)});
  TagColumn column;
  for (const NodeId node : {299, 64, 0, 63, 130, 64}) column.add(cluster, node, 1);
  column.add(cluster, 130, -1);

  std::vector<std::pair<NodeId, std::int32_t>> counts;
  column.for_each([&](NodeId node, std::int32_t count) { counts.emplace_back(node, count); });
  EXPECT_EQ(counts, (decltype(counts){{0, 1}, {63, 1}, {64, 2}, {299, 1}}));
  EXPECT_EQ(column.on_node(64), 2);
  for (const NodeId without : {1, 130, 192, 298, 5000}) EXPECT_EQ(column.on_node(without), 0);
}

TEST(Cluster, AMoveToAnotherRackChangesNeitherACopyNorEarlierDomains) {
  Cluster cluster({{.host = "a", .rack = "/r1"}, {.host = "b", .rack = "/r1"}, {.host = "c"}});
  const Cluster copy = cluster;
  const Domains before(cluster, Scope("rack"));
  cluster.set_node({.host = "c", .rack = "/r1"});
  EXPECT_EQ(cluster.rack_of(2), 0);
  EXPECT_EQ(copy.rack_of(2), 1);
  EXPECT_EQ(before.of(2), 1);
}

}  // namespace
}  // namespace raddle
