#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "bindings.hpp"
#include "gil.hpp"
#include "raddle/placement/planner.hpp"
#include "raddle/placement/slices.hpp"
#include "raddle/placement/spark_ratio.hpp"

namespace raddle::bindings {
namespace {

using namespace pybind11::literals;

/// A plan with what it was made from, for the questions that are answered later.
struct Planned {
  const Cluster* cluster;  // Kept alive by the Python object.
  std::unique_ptr<ReplicaIndex> locality;
  PlanRequest request;
  Plan plan;
  std::optional<SlicedFigures> sliced;  // In place of `locality`, if the blocks were too many for one index.
};

Planned make_plan(const Cluster& cluster, PlanRequest request, const std::shared_ptr<Blocks>& blocks) {
  const GilReleased unlocked;
  Planned planned{.cluster = &cluster, .request = std::move(request)};
  if (const auto slices = blocks == nullptr ? 1 : slices_for(*blocks, planned.request.count); slices > 1) {
    auto whole = place_in_slices(cluster, planned.request, *blocks, slices, answer_signals);
    planned.plan = std::move(whole.plan);
    planned.sliced = whole.figures;
    return planned;
  }
  if (blocks != nullptr) planned.locality = std::make_unique<ReplicaIndex>(blocks, cluster);
  planned.request.locality = planned.locality.get();
  planned.plan = place(cluster, planned.request, answer_signals);
  return planned;
}

void exclude(PlanRequest& request, const Cluster& cluster, const std::vector<NodeId>& nodes) {
  NodeSet excluded(cluster.size());
  for (const NodeId node : nodes) excluded.insert(node);
  request.ruled_out.push_back({std::move(excluded), {ReasonKind::kExcluded, ""}});
}

/// By node, the position of its reason among the explanation's, or -1.
std::vector<std::int32_t> reason_by_node(const Planned& planned) {
  const GilReleased unlocked;
  std::map<Reason, std::int32_t> position_of;
  for (const auto& [reason, _] : planned.plan.explanation.reasons)
    position_of.emplace(reason, position_of.size());
  std::vector<std::int32_t> positions;
  for (const auto& reason : reasons_by_node(*planned.cluster, planned.request, planned.plan)) {
    positions.push_back(reason ? position_of.at(*reason) : -1);
  }
  return positions;
}

py::list reasons_of(const Explanation& explanation) {
  py::list reasons;
  for (const auto& [reason, nodes] : explanation.reasons) {
    reasons.append(
        py::make_tuple(py::cast(reason.kind).attr("name"), reason.detail, nodes, describe(reason, nodes)));
  }
  return reasons;
}

void bind_request(py::module_& module) {
  BIND_INPUT(module, PlanRequest, count, size, constraint, tag, running, quotas)
      .def_readonly("tags", &PlanRequest::tags)
      .def("exclude", &exclude);
}

void bind_plan(py::module_& module) {
  BIND_OUTPUT(module, Reach, node_local, rack_local, node_local_bytes, rack_local_bytes);
  py::class_<Planned>(module, "Plan")
      .def("node_of", [](const Planned& self) { return to_array<NodeId>(self.plan.node_of); })
      .def("worker_of", [](const Planned& self) { return to_array<std::int32_t>(self.plan.worker_of); })
      .def("reach", [](const Planned& self) { return self.plan.reach; })
      .def("unmatched_blocks",
           [](const Planned& self) {
             if (self.sliced) return self.sliced->unmatched_blocks;
             return self.locality ? self.locality->unmatched_blocks() : 0;
           })
      .def("explanation", [](const Planned& self) { return self.plan.explanation; })
      .def("node_local_bound",
           [](const Planned& self, bool in_bytes) {
             if (self.sliced)
               return in_bytes ? self.sliced->most_local_bytes : self.sliced->most_local_blocks;
             const GilReleased unlocked;
             const auto unit = in_bytes ? Holdings::Unit::kBytes : Holdings::Unit::kBlocks;
             return node_local_bound(*self.cluster, self.request, self.plan, unit, answer_signals);
           })
      .def("reason_by_node", &reason_by_node)
      .def("add_note",
           [](Planned& self, std::string note) { self.plan.explanation.notes.push_back(std::move(note)); });
  module.def("place", &make_plan, py::keep_alive<0, 1>(), "cluster"_a, "request"_a, "blocks"_a.none(true));
}

void bind_explanation(py::module_& module) {
  BIND_ENUM(module, "ReasonKind", ReasonKind, kNotRunning, kDraining, kExcluded, kUnreachable,
            kOtherPartition, kLabelNotAllowed, kTooSmall, kFull, kAttribute, kUnwantedAttribute, kLabel,
            kHost, kRack, kAffinity, kRackAffinity, kAntiAffinity, kRackAntiAffinity, kCardinality, kNegation,
            kNoAlternative, kNodeCap, kRackCap, kScopeCap, kComparison, kSpread, kSame);
  BIND_OUTPUT(module, Explanation, wanted, placed, nodes, notes)
      .def("reasons", &reasons_of)
      .def("__str__", [](const Explanation& self) { return describe(self); });
}

void bind_spark_ratio(py::module_& module) {
  module.def("spark_ratio",
             [](std::int32_t containers, std::int64_t locality_tasks, std::int32_t tasks_per_container,
                const Array<std::int64_t>& host_tasks, const Array<double>& held) {
               auto tasks = to_vector(host_tasks);
               auto shares = to_vector(held);
               const auto requests = [&] {
                 const GilReleased unlocked;
                 return spark_ratio(
                     {containers, locality_tasks, tasks_per_container, std::move(tasks), std::move(shares)});
               }();
               return std::pair(requests.local, to_array<std::int32_t>(requests.listed_in));
             });
  module.def("pending_share", &pending_share);
}

}  // namespace

void bind_placement(py::module_ module) {
  bind_explanation(module);
  bind_request(module);
  bind_plan(module);
  bind_spark_ratio(module);
}

}  // namespace raddle::bindings
