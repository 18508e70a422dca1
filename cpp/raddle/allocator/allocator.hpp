#pragma once

#include <memory>
#include <string>
#include <vector>

#include "raddle/allocator/events.hpp"
#include "raddle/allocator/records.hpp"
#include "raddle/allocator/settings.hpp"
#include "raddle/base/log.hpp"
#include "raddle/cluster/cluster.hpp"
#include "raddle/placement/explanation.hpp"
#include "raddle/placement/quota.hpp"
#include "raddle/protocol/protocol.hpp"

namespace raddle {

namespace allocation {
struct State;
}

/// Gets and keeps the workers of one application. Events go in with the time, and actions come out.
///
/// It does no I/O and is not thread-safe. After any call that takes the time, the caller owes it:
///  1. take_actions() and take_events();
///  2. advance() at next_deadline();
///  3. for each site, one at a time: take_errand() at next_errand(), and its answer;
///  4. if it is to be taken over: storing take_changes() before it carries out an action or a kAllocate.
///
/// Repeated, late and reordered input is harmless. Bad arguments throw InputError and change nothing.
class Allocator {
 public:
  /// Sites are numbered in the order given. Applications that share a cluster should have different seeds.
  Allocator(const Policy& policy, const std::vector<SiteSpec>& sites, Logger logger = silent_logger(),
            std::uint64_t seed = 0);
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;
  Allocator(Allocator&&) noexcept;
  Allocator& operator=(Allocator&&) noexcept;
  ~Allocator();

  // From the driver. Workers are named by index; one that has gone is ignored.

  /// Groups are numbered from 0, in the order added. Refuses a constraint that neither we nor a manager could
  /// judge.
  GroupId add_group(Time now, const GroupSpec& spec, std::int32_t count, Near near = {});

  /// Sets a service's target, and with `near` what it should be near.
  void scale(Time now, GroupId group, std::int32_t target, std::optional<Near> near = std::nullopt);

  /// Stops workers, with the policy's grace. Without `replace`, which a job refuses, the target falls by as
  /// many.
  void stop_workers(Time now, GroupId group, const std::vector<std::int32_t>& workers, bool replace);

  /// As stop_workers, but drains them first, for at most `within`.
  void drain_workers(Time now, GroupId group, const std::vector<std::int32_t>& workers, bool replace,
                     Duration within);

  /// Stops the group's workers for good, with their grace, and frees its name. It may be repeated.
  void cancel(Time now, GroupId group);

  /// Kills a draining worker with no grace, because the driver needs nothing more of it.
  void acknowledge(Time now, GroupId group, std::int32_t worker);

  /// Notes that the worker has connected to the driver. Returns false if it is not wanted, and must get no
  /// work.
  bool check_in(Time now, GroupId group, std::int32_t worker);

  /// Notes that the driver has lost its connection to the worker. Its kWorkerEnded follows within the
  /// policy's loss_reason_wait.
  void disconnected(Time now, GroupId group, std::int32_t worker);

  /// Takes a notice from outside the manager, such as a spot watcher's. Without `site`, it applies to the
  /// host of that name in every site. A notice for an unknown host is kept until a listing has the host.
  /// Returns false if the notice was ignored, or if its host is unknown and no listing is due.
  bool notice(Time now, const std::string& host, Time deadline, NoticeKind kind, std::optional<SiteId> site);

  void set_scheduler_excluded(Time now, std::vector<std::string> hosts);

  /// Stops every worker for good. Once none is_in_grace(), the caller ends the application and calls
  /// finished(). It may be repeated without `gracefully`, to kill the workers that remain.
  void close(Time now, bool gracefully = true);

  /// Notes that the driver was suspended for the last `away`, so that nobody is blamed for that time. It must
  /// be the first call after the pause.
  void resumed(Time now, Duration away);

  // From the backend.

  void registered(Time now, SiteId site, const Registration& registration);

  /// Takes a listing of the site's nodes: all of them if `complete`, or else those that have changed since
  /// the last listing. Each node's own `site` is ignored.
  void listed(Time now, SiteId site, std::vector<Node> nodes, bool complete = true);

  /// Has every site listed again before the next plan, for a backend that has learned more names for nodes.
  void relist();

  /// Sets the most that the application may hold at the site, which tells whether a gang can ever fit.
  void set_quotas(Time now, SiteId site, std::vector<Quota> quotas);

  void replied(Time now, SiteId site, const Reply& reply);

  /// The manager took none of the call, because of an ask in it. That ask's group fails with `message`.
  void refused(Time now, SiteId site, const std::string& message);

  void unreachable(Time now, SiteId site, const std::string& message);

  /// The manager has restarted or failed over, and took none of the call.
  void unregistered(Time now, SiteId site);

  /// The manager answers, but the call was not sent because the changes before it could not be stored.
  void withheld(Time now, SiteId site);

  /// The application has ended at the site, with its containers there. After restore(), such a site gets a
  /// new application if another site still runs the old one.
  void site_ended(Time now, SiteId site, Ending ending, const std::string& message);

  /// The backend knows that the manager has news, so the next heartbeat comes at once.
  void hurry(SiteId site);

  /// After close(): the manager has `confirmed` that the application is over, or could not be reached.
  void finished(Time now, SiteId site, bool confirmed);

  /// Whether a kLaunch that has waited in a queue is still to be sent. Its start limit runs from here.
  bool may_launch(Time now, SiteId site, const ContainerId& container);

  void launched(Time now, SiteId site, const ContainerId& container);

  /// A launch has failed. It is `stale` if a restarted manager has disowned the container; then nobody is
  /// blamed.
  void launch_failed(Time now, SiteId site, const ContainerId& container, const std::string& message,
                     bool stale = false);

  /// Takes a node's answer about a container: its exit, kAborted if the node does not know it, or none if it
  /// runs.
  void node_answered(Time now, SiteId site, const ContainerId& container, const std::optional<Exit>& exit);

  /// A kStop or kKill has gone unanswered.
  void node_silent(Time now, SiteId site, const ContainerId& container);

  void advance(Time now);

  // To the backend.

  [[nodiscard]] Time next_deadline() const;

  [[nodiscard]] Time next_errand(SiteId site) const;

  /// Whether a gang is waiting, so that the caller should look up the queue's limits for set_quotas().
  [[nodiscard]] bool needs_quotas() const;

  /// Whether the next errand is a heartbeat that says nothing. A simulator may skip it.
  [[nodiscard]] bool is_idle(SiteId site) const;

  /// Whether the site is over: after site_ended(), or once the policy has given up on an unreachable manager.
  [[nodiscard]] bool has_ended(SiteId site) const;

  Errand take_errand(Time now, SiteId site);
  std::vector<Action> take_actions();

  // To the driver.

  std::vector<Event> take_events();
  [[nodiscard]] GroupStatus status(GroupId group) const;
  [[nodiscard]] std::vector<WorkerStatus> workers(GroupId group) const;
  [[nodiscard]] std::optional<WorkerStatus> worker(GroupId group, std::int32_t index) const;
  [[nodiscard]] Locality locality(GroupId group) const;

  /// Says why the group's workers wait. Times are counted to `now`, or to the last step if that is later.
  [[nodiscard]] Explanation explain(GroupId group, Time now = {}) const;
  [[nodiscard]] const Cluster& cluster() const;
  [[nodiscard]] std::vector<NodeId> excluded() const;

  /// Whether some site has been listed, and every other one too unless it was found unreachable.
  [[nodiscard]] bool is_connected() const;

  /// Whether some worker has been asked to stop, and is still within its grace period.
  [[nodiscard]] bool is_in_grace() const;

  /// Why the last site ended, or none while any site is left.
  [[nodiscard]] std::optional<std::string> why_ended() const;

  // Recovery.

  /// Returns the records that another allocator needs to take over: `all` of them, or those that have changed
  /// since the last call. The first call must ask for all.
  Records take_changes(bool all);

  /// Takes over, once the same groups have been added and cancelled in the same order, and before the first
  /// errand. `log` is what take_changes() gave, in order. With `resubmit`, the application gets a new start
  /// wherever it is over.
  void restore(Time now, const std::vector<Records>& log, bool resubmit);

  /// Throws std::logic_error if the records contradict each other. For tests; it reads all of them.
  void check_invariants() const;

 private:
  std::unique_ptr<allocation::State> state_;
};

}  // namespace raddle
