#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "raddle/allocator/context.hpp"
#include "raddle/allocator/records.hpp"
#include "raddle/allocator/session/ask_book.hpp"

namespace raddle::allocation {

/// A grant that is new, and has yet to be given to a worker or released.
struct Offer {
  Grant grant;
  NodeId node = kNoNode;            ///< kNoNode if no listing has its host.
  std::optional<Cohort> asked_for;  ///< The cohort whose ask drew it, if that ask still stands.
};

/// Owns the conversation with one site's manager: what it has been told, what it owes, and when to speak.
class Session {
 public:
  enum class Status : std::uint8_t { kNew, kOpen, kUnreachable, kEnded };

  Session(Context& context, SiteId site, SiteSpec spec, std::int32_t other_sites);

  // What the manager has said.

  /// `held` are our containers there. Until the manager mentions one, it may have been lost.
  void registered(Duration settling, const std::vector<ContainerId>& held);
  void listed(const Cluster& cluster);

  /// Notes that the manager has mentioned the container. Returns true the first time after a registration.
  bool mentioned(const ContainerId& container) { return unmentioned_.erase(container) > 0; }

  /// Takes the grants and the headroom. Returns the containers that the manager has turned out not to know.
  std::set<ContainerId> replied(const Reply& reply, const Cluster& cluster);

  /// Returns the group whose ask the manager refused, if that can be told yet.
  std::optional<GroupId> refused();

  void unreachable(const std::string& message);
  void unregistered();
  void withheld();

  /// Notes that the YARN application has ended at this site. Returns whether the site may get a new
  /// application, which is possible just after a take-over.
  bool await_renewal(Ending ending, const std::string& message);

  /// Submits the new application that the site awaits, if the old one `lives_on` at another site or the
  /// driver asked for a resubmission.
  void renew(bool lives_on);

  /// Ends the session, so that nothing more is sent to the manager. The driver gets an event, unless
  /// `is_expected`.
  void end(const std::string& message, bool is_expected = false);

  void excuse_absence(Duration away) { unreachable_since_ = after(unreachable_since_, away); }

  // What it is to be told.

  void ask(GroupId group, const GroupSpec& spec, const Wanted& wanted, const Cluster& cluster);
  void cancel_naming(NodeId node);
  void set_blacklist(std::set<std::string> hosts);
  void release(const ContainerId& container) { releases_.insert(container); }

  /// The container is over, so a late grant of it is to be ignored.
  void forget(const ContainerId& container);

  void list_again() { must_list_ = true; }

  /// Nodes are listed once the last listing, and `from`, are older than the policy's listing_interval. While
  /// the hosts of a plan made at `planned_at` are awaited, they are listed sooner, at gaps that double.
  void need_listings(Time from, Time planned_at) {
    listings_needed_from_ = from;
    planned_at_ = planned_at;
  }

  /// Goes back to quick heartbeats, because the manager should soon have something to say.
  void expect_news();

  void hurry() { is_urgent_ = true; }

  /// Returns the next thing to do at this site. The caller fills in the containers of a kPoll.
  Errand take_errand(const Cluster& cluster, float progress);
  std::vector<Offer> take_offers() { return std::exchange(offers_, {}); }

  /// Returns the site's record for the journal, if it has changed since the last call or `all` is set.
  std::optional<SavedSite> take_changes(bool all);
  void restore(const SavedSite& saved, bool resubmit);

  [[nodiscard]] const SiteSpec& spec() const { return spec_; }
  [[nodiscard]] Status status() const { return status_; }
  [[nodiscard]] bool is_open() const { return status_ == Status::kOpen; }
  [[nodiscard]] bool has_ended() const { return status_ == Status::kEnded; }
  [[nodiscard]] bool is_registered() const { return standing_ == Standing::kRegistered; }
  [[nodiscard]] bool awaits_renewal() const { return standing_ == Standing::kOver; }
  [[nodiscard]] bool has_listed() const { return listed_at_.has_value(); }

  /// Whether the last listing may count, as used room, containers of ours that no reply has brought yet.
  [[nodiscard]] bool is_listing_ahead() const { return is_open() && is_listing_ahead_; }
  [[nodiscard]] bool must_list() const { return is_open() && must_list_; }
  [[nodiscard]] Time unreachable_since() const { return unreachable_since_; }

  /// What the last attempt to reach the manager ran into, or why the application has ended there.
  [[nodiscard]] const std::string& trouble() const { return trouble_; }

  /// When a restarted manager will have heard from all its nodes. Until then, a node or container that it
  /// does not mention may still exist.
  [[nodiscard]] Time settled_at() const { return settled_at_; }
  [[nodiscard]] bool awaits_roll_call() const { return awaits_roll_call_; }

  /// Whether the manager has had the release, and would have answered if it knew the container.
  [[nodiscard]] bool has_had_release(const ContainerId& container) const;

  /// Whether the site counts as full, because it has owed containers for a long time and granted none.
  [[nodiscard]] bool is_stalled() const { return context_.now < stalled_until_; }

  /// What the queue would still give, if the manager has said.
  [[nodiscard]] const Resources* headroom() const;

  /// Why the queue has not let the application begin. Empty if it has, or if that is not known.
  [[nodiscard]] const std::string& held_back() const { return held_back_; }

  /// The group's requests to this manager, or null if it has none.
  [[nodiscard]] const AskBook* asks_of(GroupId group) const;

  [[nodiscard]] bool is_idle() const;
  [[nodiscard]] Time listing_due() const;
  [[nodiscard]] Time next_errand() const;

  /// Rises with every change that could change what to ask for.
  [[nodiscard]] std::uint64_t version() const { return version_; }

 private:
  /// The stage that the YARN application at this site has reached.
  enum class Standing : std::uint8_t { kToSubmit, kInherited, kToRegister, kRegistered, kOver };

  /// A call that the manager has not answered. It is sent again unchanged.
  struct InFlight {
    Call call;
    std::vector<GroupId> askers;
    Time made_at;
  };

  void set_status(Status status, const std::string& message = "");
  void take_grant(const Grant& grant, NodeId node, const Cluster& cluster);
  void make_call(const Cluster& cluster, float progress);
  void take_back_call();
  void poll_and_retry();
  void drop_empty_books();
  void watch_for_stall();
  void pace(bool is_owed);
  [[nodiscard]] bool has_news() const;
  [[nodiscard]] std::vector<GroupId> next_askers() const;

  Context& context_;
  SiteId site_;
  SiteSpec spec_;
  std::int32_t other_sites_;
  std::uint64_t version_ = 0;

  Status status_ = Status::kNew;
  Standing standing_ = Standing::kToSubmit;
  bool resubmits_ = false;
  Time unreachable_since_ = kNever;
  std::string trouble_;

  // The first call that is made once the manager has settled shows which of these are gone.
  Time settled_at_;
  bool awaits_roll_call_ = false;
  std::set<ContainerId> unmentioned_;

  std::optional<Time> listed_at_;
  bool must_list_ = false;
  bool is_listing_ahead_ = false;
  Time listings_needed_from_ = kNever;
  Time planned_at_ = kNever;
  Time listing_began_ = kNever;
  Duration listing_took_{};

  std::map<GroupId, AskBook> books_;  // None is empty.
  std::set<GroupId> accepted_;        // The manager has taken an ask of each.
  AskId next_ask_ = 1;
  std::optional<Resources> headroom_;
  std::string held_back_;
  Time first_asked_at_ = kNever;  // YARN reports no headroom until it has looked at an ask.
  Time owing_since_ = kNever;
  Time stalled_until_;

  std::vector<Offer> offers_;
  std::map<ContainerId, Grant> grants_on_unknown_hosts_;  // They are offered after the next listing.
  std::unordered_map<ContainerId, bool>
      known_;  // Whether each one's grant has come. An exit can overtake it.
  std::deque<std::pair<Time, ContainerId>> forgotten_;  // In the order in which they leave `known_`.

  std::set<ContainerId> releases_;
  std::set<std::string> blacklist_;       // As it should be.
  std::set<std::string> blacklist_sent_;  // As the manager has it, once the last call is through.
  bool blacklist_differs_ = false;
  bool must_resend_blacklist_ = false;
  bool last_asks_were_constrained_ = false;
  Call undo_;  // Cancellations that are in no book: an earlier driver's, or those of a lost call.
  std::optional<InFlight> in_flight_;

  bool is_unsaved_ = false;

  bool is_urgent_ = false;  // The next heartbeat comes at once.
  bool has_just_listed_ = false;
  bool must_poll_ = false;
  Time retry_at_;
  Time answered_at_;
  Time news_at_;  // Of the last call or reply that said anything.
  Duration pause_{};
};

/// The sessions, indexed by site.
using Sessions = std::vector<Session>;

bool all_have_ended(const Sessions& sessions);

/// Whether some site is open, and every site has been listed unless it was found unreachable.
bool knows_cluster(const Sessions& sessions);

}  // namespace raddle::allocation
