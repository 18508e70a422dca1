#include "raddle/placement/filling.hpp"

#include <algorithm>
#include <vector>

#include "raddle/placement/search.hpp"

namespace raddle {
namespace {

constexpr std::int64_t kChainSteps = 2'000'000;
constexpr std::int64_t kChainStepsPerNode = 200;
constexpr std::int32_t kLongestChain = 64;

/// A depth-first search in which each node loses a worker at most once, and gains one at most once. Every
/// draft on the way is allowed.
class ChainSearch {
 public:
  ChainSearch(Draft& draft, Effort& effort, std::int64_t give_up_at)
      : draft_(draft),
        effort_(effort),
        give_up_at_(give_up_at),
        has_lost_(draft.cluster().size()),
        has_gained_(has_lost_) {}

  bool add_one(std::int32_t moves_left) {
    effort_.spend(std::ssize(draft_.candidates()));
    for (const NodeId node : draft_.candidates()) {
      if (!draft_.can_add(node)) continue;
      draft_.add(node);
      return true;
    }
    return moves_left > 0 && std::ranges::any_of(draft_.candidates(), [&](NodeId from) {
             return !has_lost_[from] && effort_.spent() < give_up_at_ && draft_.can_remove(from) &&
                    move_from(from, moves_left);
           });
  }

 private:
  bool move_from(NodeId from, std::int32_t moves_left) {
    has_lost_[from] = true;
    draft_.remove(from);
    effort_.spend(std::ssize(draft_.candidates()));
    for (const NodeId to : draft_.candidates()) {
      if (to == from || has_gained_[to] || effort_.spent() >= give_up_at_ || !draft_.can_add(to)) continue;
      has_gained_[to] = true;
      draft_.add(to);
      if (add_one(moves_left - 1)) return true;
      draft_.remove(to);
    }
    draft_.add(from);
    return false;
  }

  Draft& draft_;
  Effort& effort_;
  std::int64_t give_up_at_;
  std::vector<bool> has_lost_;  // By node.
  std::vector<bool> has_gained_;
};

}  // namespace

void spread_without_data(Draft& draft, Effort& effort) {
  const ReplicaIndex nowhere(draft.cluster());
  Matching nothing(nowhere.replicas(), effort);
  add_spread_out({draft, nothing, nowhere, 1, 0, effort});
}

void make_room(Draft& draft, std::int64_t most, Effort& effort) {
  const auto give_up_at = effort.spent() + kChainSteps + kChainStepsPerNode * draft.cluster().size();
  // Short chains are cheap to find and disturb least, so the longer ones are tried only when those have run
  // out.
  for (std::int32_t moves = 1; moves <= kLongestChain && draft.added() < most && effort.spent() < give_up_at;)
    moves = ChainSearch(draft, effort, give_up_at).add_one(moves) ? 1 : 2 * moves;
}

}  // namespace raddle
