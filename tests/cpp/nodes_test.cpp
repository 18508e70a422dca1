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

}  // namespace
}  // namespace raddle::allocation
