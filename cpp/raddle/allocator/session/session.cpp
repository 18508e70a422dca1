#include "raddle/allocator/session/session.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

namespace raddle::allocation {
namespace {

using namespace std::chrono_literals;

/// Longer than YARN keeps a container that nobody starts, so no grant can be later.
constexpr Duration kRememberEndedFor = 15min;

/// Asks that have waited this long are not about to be served, and no longer worth quick heartbeats.
constexpr Duration kEagerFor = 30s;

/// A site that has owed containers this long without sending one counts as full, until every other site has
/// had as long.
constexpr Duration kStallAfter = 30s;

/// By then a manager has looked at our first ask, and the headroom that it reports is real.
constexpr Duration kHeadroomKnownAfter = 2s;

constexpr Duration kRetryAfter = 1s;

/// A listing this long after a plan shows whether another application has taken the planned hosts.
constexpr Duration kCheckPlanAfter = 600ms;

/// Those checks are at least this many listings' time apart, so that they cost a large cluster little.
constexpr int kListingsBetweenChecks = 10;

/// Adds to `undo` the part of a call that takes things back, which must reach the manager even if the call
/// does not.
void add_undoing_part(const Call& call, Call& undo) {
  std::ranges::copy(call.releases, std::back_inserter(undo.releases));
  std::ranges::copy(call.readmit, std::back_inserter(undo.readmit));
  std::ranges::copy_if(call.asks, std::back_inserter(undo.asks),
                       [](const Ask& ask) { return ask.rows.back().count == 0; });
  std::ranges::copy_if(call.constrained_asks, std::back_inserter(undo.constrained_asks),
                       [](const ConstrainedAsk& ask) { return ask.count == 0; });
}

}  // namespace

Session::Session(Context& context, SiteId site, SiteSpec spec, std::int32_t other_sites)
    : context_(context), site_(site), spec_(std::move(spec)), other_sites_(other_sites) {}

void Session::set_status(Status status, const std::string& message) {
  const Status before = std::exchange(status_, status);
  if (before == status) return;
  if (status == Status::kOpen) {
    if (before != Status::kNew) context_.emit(Event::Kind::kManagerRegained, Attempt{.site = site_});
  } else if (before != Status::kUnreachable) {
    context_.emit(Event::Kind::kManagerLost, Attempt{.site = site_}).message = message;
  }
  unreachable_since_ = status == Status::kUnreachable ? context_.now : kNever;
  ++version_;
}

void Session::registered(Duration settling, const std::vector<ContainerId>& held) {
  // We were told to register again, so the manager was away, if only between two heartbeats.
  if (is_open()) set_status(Status::kUnreachable, "the resource manager has restarted");
  set_status(Status::kOpen);
  standing_ = Standing::kRegistered;
  must_list_ = true;
  settled_at_ = after(context_.now, settling);
  awaits_roll_call_ = !held.empty();
  unmentioned_ = {held.begin(), held.end()};
  for (const ContainerId& container : held) known_[container] = true;
  headroom_.reset();
  first_asked_at_ = kNever;
  grants_on_unknown_hosts_.clear();

  // We cannot know what the manager has kept: cancel it all, and ask afresh.
  take_back_call();
  for (auto& [_, book] : books_) book.cancel_all();
  drop_empty_books();
}

void Session::listed(const Cluster& cluster) {
  listed_at_ = context_.now;
  listing_took_ = context_.now - std::min(context_.now, std::exchange(listing_began_, kNever));
  must_list_ = false;
  is_urgent_ = has_just_listed_ = true;
  is_listing_ahead_ = !books_.empty();
  for (const auto& [_, grant] : std::exchange(grants_on_unknown_hosts_, {}))
    take_grant(grant, cluster.find(site_, grant.host).value_or(kNoNode), cluster);
}

void Session::take_grant(const Grant& grant, NodeId node, const Cluster& cluster) {
  const auto [entry, is_new] = known_.emplace(grant.container, false);
  if (std::exchange(entry->second, true)) return;
  const auto book = books_.find(group_of(grant.ask));
  auto asked_for = book == books_.end() ? std::nullopt : book->second.granted(grant.ask, node, cluster);
  if (is_new) offers_.push_back({grant, node, std::move(asked_for)});
  owing_since_ = kNever;
  ++version_;
}

std::set<ContainerId> Session::replied(const Reply& reply, const Cluster& cluster) {
  set_status(Status::kOpen);
  std::set<ContainerId> missing;
  if (const auto answered = std::exchange(in_flight_, std::nullopt)) {
    accepted_.insert(answered->askers.begin(), answered->askers.end());
    if (answered->made_at >= settled_at_ && std::exchange(awaits_roll_call_, false))
      missing = std::exchange(unmentioned_, {});
  }
  held_back_ = reply.held_back;
  if (std::exchange(is_listing_ahead_, false)) ++version_;
  // The headroom leaves out what can be borrowed.
  const SiteRules& rules = cluster.sites()[site_];
  const bool can_borrow = std::ranges::any_of(rules.shared_labels, [&](const std::string& label) {
    return rules.lends(label) && cluster.partitions().contains({site_, label});
  });
  if (can_borrow) headroom_.reset();
  if (!can_borrow && reply.headroom && std::exchange(headroom_, reply.headroom) != reply.headroom &&
      other_sites_ > 0)
    ++version_;
  for (const Grant& grant : reply.grants) {
    // A node that we took for dead has come back if the manager grants on it.
    const auto node = cluster.find(site_, grant.host);
    const NodeState state = node ? cluster.state(*node) : NodeState::kGone;
    if (node && (state == NodeState::kRunning || state == NodeState::kDecommissioning)) {
      take_grant(grant, *node, cluster);
    } else if (const auto known = known_.find(grant.container); known == known_.end() || !known->second) {
      grants_on_unknown_hosts_.emplace(grant.container, grant);
      must_list_ = true;
    }
  }
  if (!reply.grants.empty() || !reply.exits.empty()) expect_news();
  watch_for_stall();
  pace(owing_since_ != kNever);
  return missing;
}

void Session::watch_for_stall() {
  const bool is_owed = std::ranges::any_of(books_, [](const auto& entry) { return entry.second.owed() > 0; });
  owing_since_ = is_owed ? std::min(owing_since_, context_.now) : kNever;
  if (other_sites_ == 0 || after(owing_since_, kStallAfter) > context_.now) return;
  stalled_until_ = after(context_.now, kStallAfter * other_sites_);
  owing_since_ = kNever;
  ++version_;
}

std::optional<GroupId> Session::refused() {
  if (!in_flight_) return std::nullopt;
  set_status(Status::kOpen);
  const auto askers = in_flight_->askers;
  if (askers.size() <= 1) {  // Cancellations that were refused would be refused again.
    in_flight_->call.asks.clear();
    in_flight_->call.constrained_asks.clear();
  }
  take_back_call();
  std::optional<GroupId> culprit;
  for (const GroupId group : askers) {
    if (accepted_.erase(group) == 0) {
      books_.erase(culprit.emplace(group));
    } else if (const auto book = books_.find(group); book != books_.end()) {
      book->second.cancel_all();  // It will ask again alone, which shows whether it is the one.
    }
  }
  drop_empty_books();
  pace(false);
  ++version_;
  return culprit;
}

void Session::unreachable(const std::string& message) {
  if (has_ended()) return;
  trouble_ = message;
  set_status(Status::kUnreachable, message);
  poll_and_retry();
}

void Session::unregistered() {
  if (is_registered()) standing_ = Standing::kToRegister;
}

void Session::withheld() {
  // Only a reply or a registration shows that a silent manager is back.
  if (!is_open()) return unregistered();
  poll_and_retry();
}

/// Without heartbeats, the nodes still know which containers have ended.
void Session::poll_and_retry() {
  is_urgent_ = false;
  must_poll_ = true;
  retry_at_ = after(context_.now, kRetryAfter);
}

bool Session::await_renewal(Ending ending, const std::string& message) {
  if (standing_ != Standing::kInherited || ending == Ending::kFailed ||
      (ending == Ending::kKilled && !resubmits_))
    return false;
  standing_ = Standing::kOver;
  trouble_ = message;
  return true;
}

void Session::renew(bool lives_on) {
  if (awaits_renewal() && (lives_on || resubmits_)) standing_ = Standing::kToSubmit;
}

void Session::end(const std::string& message, bool is_expected) {
  if (!is_expected) set_status(Status::kEnded, message);
  status_ = Status::kEnded;
  trouble_ = message;
  unreachable_since_ = kNever;
  standing_ = Standing::kToRegister;
  awaits_roll_call_ = false;
  is_unsaved_ = true;
  books_.clear();
  offers_.clear();
  grants_on_unknown_hosts_.clear();
}

void Session::ask(GroupId group, const GroupSpec& spec, const Wanted& wanted, const Cluster& cluster) {
  const auto book = books_.try_emplace(group, group, spec).first;
  book->second.match(wanted, cluster, next_ask_);
  if (book->second.empty()) books_.erase(book);
}

void Session::cancel_naming(NodeId node) {
  for (auto& [_, book] : books_) book.cancel_naming(node);
  drop_empty_books();
}

void Session::drop_empty_books() {
  std::erase_if(books_, [](const auto& entry) { return entry.second.empty(); });
}

void Session::set_blacklist(std::set<std::string> hosts) {
  blacklist_ = std::move(hosts);
  blacklist_differs_ = blacklist_ != blacklist_sent_;
}

void Session::forget(const ContainerId& container) {
  for (; !forgotten_.empty() && context_.now - forgotten_.front().first > kRememberEndedFor;
       forgotten_.pop_front())
    known_.erase(forgotten_.front().second);
  known_.emplace(container, false);
  forgotten_.emplace_back(context_.now, container);
  unmentioned_.erase(container);
}

void Session::expect_news() {
  news_at_ = context_.now;
  pause_ = std::min(pause_, context_.policy.heartbeat);
}

/// Sets the pause before the next heartbeat.
void Session::pace(bool is_owed) {
  const Policy& policy = context_.policy;
  const bool eager = news_at_ > answered_at_ || (is_owed && context_.now - news_at_ < kEagerFor);
  pause_ = std::min(eager ? policy.heartbeat : std::max(policy.heartbeat, 2 * pause_), policy.idle_heartbeat);
  answered_at_ = context_.now;
}

/// The groups whose asks go in the next call. YARN loses constrained asks that travel with plain ones, and
/// refuses a whole call for one bad ask: so the kinds take turns, and a group's first asks go alone.
std::vector<GroupId> Session::next_askers() const {
  const auto has_kind = [&](bool constrained) {
    return std::ranges::any_of(books_, [&](const auto& entry) {
      return entry.second.is_constrained() == constrained && entry.second.has_news();
    });
  };
  const bool constrained = has_kind(true) && !(last_asks_were_constrained_ && has_kind(false));
  std::vector<GroupId> askers;
  for (const auto& [group, book] : books_) {
    if (book.is_constrained() != constrained || !book.has_news()) continue;
    if (!accepted_.contains(group)) return {group};
    askers.push_back(group);
  }
  return askers;
}

Errand Session::take_errand(const Cluster& cluster, float progress) {
  using enum Errand::Kind;
  if (std::exchange(must_poll_, false)) return {kPoll};
  if (!is_registered()) return {standing_ == Standing::kToSubmit ? kSubmit : kRegister};
  // A call follows each listing, or slow listings could starve the heartbeats.
  if (!in_flight_ && !std::exchange(has_just_listed_, false) && listing_due() <= context_.now) {
    listing_began_ = context_.now;
    return {kList};
  }
  is_urgent_ = false;
  if (!in_flight_) make_call(cluster, progress);
  return {kAllocate, in_flight_.value().call};
}

void Session::make_call(const Cluster& cluster, float progress) {
  if (has_news()) expect_news();
  Call call{.releases = {releases_.begin(), releases_.end()}, .progress = progress};
  releases_.clear();
  if (std::exchange(blacklist_differs_, false) || must_resend_blacklist_) {
    std::ranges::set_difference(blacklist_sent_, blacklist_, std::back_inserter(call.readmit));
    if (std::exchange(must_resend_blacklist_, false)) blacklist_sent_.clear();
    std::ranges::set_difference(blacklist_, blacklist_sent_, std::back_inserter(call.exclude));
    blacklist_sent_ = blacklist_;
  }
  InFlight in_flight{.made_at = context_.now};
  if (!undo_.asks.empty()) {
    call.asks = std::exchange(undo_.asks, {});
  } else if (!undo_.constrained_asks.empty()) {
    call.constrained_asks = std::exchange(undo_.constrained_asks, {});
  } else if (in_flight.askers = next_askers(); !in_flight.askers.empty()) {
    for (const GroupId group : in_flight.askers) books_.at(group).write(cluster, call);
    drop_empty_books();
    last_asks_were_constrained_ = !call.constrained_asks.empty();
    first_asked_at_ = std::min(first_asked_at_, context_.now);
  }
  is_unsaved_ = is_unsaved_ || !call.asks.empty() || !call.constrained_asks.empty() || !call.exclude.empty();
  in_flight.call = std::move(call);
  in_flight_ = std::move(in_flight);
}

/// The manager may have taken none of the unanswered call: say its releases and cancellations again.
void Session::take_back_call() {
  if (const auto lost = std::exchange(in_flight_, std::nullopt)) {
    add_undoing_part(lost->call, undo_);
    for (const auto& container : std::exchange(undo_.releases, {})) releases_.insert(container);
    for (const auto& host : std::exchange(undo_.readmit, {})) blacklist_sent_.insert(host);
  }
  blacklist_differs_ = blacklist_ != blacklist_sent_;
  must_resend_blacklist_ = !blacklist_.empty();
}

std::optional<SavedSite> Session::take_changes(bool all) {
  if (!std::exchange(is_unsaved_, false) && !all) return std::nullopt;
  if (has_ended()) return SavedSite{site_, next_ask_};
  Call undo = undo_;
  undo.readmit.assign(blacklist_sent_.begin(), blacklist_sent_.end());
  if (in_flight_) add_undoing_part(in_flight_->call, undo);
  for (const auto& [_, book] : books_) book.write_cancellations(undo);
  return SavedSite{site_, next_ask_, std::move(undo.asks), std::move(undo.constrained_asks),
                   std::move(undo.readmit)};
}

void Session::restore(const SavedSite& saved, bool resubmit) {
  standing_ = Standing::kInherited;
  resubmits_ = resubmit;
  undo_ = {.asks = saved.asks, .constrained_asks = saved.constrained_asks};
  blacklist_sent_ = {saved.excluded.begin(), saved.excluded.end()};
  next_ask_ = saved.next_ask;
}

bool Session::has_had_release(const ContainerId& container) const {
  return is_open() && !awaits_roll_call_ && !releases_.contains(container) &&
         !(in_flight_ && std::ranges::binary_search(in_flight_->call.releases, container));
}

const Resources* Session::headroom() const {
  const bool is_too_early = context_.now < after(first_asked_at_, kHeadroomKnownAfter);
  return !headroom_ || (amount(*headroom_, kMemory) == 0 && is_too_early) ? nullptr : &*headroom_;
}

const AskBook* Session::asks_of(GroupId group) const {
  const auto book = books_.find(group);
  return book == books_.end() ? nullptr : &book->second;
}

bool Session::has_news() const {
  return !releases_.empty() || must_resend_blacklist_ || blacklist_differs_ || !undo_.asks.empty() ||
         !undo_.constrained_asks.empty() || (awaits_roll_call_ && context_.now >= settled_at_) ||
         listing_due() <= context_.now ||
         std::ranges::any_of(books_, [](const auto& entry) { return entry.second.has_news(); });
}

Time Session::listing_due() const {
  if (!is_open()) return kNever;
  if (must_list_ || !listed_at_) return context_.now;
  const Time regular = after(std::max(listings_needed_from_, *listed_at_), context_.policy.listing_interval);
  if (planned_at_ == kNever) return regular;
  const Time last = std::max(planned_at_, *listed_at_);
  const Duration gap = std::max({kCheckPlanAfter, context_.policy.heartbeat, last - planned_at_,
                                 kListingsBetweenChecks * listing_took_});
  return std::min(regular, after(last, gap));
}

bool Session::is_idle() const {
  return is_open() && is_registered() && !in_flight_ && !is_urgent_ && !has_news();
}

Time Session::next_errand() const {
  if (has_ended() || awaits_renewal()) return kNever;
  if (must_poll_ || (is_urgent_ && is_open())) return context_.now;
  if (!is_registered() || !is_open() || in_flight_) return retry_at_;
  // Even news waits a moment, so that no quarrel with a manager can spin.
  return after(answered_at_, has_news() ? context_.policy.heartbeat / 20 : pause_);
}

bool all_have_ended(const Sessions& sessions) { return std::ranges::all_of(sessions, &Session::has_ended); }

bool knows_cluster(const Sessions& sessions) {
  return std::ranges::any_of(sessions, &Session::is_open) &&
         std::ranges::none_of(sessions, [](const Session& session) {
           return session.status() == Session::Status::kNew || (session.is_open() && !session.has_listed());
         });
}

}  // namespace raddle::allocation
