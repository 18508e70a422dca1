#include "bindings.hpp"
#include "raddle/health/decommission.hpp"
#include "raddle/health/node_health.hpp"

namespace raddle::bindings {

void bind_health(py::module_ module) {
  module.attr("NEVER") = kNever;

  BIND_INPUT(module, HealthSettings, window, max_failures_per_node, exclude_for, exclude_on_failure);

  BIND_ENUM(module, "Exclusion", Exclusion, kConfigured, kScheduler, kFailures);

  BIND_MEMBERS(py::class_<NodeHealth>(module, "NodeHealth"), def, NodeHealth, advance, record_failure,
               failures, failures_on, exclusion, excluded, excluded_until, set_configured,
               set_scheduler_excluded)
      .def(py::init<const HealthSettings&>());

  BIND_ENUM(module, "NoticeKind", NoticeKind, kVanishing, kGraceful);

  BIND_ENUM(module, "DrainPhase", DrainPhase, kInService, kNoticed, kMigrating, kAbandoned, kTerminated);

  BIND_INPUT(module, DrainSettings, migrate_for, migrate_at, abandon_at, short_notice, margin, forget_after);

  BIND_MEMBERS(py::class_<DecommissionTracker>(module, "DecommissionTracker"), def, DecommissionTracker,
               notice, terminated, returned, departures)
      .def(py::init<const DrainSettings&>())
      .def("advance", [](DecommissionTracker& tracker, Time now) { tracker.advance(now); })
      .def("phase",
           [](const DecommissionTracker& tracker, NodeId node) { return tracker.timeline(node).phase; })
      .def("deadline",
           [](const DecommissionTracker& tracker, NodeId node) { return tracker.timeline(node).deadline; });
}

}  // namespace raddle::bindings
