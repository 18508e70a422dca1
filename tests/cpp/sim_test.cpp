// The embedded manager against what a real ResourceManager was seen to do, the world's short cuts, and what
// runs on several threads.

#include <gtest/gtest.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <thread>

#include "raddle/constraint/parser.hpp"
#include "raddle/placement/planner.hpp"
#include "raddle/sim/scenario.hpp"

namespace raddle::sim {
namespace {

using namespace std::chrono_literals;
using Hosts = std::vector<std::string>;

const Resources kSize{{"cores", 1}, {"memory", 1024}};

/// n0, n2 and so on are on /r0, the others on /r1.
std::vector<Node> nodes(int count, std::int64_t gibibytes = 64) {
  std::vector<Node> made;
  for (int node = 0; node < count; ++node) {
    made.push_back({.host = "n" + std::to_string(node),
                    .rack = "/r" + std::to_string(node % 2),
                    .capacity = {{"cores", 64}, {"memory", 1024 * gibibytes}}});
  }
  return made;
}

Ask ask(AskId id, std::vector<AskRow> rows, Resources size = kSize) {
  return {id, 1, std::move(size), "", std::move(rows)};
}
Ask anywhere(AskId id, int count) { return ask(id, {{"*", count}}); }
Ask exactly(AskId id, const std::string& host, const std::string& rack, int count = 1) {
  return ask(id, {{host, count}, {rack, count, false}, {"*", count, false}});
}

struct Master : EmbeddedManager {
  explicit Master(const std::vector<Node>& all = nodes(4), ManagerSettings settings = {})
      : EmbeddedManager(std::move(settings), all) {
    register_master();
  }

  std::vector<Grant> collect() {
    settle();
    return allocate({}).grants;
  }

  Hosts hosts_for(const Call& call) {
    allocate(call);
    Hosts hosts;
    for (const auto& grant : collect()) hosts.push_back(grant.host);
    std::ranges::sort(hosts);
    return hosts;
  }

  std::size_t one_round() {
    for (NodeId node = 0; node < cluster().size(); ++node) offer(node);
    return allocate({}).grants.size();
  }
};

TEST(EmbeddedManager, AHeartbeatGivesOneOffRackContainerButManyOnTheHost) {
  Master master;
  master.allocate({.asks = {anywhere(1, 32)}});
  for (int round = 0; round < 8; ++round) EXPECT_EQ(master.one_round(), 4U);
  master.allocate({.asks = {exactly(2, "n1", "/r1", 20)}});
  EXPECT_EQ(master.one_round(), 20U);
  EXPECT_TRUE(master.requests().all().empty());
}

TEST(EmbeddedManager, AStrictAskThatCannotBeMetWaitsSilentlyAndHidesNothing) {
  Master master;
  const Call call{
      .asks = {exactly(1, "n1", "/r0"), exactly(2, "unknown", "/r0"), ask(3, {{"n1", 1}, {"*", 1, false}}),
               ask(4, {{"n1", 1}, {"/r1", 1, false}}), exactly(5, "n2", "/r0"), exactly(6, "n3", "/r1")},
      .exclude = {"n2"}};
  EXPECT_EQ(master.hosts_for(call), Hosts{"n3"});
  EXPECT_EQ(master.hosts_for({.readmit = {"n2"}}), Hosts{"n2"});
}

TEST(EmbeddedManager, TheTotalCapsHostRowsAndLeavesTheOthersStanding) {
  Master master;
  const Ask either = ask(1, {{"n0", 1}, {"n2", 1}, {"/r0", 2, false}, {"*", 1, false}});
  EXPECT_EQ(master.hosts_for({.asks = {either}}), Hosts{"n0"});
  EXPECT_EQ(master.hosts_for({.asks = {ask(1, {{"*", 1, false}})}}), Hosts{"n2"});
}

TEST(EmbeddedManager, RaisingACountBeforeCollectingGivesASurplus) {
  Master master;
  master.allocate({.asks = {anywhere(1, 2)}});
  master.settle();
  EXPECT_EQ(master.allocate({.asks = {anywhere(1, 3)}}).grants.size(), 2U);
  master.settle();
  EXPECT_EQ(master.allocate({.asks = {anywhere(1, 0)}}).grants.size(), 3U);
}

TEST(EmbeddedManager, ARelaxedAskLetsOffersPassBeforeItTakesTheRack) {
  Master master(nodes(100));
  master.occupy(0, {{"memory", 1 << 20}});
  master.allocate(
      {.asks = {ask(1, {{"n0", 50}, {"/r0", 50}, {"/other", 50}, {"/another", 50}, {"*", 1100}})}});
  for (NodeId node = 1; node <= 40; ++node) master.offer(node);
  EXPECT_FALSE(master.has_news());
  master.offer(41);
  master.offer(42);
  EXPECT_EQ(master.allocate({}).grants.at(0).host, "n42");
}

TEST(EmbeddedManager, ARelaxedRackUnderAStrictTotalIsNeverGranted) {
  EXPECT_TRUE(Master().hosts_for({.asks = {ask(1, {{"/r1", 2}, {"*", 2, false}})}}).empty());
}

TEST(EmbeddedManager, AWaitingRelaxedAskHidesLaterOnes) {
  Master master;
  master.allocate({.asks = {ask(1, {{"n0", 4}, {"/r0", 4}, {"*", 4}}), exactly(2, "n1", "/r1")}});
  master.offer(1);
  EXPECT_FALSE(master.has_news());
  EXPECT_EQ(master.collect().size(), 5U);
}

TEST(EmbeddedManager, AMemoryOnlySchedulerRoundsUpAndReportsOneCore) {
  Master master(nodes(1), {.rules = {.enforced = {{"memory"}}, .increment = {{"memory", 1024}}}});
  master.allocate({.asks = {ask(1, {{"*", 2}}, {{"cores", 60}, {"memory", 1500}})}});
  const auto grants = master.collect();
  ASSERT_EQ(grants.size(), 2U);
  EXPECT_EQ(grants[0].size, (Resources{{"cores", 1}, {"memory", 2048}}));
}

TEST(EmbeddedManager, TheQueueLimitsWhatIsHeldAndShowsAsHeadroom) {
  Master master(nodes(4), {.queue_limit = {{"memory", 6144}}});
  master.allocate({.asks = {ask(1, {{"*", 4}}, {{"memory", 5120}})}});
  const auto first = master.collect();
  ASSERT_EQ(first.size(), 1U);
  EXPECT_EQ(amount(master.allocate({}).headroom.value(), kMemory), 1024);
  EXPECT_EQ(master.allocate({.releases = {first[0].container}}).exits.at(0).status, exit_status::kAborted);
  EXPECT_EQ(master.collect().size(), 1U);
}

TEST(EmbeddedManager, AnAskReachesOnlyItsPartition) {
  auto all = nodes(2, 1);
  all[1].label = "gpu";
  Master master(all, {.rules = {.labels = {{"gpu"}}}});
  EXPECT_EQ(master.hosts_for({.asks = {anywhere(1, 2)}}), Hosts{"n0"});
  EXPECT_EQ(master.hosts_for({.asks = {{2, 1, kSize, "gpu", {{"*", 2}}}}}), Hosts{"n1"});
  EXPECT_THROW(master.allocate({.asks = {{3, 1, kSize, "fpga", {{"*", 1}}}}}), AskRefused);
}

TEST(EmbeddedManager, AnOversizedAskFailsTheWholeCall) {
  Master master(nodes(4), {.rules = {.maximum = {{"memory", 8192}}}});
  EXPECT_THROW(master.allocate({.asks = {anywhere(1, 1), ask(2, {{"*", 1}}, {{"memory", 8193}})}}),
               AskRefused);
  EXPECT_TRUE(master.collect().empty());
}

TEST(EmbeddedManager, ConstraintsSeeOnlyTheTagsOfConstrainedAsks) {
  Master master(nodes(2));
  ConstrainedAsk apart{2, 1, kSize, 3, "w", parse_constraint("notin,node,w")};
  EXPECT_EQ(master.hosts_for({.asks = {anywhere(1, 2)}, .constrained_asks = {apart}}).size(), 2U);
  EXPECT_EQ(master.requests().wanted(), 0);  // Sent beside a plain ask, it was lost.
  EXPECT_EQ(master.hosts_for({.constrained_asks = {apart}}), (Hosts{"n0", "n1"}));
  EXPECT_EQ(master.hosts_for({.releases = {master.containers_on(1).back()}}), Hosts{"n1"});

  master.allocate({.constrained_asks = {apart}});
  apart.tag = "other";
  EXPECT_THROW(master.allocate({.constrained_asks = {apart}}), AskRefused);
  EXPECT_THROW(Master(nodes(2), {.constrained_asks = false}).allocate({.constrained_asks = {apart}}),
               AskRefused);
}

TEST(EmbeddedManager, AnIdleNodeIsDecommissionedAtOnceAndABusyOneWaits) {
  Master master;
  master.hosts_for({.asks = {exactly(1, "n1", "/r1")}});
  master.drain(0, 3s);
  master.drain(1, 3s);
  const auto updates = master.allocate({}).updated_nodes;
  EXPECT_EQ(updates.at(0).state, NodeState::kDecommissioned);
  EXPECT_EQ(updates.at(1).state, NodeState::kDecommissioning);
  EXPECT_EQ(updates.at(1).decommission_timeout, 3s);
  master.remove(1, NodeState::kDecommissioned);
  EXPECT_EQ(master.allocate({}).exits.at(0).status, exit_status::kAborted);
}

TEST(EmbeddedManager, ARestartForgetsAsksAndUnstartedContainersAndLearnsOfNodesOneByOne) {
  Master master(nodes(2, 1));
  master.allocate({.asks = {anywhere(1, 3)}});
  const auto grants = master.collect();
  master.start(grants[0].container);
  master.restart();
  EXPECT_TRUE(master.register_master().survivors.empty());
  EXPECT_TRUE(master.list_nodes().empty());
  master.rejoin(0);
  master.rejoin(1);
  master.settle();
  const Reply reply = master.allocate({});
  EXPECT_EQ(reply.survivors.size(), 1U);
  EXPECT_TRUE(reply.exits.empty() && reply.grants.empty());
  EXPECT_FALSE(master.start(grants[1].container));
}

TEST(EmbeddedManager, ListsOnlyTheChangedNodesOnRequest) {
  Master master;
  EXPECT_EQ(master.list_nodes().size(), 4U);
  master.hosts_for({.asks = {exactly(1, "n2", "/r0")}});
  const auto changed = master.list_nodes(true);
  ASSERT_EQ(changed.size(), 1U);
  EXPECT_EQ(changed[0].used, kSize);
}

TEST(Blocks, AreLaidOutOnTwoRacksAndDistinctNodes) {
  const Cluster cluster(nodes(20));
  Random random(1);
  const Blocks blocks = lay_out_blocks(cluster, 200, 3, random);
  for (BlockId block = 0; block < blocks.size(); ++block) {
    const auto held = blocks.replicas_of(block);
    EXPECT_NE(cluster.rack_of(held[0]), cluster.rack_of(held[1]));
    EXPECT_EQ(cluster.rack_of(held[1]), cluster.rack_of(held[2]));
    EXPECT_NE(held[1], held[2]);
  }
  EXPECT_EQ(lay_out_blocks(Cluster(nodes(2)), 1, 3, random).replicas_of(0).size(), 2U);
}

struct Idlers : Workload {
  Behaviour behaviour_of(DriverId, const Action&) override { return {}; }
};

TEST(World, SkippingHeartbeatsLeavesTheTraceAsItWas) {
  const auto play = [](std::uint64_t seed, Duration skips_from) {
    const WorldSettings settings{.sites = {{.nodes = nodes(6, 4)}}};
    Allocator allocator({}, settings.site_specs());
    Idlers workload;
    World world(settings, seed, workload, false);
    world.attach(allocator, skips_from);
    allocator.add_group({}, {.name = "w", .size = kSize}, 11);
    world.schedule({.kind = Fault::Kind::kSpot,
                    .at = Time(10min),
                    .every = 50min,
                    .count = 1,
                    .notice = 121500ms,
                    .lasting = 9min});
    world.schedule({.kind = Fault::Kind::kCrash, .at = Time(7min), .every = 31min, .count = 1});
    world.schedule(
        {.kind = Fault::Kind::kDrain, .at = Time(40min), .count = 1, .notice = 1min, .lasting = 1min});
    world.schedule({.kind = Fault::Kind::kRestart, .at = Time(95min), .lasting = 20s});
    while (world.step(Time(4h))) world.take_events();
    return std::pair(world.recorder().digest(), world.heartbeats());
  };
  int alike = 0;
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    const auto [skipping, few] = play(seed, Policy{}.idle_heartbeat);
    const auto [beating, all] = play(seed, Duration::max());
    alike += static_cast<int>(skipping == beating);
    EXPECT_LT(5 * few, all);
  }
  EXPECT_GE(alike, 7);  // News just after a heartbeat that was skipped goes out that much sooner.
}

Scenario stormy(std::int32_t workers) {
  return {.world = {.sites = {{.nodes = nodes(20)}}},
          .groups = {{.spec = {.name = "w", .size = kSize},
                      .count = workers,
                      .tasks = TaskSettings{.count = 200}}},
          .faults = {{.kind = Fault::Kind::kSpot,
                      .at = Time(20s),
                      .share = 0.5,
                      .notice = 30s,
                      .lasting = 10s,
                      .replaced = true}}};
}

TEST(ThreadedSweep, GivesWhatSingleRunsGive) {
  const std::vector scenarios{stormy(5), stormy(12)};
  const std::vector<std::uint64_t> seeds{0, 1, 2, 3, 4, 5, 6, 7};
  const tbb::global_control allowed(tbb::global_control::max_allowed_parallelism, 4);
  Sweep sweep(scenarios, seeds);
  const auto results = sweep.run(4);
  ASSERT_EQ(sweep.runs_done(), 16);
  for (std::size_t index = 0; index < results.size(); ++index) {
    EXPECT_TRUE(results[index].finished);
    EXPECT_EQ(results[index].digest, run(scenarios[index / 8], seeds[index % 8], false).digest);
  }
}

TEST(ThreadedSweep, IsCancelledFromAnotherThread) {
  Sweep sweep({stormy(5)}, std::vector<std::uint64_t>(100'000));
  const std::jthread watcher([&] {
    while (sweep.runs_done() < 2) std::this_thread::yield();
    sweep.cancel();
  });
  EXPECT_TRUE(sweep.run(2).empty());
  EXPECT_LT(sweep.runs_done(), 100'000);
}

TEST(ThreadedPlanner, GivesOnePlanAndOneBoundOnAnyNumberOfThreads) {
  const Cluster cluster(nodes(6000));  // Enough hosts and replicas for both to be worked on in parallel.
  Random random(3);
  const auto blocks = std::make_shared<Blocks>(lay_out_blocks(cluster, 70'000, 3, random));
  const tbb::global_control allowed(tbb::global_control::max_allowed_parallelism, 4);
  const auto plan_on = [&](int threads) {
    return tbb::task_arena(threads).execute([&] {
      const ReplicaIndex locality(blocks, cluster);
      const PlanRequest request{.count = 300, .size = kSize, .locality = &locality};
      const Plan plan = place(cluster, request);
      return std::tuple(plan.node_of, plan.worker_of,
                        node_local_bound(cluster, request, plan, Holdings::Unit::kBlocks));
    });
  };
  EXPECT_TRUE(plan_on(1) == plan_on(4));
}

}  // namespace
}  // namespace raddle::sim
