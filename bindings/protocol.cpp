#include "raddle/protocol/protocol.hpp"

#include "bindings.hpp"

namespace raddle::bindings {

using namespace pybind11::literals;

void bind_protocol(py::module_ module) {
  BIND_MEMBERS(py::class_<AskRow>(module, "AskRow",
                                  "The count wanted on a host, on a rack, or with the name * in all."),
               def_readonly, AskRow, name, count, relax)
      .def(py::init<std::string, std::int32_t, bool>(), "name"_a, "count"_a, "relax"_a);

  BIND_MEMBERS(py::class_<Ask>(module, "Ask", "The rows of one request id that have changed."), def_readonly,
               Ask, id, priority, size, label, rows)
      .def(py::init<AskId, std::int32_t, Resources, std::string, std::vector<AskRow>>(), "id"_a, "priority"_a,
           "size"_a, "label"_a, "rows"_a);

  BIND_MEMBERS(
      py::class_<ConstrainedAsk>(module, "ConstrainedAsk", "A SchedulingRequest. A count of 0 cancels it."),
      def_readonly, ConstrainedAsk, id, priority, size, count, tag, constraint)
      .def(py::init<AskId, std::int32_t, Resources, std::int32_t, std::string, std::optional<Constraint>>(),
           "id"_a, "priority"_a, "size"_a, "count"_a, "tag"_a, "constraint"_a);

  BIND_MEMBERS(py::class_<Call>(module, "Call", "What a master says in one heartbeat."), def_readwrite, Call,
               asks, constrained_asks, releases, exclude, readmit, progress)
      .def(py::init<>());

  BIND_OUTPUT(module, Grant, container, ask, host, size)
      .def(py::init<ContainerId, AskId, std::string, Resources>(), "container"_a, "ask"_a, "host"_a,
           "size"_a);

  BIND_OUTPUT(module, Exit, container, status, diagnostics)
      .def(py::init<ContainerId, std::int32_t, std::string>(), "container"_a, "status"_a, "diagnostics"_a);

  BIND_OUTPUT(module, Rejection, ask, reason).def(py::init<AskId, std::string>(), "ask"_a, "reason"_a);

  BIND_MEMBERS(
      py::class_<Reply>(module, "Reply", "The answer to a Call. Anything in it may be late or repeated."),
      def_readwrite, Reply, grants, exits, survivors, updated_nodes, preemption_warnings, rejections,
      headroom, held_back)
      .def(py::init<>());

  BIND_MEMBERS(py::class_<Registration>(module, "Registration",
                                        "The cluster's rules, and the containers that have survived."),
               def_readonly, Registration, rules, survivors, settling)
      .def(py::init<SiteRules, std::vector<Grant>, Duration>(), "rules"_a, "survivors"_a, "settling"_a);
}

}  // namespace raddle::bindings
