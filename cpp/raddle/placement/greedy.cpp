#include <algorithm>

#include "raddle/placement/offers.hpp"
#include "raddle/placement/search.hpp"

namespace raddle {
namespace {

constexpr std::int64_t kWastedSteps = 500'000;
constexpr std::int64_t kWastedStepsPerReplica = 4;

/// Lazy greedy: a maximum matching is submodular in the seats, so only the top offer needs to be looked at
/// again.
class Greedy {
 public:
  explicit Greedy(const Search& search)
      : draft_(search.draft),
        matching_(search.matching),
        locality_(search.locality),
        share_(search.share),
        enough_(search.enough),
        effort_(search.effort),
        patience_(kWastedSteps + kWastedStepsPerReplica * locality_.replicas().bins_of.entry_count()),
        replicas_in_rack_(draft_.cluster().rack_count()),
        offers_(draft_) {
    for (NodeId node = 0; node < draft_.cluster().size(); ++node) {
      replicas_in_rack_[draft_.cluster().rack_of(node)] += std::ssize(locality_.blocks_on(node));
    }
    for (const NodeId node : draft_.candidates()) offer(node, share_);
  }

  void run() {
    while (matching_.size() < locality_.block_count()) {
      const auto best = offers_.take();
      if (!best) return;
      offer(best->node(), consider(best->node(), static_cast<std::int32_t>(best->gain)));
    }
  }

 private:
  /// Among nodes that fill a worker, the one with the most blocks waiting leaves the fewest stranded.
  /// A worker that is not filled has seats for its rack's blocks.
  [[nodiscard]] Offer offer_for(NodeId node, std::int32_t gain) const {
    return {gain, -draft_.workers_on(node),
            gain == share_ ? matching_.waiting(node) : replicas_in_rack_[draft_.cluster().rack_of(node)],
            -node};
  }

  void offer(NodeId node, std::int32_t gain) {
    const auto unserved_here =
        static_cast<std::int32_t>(locality_.blocks_on(node).size()) - matching_.load(node);
    gain = std::min(gain, unserved_here);
    if (gain > 0 && draft_.room_on(node) > 0) offers_.push(offer_for(node, gain));
  }

  [[nodiscard]] bool leads(NodeId node, std::int32_t gain) const {
    if (gain == 0 || offers_.empty()) return gain > 0;
    return offer_for(node, gain) >= offers_.top();
  }

  /// Places a worker on the node if that still leads, and returns the most that the next one there could
  /// gain.
  std::int32_t consider(NodeId node, std::int32_t last_gain) {
    // Finding what a worker gains by relieving other nodes takes a trial. Without one, count what waits for
    // it.
    const bool thorough = patience_ > 0 && matching_.size() < enough_;
    const auto hoped =
        std::min(last_gain, thorough ? matching_.gain_at_most(node, share_) : matching_.waiting(node));
    if (!leads(node, hoped)) return hoped;

    const auto spent_before = effort_.spent();
    const auto gain = matching_.add_seats(node, share_);
    if (gain >= hoped || (gain > 0 && (offers_.empty() || gain >= offers_.top().gain))) {
      matching_.commit();
      draft_.add(node);
      for (const NodeId woken : offers_.wake(node)) offer(woken, share_);
    } else {
      matching_.undo({});
      patience_ -= effort_.spent() - spent_before;
    }
    return gain;
  }

  Draft& draft_;
  Matching& matching_;
  const ReplicaIndex& locality_;
  std::int32_t share_;
  std::int32_t enough_;
  Effort& effort_;
  std::int64_t patience_;  // The effort that may still go into trials that are undone.
  std::vector<std::int64_t> replicas_in_rack_;
  Offers offers_;
};

}  // namespace

void add_greedily(const Search& search) {
  search.matching.commit();
  Greedy(search).run();
}

}  // namespace raddle
