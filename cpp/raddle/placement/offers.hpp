#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <queue>
#include <utility>
#include <vector>

#include "raddle/placement/draft.hpp"

namespace raddle {

/// One more worker on a node. The greatest is the best.
struct Offer {
  std::int64_t gain;       ///< In blocks or bytes, as last seen. Other workers can only have lowered it.
  std::int32_t emptiness;  ///< Minus the workers there.
  std::int64_t promise;    ///< Breaks the remaining ties.
  NodeId order;            ///< Minus the node.

  [[nodiscard]] NodeId node() const { return -order; }
  auto operator<=>(const Offer&) const = default;
};

/// The queue of a lazy greedy search. Nodes that the draft refuses are parked while it may yet allow them.
class Offers {
 public:
  explicit Offers(Draft& draft) : draft_(draft), parked_(draft.circles().size()) {}

  void push(const Offer& offer) { queue_.push(offer); }
  [[nodiscard]] bool empty() const { return queue_.empty(); }
  [[nodiscard]] const Offer& top() const { return queue_.top(); }

  /// Removes the best offer that the draft allows. None once it has all its workers.
  std::optional<Offer> take() {
    while (draft_.remaining() > 0 && !queue_.empty()) {
      const Offer best = queue_.top();
      queue_.pop();
      if (draft_.can_add(best.node())) return best;
      if (draft_.attracts()) parked_[draft_.circles().of(best.node())].push_back(best.node());
    }
    return std::nullopt;
  }

  /// The parked nodes to offer again, now that `around` has one more worker. Asking at each doubling keeps
  /// the cost near linear.
  std::vector<NodeId> wake(NodeId around) {
    if (!std::has_single_bit(static_cast<std::uint32_t>(draft_.added_around(around)))) return {};
    return std::exchange(parked_[draft_.circles().of(around)], {});
  }

 private:
  Draft& draft_;
  std::vector<std::vector<NodeId>> parked_;
  std::priority_queue<Offer> queue_;
};

}  // namespace raddle
