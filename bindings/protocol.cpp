#include "raddle/protocol/protocol.hpp"

#include "bindings.hpp"

namespace raddle::bindings {

void bind_protocol(py::module_ module) {
  BIND_MESSAGE(module, AskRow, "The count wanted on a host, on a rack, or with the name * in all.", name,
               count, relax);
  BIND_MESSAGE(module, Ask, "The rows of one request id that have changed.", id, priority, size, label, rows);
  BIND_MESSAGE(module, ConstrainedAsk, "A SchedulingRequest. A count of 0 cancels it.", id, priority, size,
               count, tag, constraint);
  BIND_MESSAGE(module, Grant, "A container, and the ask that drew it.", container, ask, host, size);
  BIND_MESSAGE(module, Exit, "How a container has ended.", container, status, diagnostics);
  BIND_MESSAGE(module, Rejection, "Why an ask will not be served.", ask, reason);
  BIND_MESSAGE(module, Registration, "The cluster's rules, and the containers that have survived.", rules,
               survivors, settling);

  BIND_MEMBERS(py::class_<Call>(module, "Call", "What a master says in one heartbeat."), def_readwrite, Call,
               asks, constrained_asks, releases, exclude, readmit, progress)
      .def(py::init<>());
  BIND_MEMBERS(
      py::class_<Reply>(module, "Reply", "The answer to a Call. Anything in it may be late or repeated."),
      def_readwrite, Reply, grants, exits, survivors, updated_nodes, preemption_warnings, rejections,
      headroom, held_back)
      .def(py::init<>());
}

}  // namespace raddle::bindings
