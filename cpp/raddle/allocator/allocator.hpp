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

  /// Nothing more is needed of a draining worker, so it is killed with no grace.
  void acknowledge(Time now, GroupId group, std::int32_t worker);

  /// Returns false if the worker should not be there, and so must be given no work.
  bool check_in(Time now, GroupId group, std::int32_t worker);

  /// The worker takes no work from now on. Its kWorkerEnded follows within the policy's loss_reason_wait.
  void disconnected(Time now, GroupId group, std::int32_t worker);

  /// A notice from outside the manager, such as a spot watcher's. Returns false if it was ignored.
  /// A host that is not known yet gets it when it is listed; unless a listing is owed, that too is false.
  /// Without `site`, it is for every site's host of that name.
  bool notice(Time now, const std::string& host, Time deadline, NoticeKind kind, std::optional<SiteId> site);

  void set_scheduler_excluded(Time now, std::vector<std::string> hosts);

  /// Stops every worker for good. Once none is_in_grace(), the caller ends the application and calls
  /// finished(). It may be repeated without `gracefully`, to kill the workers that remain.
  void close(Time now, bool gracefully = true);

  /// The driver has not run for the last `away`, which is nobody's failure. It must be the first call since.
  void resumed(Time now, Duration away);

  // From the backend.

  void registered(Time now, SiteId site, const Registration& registration);

  /// Unless `complete`, only the nodes that have changed since the last listing. Their `site` is ignored.
  void listed(Time now, SiteId site, std::vector<Node> nodes, bool complete = true);

  /// Has every site listed again before the next plan, for a backend that has learned more names for nodes.
  void relist();

  /// The most that the application may hold at the site, which tells whether a gang can ever be whole.
  void set_quotas(Time now, SiteId site, std::vector<Quota> quotas);

  void replied(Time now, SiteId site, const Reply& reply);

  /// The manager took none of the call, because of an ask in it. That ask's group fails with `message`.
  void refused(Time now, SiteId site, const std::string& message);

  void unreachable(Time now, SiteId site, const std::string& message);

  /// The manager has restarted or failed over, and took none of the call.
  void unregistered(Time now, SiteId site);

  /// The manager answers, but the call was not sent because the changes before it could not be stored.
  void withheld(Time now, SiteId site);

  /// The site's containers are gone. After restore(), a site where the application is over gets a new one as
  /// long as another site still has it.
  void site_ended(Time now, SiteId site, Ending ending, const std::string& message);

  /// The backend knows that the manager has news, so the next heartbeat comes at once.
  void hurry(SiteId site);

  /// After close(): the manager has `confirmed` that the application is over, or could not be reached.
  void finished(Time now, SiteId site, bool confirmed);

  /// Whether a kLaunch that has waited in a queue is still to be sent. Its start limit runs from here.
  bool may_launch(Time now, SiteId site, const ContainerId& container);

  void launched(Time now, SiteId site, const ContainerId& container);

  /// `stale`: the container's manager has restarted and disowned it, which is nobody's failure.
  void launch_failed(Time now, SiteId site, const ContainerId& container, const std::string& message,
                     bool stale = false);

  /// What a node says of a container: its exit, kAborted if it knows none such, or nothing while it runs.
  void node_answered(Time now, SiteId site, const ContainerId& container, const std::optional<Exit>& exit);

  /// A kStop or kKill has gone unanswered.
  void node_silent(Time now, SiteId site, const ContainerId& container);

  void advance(Time now);

  // To the backend.

  [[nodiscard]] Time next_deadline() const;

  [[nodiscard]] Time next_errand(SiteId site) const;

  /// Whether a gang is waiting, so that set_quotas() is worth the asking.
  [[nodiscard]] bool needs_quotas() const;

  /// Whether the next errand is a heartbeat that says nothing. A simulator may skip it.
  [[nodiscard]] bool is_idle(SiteId site) const;

  /// After site_ended(), or once the policy has given up on an unreachable manager.
  [[nodiscard]] bool has_ended(SiteId site) const;

  Errand take_errand(Time now, SiteId site);
  std::vector<Action> take_actions();

  // To the driver.

  std::vector<Event> take_events();
  [[nodiscard]] GroupStatus status(GroupId group) const;
  [[nodiscard]] std::vector<WorkerStatus> workers(GroupId group) const;
  [[nodiscard]] std::optional<WorkerStatus> worker(GroupId group, std::int32_t index) const;
  [[nodiscard]] Locality locality(GroupId group) const;

  /// The waits that it tells of are counted to `now`, or to the last step if that is later.
  [[nodiscard]] Explanation explain(GroupId group, Time now = {}) const;
  [[nodiscard]] const Cluster& cluster() const;
  [[nodiscard]] std::vector<NodeId> excluded() const;

  /// Whether some site has been listed, and every other one too unless it was found unreachable.
  [[nodiscard]] bool is_connected() const;

  /// Whether some worker has been asked to stop, and still has time to.
  [[nodiscard]] bool is_in_grace() const;

  /// Once every site has ended, why the last one did.
  [[nodiscard]] std::optional<std::string> why_ended() const;

  // Recovery.

  /// What another allocator needs to take over: `all` of it, or what has changed since the last call. The
  /// first call must be for all.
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
