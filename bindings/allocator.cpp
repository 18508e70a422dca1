#include "raddle/allocator/allocator.hpp"

#include "bindings.hpp"
#include "gil.hpp"

namespace raddle::bindings {
namespace {

/// The caster that pybind11 has for a variant cannot make a pointer to const.
using GivenNear = std::variant<std::monostate, std::shared_ptr<Blocks>, HostCounts>;

Near to_near(GivenNear given) {
  return std::visit([](auto& held) -> Near { return std::move(held); }, given);
}

/// Defines methods that release the GIL.
class DefinedWithoutGil {
 public:
  explicit DefinedWithoutGil(py::class_<Allocator> type) : type_(std::move(type)) {}

  template <typename Method>
  DefinedWithoutGil& def(const char* name, Method method) {
    type_.def(name, method, WithoutGil());
    return *this;
  }

 private:
  py::class_<Allocator> type_;
};

void bind_settings(py::module_& module) {
  BIND_ENUM(module, "Strategy", Strategy, kPlan, kSpark);

  BIND_INPUT(module, Policy, strategy, locality_wait, heartbeat, idle_heartbeat, listing_interval,
             give_up_after, health, exclude, max_failures, max_attempts, stable_after, backoff, max_backoff,
             start_limit, grace, loss_reason_wait, gather_for, drain, drain_on_notice)
      .def("validate", &Policy::validate);

  py::class_<HostCounts>(module, "HostCounts")
      .def(py::init<std::map<std::string, std::int64_t>, std::int64_t, std::int32_t>());

  BIND_ENUM(module, "GroupKind", GroupKind, kJob, kService);
  BIND_INPUT(module, GroupSpec, name, kind, size, constraint, checks_in, signal_on_drain, visible_tags,
             together, keep_going, port, time_limit, policy)
      .def("validate", &GroupSpec::validate);
  BIND_INPUT(module, Quota, holder, site, label, limit, used, soft).def(by_fields<Quota>());
  BIND_INPUT(module, SiteSpec, name, weight);
  py::class_<LogBuffer>(module, "LogBuffer").def(py::init<>()).def("take", &LogBuffer::take);
}

void bind_events(py::module_& module) {
  BIND_OUTPUT(module, Attempt, group, worker, index, number, site, container, host, granted, rank, port);
  BIND_OUTPUT(module, Rendezvous, port, local_rank, local_size)
      .def_property_readonly("hosts", [](const Rendezvous& self) { return *self.hosts; });

  BIND_ENUM(module, "ActionKind", Action::Kind, kLaunch, kSignal, kStop, kKill);
  BIND_OUTPUT(module, Action, kind, attempt, blocks, rendezvous);

  BIND_ENUM(module, "ErrandKind", Errand::Kind, kSubmit, kRegister, kList, kAllocate, kPoll);
  BIND_OUTPUT(module, Errand, kind, call, containers);
  BIND_ENUM(module, "Ending", Ending, kFailed, kOver, kKilled);

  BIND_ENUM(module, "Cause", Cause, kSucceeded, kExited, kLaunchFailed, kStartTimeout, kOverMemory,
            kTimeLimit, kPortTaken, kPeerEnded, kPreempted, kDecommissioned, kNodeLost, kKilledByUs,
            kKilledByManager, kUnknown);
  BIND_OUTPUT(module, Outcome, cause, status, diagnostics, handed_over)
      .def("application_fault", &Outcome::application_fault)
      .def("describe", py::overload_cast<const Outcome&>(&describe));

  BIND_ENUM(module, "DrainReason", DrainReason, kNodeVanishing, kNodeDraining, kPreemption, kRequested);
  BIND_ENUM(module, "EventKind", Event::Kind, kWorkerStarted, kWorkerReady, kWorkerDraining, kWorkerResumed,
            kWorkerEnded, kGroupSucceeded, kGroupFailed, kGroupBlocked, kNodeExcluded, kNodeReadmitted,
            kNodeDrainStep, kManagerLost, kManagerRegained);
  BIND_OUTPUT(module, Event, kind, time, attempt, outcome, drain_reason, phase, deadline, message);
}

void bind_status(py::module_& module) {
  BIND_ENUM(module, "WorkerState", WorkerState, kPending, kBackingOff, kStarting, kReady, kDraining,
            kDisconnected, kStopping, kFailed, kEnded, kSucceeded);
  BIND_OUTPUT(module, WorkerStatus, state, attempt, leaving);

  BIND_ENUM(module, "Obstacle", Obstacle, kNone, kNeverFits, kNoNodeQualifies, kAllExcluded);
  BIND_OUTPUT(module, GroupStatus, target, pending, backing_off, starting, ready, draining, disconnected,
              stopping, succeeded, asked, failures, failure_limit, obstacle, failed, given_up, cancelled);

  BIND_OUTPUT(module, Locality, blocks, reach, unmatched, bytes);
}

void bind_records(py::module_& module) {
  BIND_INPUT(module, SavedWorker, index, attempts, failures, succeeded, launched, ready, leaving, site,
             container, host, granted, rank, port);
  BIND_INPUT(module, SavedGroup, group, gone, blocks, target, next_index, failure, workers, cancelled)
      .def_property(
          "worker_of", [](const SavedGroup& self) { return to_array<std::int32_t>(self.worker_of); },
          [](SavedGroup& self, const Array<std::int32_t>& given) { self.worker_of = to_vector(given); });
  BIND_INPUT(module, SavedSite, site, next_ask, asks, constrained_asks, excluded);
  py::class_<Records>(module, "Records")
      .def(py::init<std::vector<SavedGroup>, std::vector<SavedSite>>())
      .def_readonly("groups", &Records::groups)
      .def_readonly("sites", &Records::sites);
}

}  // namespace

void bind_allocator(py::module_ module) {
  bind_settings(module);
  bind_events(module);
  bind_status(module);
  bind_records(module);

  // The Python side holds a lock around every use of an allocator.
  py::class_<Allocator> allocator(module, "Allocator");
  allocator.def(py::init([](const Policy& policy, const std::vector<SiteSpec>& sites, const LogBuffer& log,
                            std::uint64_t seed) { return Allocator(policy, sites, log.logger(), seed); }));

  // Any call that tells the time may plan, as it first catches up. So all release the GIL, as do long
  // readings.
  BIND_MEMBERS(DefinedWithoutGil(allocator), def, Allocator, stop_workers, drain_workers, check_in,
               disconnected, notice, set_scheduler_excluded, acknowledge, cancel, set_quotas, close, resumed,
               finished, may_launch, registered, replied, refused, unreachable, site_ended, unregistered,
               withheld, launched, launch_failed, node_answered, node_silent, advance, take_errand, locality,
               take_changes, restore, check_invariants)
      .def("explain", &Allocator::explain)
      .def("explain", [](Allocator& self, GroupId group) { return self.explain(group); })
      .def("add_group",
           [](Allocator& self, Time now, const GroupSpec& spec, std::int32_t count, GivenNear near) {
             return self.add_group(now, spec, count, to_near(std::move(near)));
           })
      .def("scale", [](Allocator& self, Time now, GroupId group,
                       std::int32_t target) { self.scale(now, group, target); })
      .def("scale_near", [](Allocator& self, Time now, GroupId group, std::int32_t target,
                            GivenNear near) { self.scale(now, group, target, to_near(std::move(near))); })
      .def("listed", [](Allocator& self, Time now, SiteId site, std::vector<Node> nodes) {
        self.listed(now, site, std::move(nodes));
      });

  // These never plan, and are too brief and frequent to give the GIL away for.
  BIND_MEMBERS(allocator, def, Allocator, is_in_grace, needs_quotas, relist, next_deadline, next_errand,
               hurry, has_ended, take_actions, take_events, status, workers, worker, is_connected, why_ended)
      .def("cluster", &Allocator::cluster, py::return_value_policy::copy)
      .def("excluded", [](const Allocator& self) {
        std::vector<std::string> hosts;
        for (const NodeId node : self.excluded()) hosts.push_back(self.cluster().node(node).host);
        return hosts;
      });
}

}  // namespace raddle::bindings
