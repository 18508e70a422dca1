#include "raddle/allocator/nodes/nodes.hpp"

#include <gtest/gtest.h>

namespace raddle::allocation {
namespace {

using namespace std::chrono_literals;

TEST(Nodes, ANoticeOutlastsAListingThatMissesItsNode) {
  for (const bool comes_first : {true, false}) {
    Context context{Policy(), silent_logger()};
    Nodes nodes(context, {{}});
    nodes.set_reachable(0, true);
    const auto list = [&](NodeState state) {
      nodes.take_reports(0, {{.host = "spot", .state = state}}, false, {});
    };
    const auto give_notice = [&] {
      nodes.take_notice({"spot", std::nullopt}, {Time(2min), NoticeKind::kVanishing});
    };
    list(NodeState::kRunning);
    if (comes_first) give_notice();
    nodes.take_absences(0, {});
    if (!comes_first) give_notice();
    list(NodeState::kRunning);
    EXPECT_FALSE(nodes.may_use(0));

    list(NodeState::kGone);
    list(NodeState::kRunning);
    EXPECT_TRUE(nodes.may_use(0)) << "a node that was seen to go has come back as a new one";
  }
}

TEST(Nodes, AReportOfUseDoesNotBringBackAContainerThatHasLeftSince) {
  Context context{Policy(), silent_logger()};
  Nodes nodes(context, {{}});
  const GroupSpec spec{.name = "w", .size = {{"memory", 1024}}};
  const auto list = [&](std::int64_t used) {
    const Node node{.host = "a", .capacity = {{"memory", 8192}}, .used = {{"memory", used}}};
    nodes.take_reports(0, {node}, false, {});
  };
  list(0);
  nodes.occupy(0, spec, 1);
  list(1024 + 2048);
  nodes.occupy(0, spec, -1);
  nodes.settle_use(0);
  EXPECT_EQ(amount(nodes.cluster().node(0).used, "memory"), 2048);
}

}  // namespace
}  // namespace raddle::allocation
