#include "raddle/allocator/workers/gang.hpp"

#include <algorithm>
#include <iterator>
#include <memory>
#include <string>
#include <tuple>
#include <utility>

namespace raddle::allocation {
namespace {

/// The first pause is long enough for a rival to be granted what was given back, and the longest leaves the
/// cluster idle only briefly if all rivals have gone.
constexpr Duration kFirstPause = std::chrono::seconds(10);
constexpr Duration kLongestPause = std::chrono::minutes(1);

/// How most programs exit on an error that they do not handle, such as a peer's going.
constexpr std::int32_t kGenericFailure = 1;

/// Whether it says nothing against the worker's node.
bool spares_node(Cause cause) {
  return cause == Cause::kSucceeded || cause == Cause::kPeerEnded || cause == Cause::kExited ||
         cause == Cause::kTimeLimit || cause == Cause::kPortTaken || cause == Cause::kKilledByUs;
}

}  // namespace

Gang::Gang(const Context& context, const Policy& policy, GroupId group)
    : context_(context), policy_(policy), random_(Random(context.seed).next() + group) {}

void Gang::hold(std::int32_t times) {
  held_ += times;
  gathers_until_ = held_ == 0 ? kNever : std::min(gathers_until_, after(context_.now, policy_.gather_for));
}

Time Gang::back_off() {
  homes_.clear();
  const Duration longest = std::min(kFirstPause * (1 << std::min(back_offs_++, 8)), kLongestPause);
  return pauses_until_ = after(context_.now, longest / 2 + Duration(random_.below(longest.count() / 2)));
}

void Gang::begin(std::span<const Container* const> ranked) {
  is_under_way_ = true;
  back_offs_ = 0;
  homes_.clear();
  const auto hosts = std::make_shared<std::vector<std::string>>();
  std::map<NodeId, std::int32_t> workers_on;
  rendezvous_.clear();
  for (const Container* container : ranked) {
    hosts->push_back(container->attempt().host);
    nodes_.insert(container->node());
    rendezvous_.push_back({hosts, ranked.front()->attempt().port.value(), workers_on[container->node()]++});
  }
  for (std::size_t rank = 0; rank < ranked.size(); ++rank)
    rendezvous_[rank].local_size = workers_on[ranked[rank]->node()];
}

void Gang::resume(const Container& container) {
  is_under_way_ = true;
  nodes_.insert(container.node());
}

void Gang::resume(const Attempt& succeeded) {
  is_under_way_ = true;
  successes_.push_back({succeeded, kNoNode, {.cause = Cause::kSucceeded, .status = 0}, true});
}

bool Gang::bears_on_peers(const Container& container) const {
  if (is_stopping_) return false;
  if (warning_ && warning_->first == container.attempt().index) return true;
  if (container.is_ending()) return !container.has_succeeded();
  if (const auto own = container.warning()) return !warning_ || own->deadline < warning_->second;
  return warning_ && !container.shares_drain();
}

void Gang::note_warning(const Container* soonest) {
  warning_.reset();
  if (soonest != nullptr) warning_.emplace(soonest->attempt().index, soonest->warning().value().deadline);
}

void Gang::note_end(const Container& container) {
  const Outcome& outcome = container.outcome().value();
  if (spares_node(outcome.cause)) homes_[container.attempt().index] = container.node();
  // One that was never launched cannot have brought another down.
  if (!container.may_have_process() || outcome.cause == Cause::kPeerEnded) return;
  (container.has_succeeded() ? successes_ : ends_)
      .push_back({container.attempt(), container.node(), outcome, container.awaits_gang()});
}

std::optional<Gang::End> Gang::conclude(bool all_succeeded) {
  is_under_way_ = is_stopping_ = false;
  warning_.reset();
  nodes_.clear();
  concluded_ = std::exchange(successes_, {});
  for (End& end : concluded_) end.outcome.cause = all_succeeded ? Cause::kSucceeded : Cause::kPeerEnded;
  if (ends_.empty()) return std::nullopt;
  std::map<std::optional<std::int32_t>, std::int32_t> times_of;
  for (const End& end : ends_) ++times_of[end.outcome.status];

  // Exits are not reported in the order in which they happened, so that order only breaks ties. No peer
  // causes a loss, a time-out or a kill for memory. And the peers of one that exits all exit alike.
  const auto first = std::ranges::min_element(ends_, {}, [&](const End& end) {
    const Outcome& outcome = end.outcome;
    const bool is_plain = outcome.cause == Cause::kExited && !outcome.overstepped();
    return std::tuple(outcome.application_fault(), is_plain, is_plain ? times_of[outcome.status] : 0,
                      is_plain && outcome.status == kGenericFailure);
  });
  for (End& end : ends_) {
    if (&end != &*first && end.outcome.application_fault()) end.outcome.cause = Cause::kPeerEnded;
  }
  End cause = *first;
  std::ranges::move(std::exchange(ends_, {}), std::back_inserter(concluded_));
  return cause;
}

void Gang::report(Context& context) {
  for (End& end : std::exchange(concluded_, {})) {
    if (end.is_unreported)
      context.emit(Event::Kind::kWorkerEnded, end.attempt).outcome = std::move(end.outcome);
  }
}

void Gang::leave(NodeId node) {
  std::erase_if(homes_, [&](const auto& entry) { return entry.second == node; });
}

NodeId Gang::home_of(WorkerIndex worker) const {
  const auto home = homes_.find(worker);
  return home == homes_.end() ? kNoNode : home->second;
}

}  // namespace raddle::allocation
