#include "raddle/cluster/cluster.hpp"

#include <memory>

#include "bindings.hpp"
#include "raddle/cluster/blocks.hpp"
#include "raddle/cluster/tags.hpp"

namespace raddle::bindings {
namespace {

using namespace pybind11::literals;

using Counts = std::vector<std::pair<NodeId, std::int32_t>>;

void add_own_tag(TagCounts& tags, const Cluster& cluster, const std::string& tag, const Counts& counts) {
  for (const auto& [node, count] : counts) tags.add(cluster, tag, node, count);
}

void add_other_tag(TagCounts& tags, const Cluster& cluster, std::string application,
                   std::vector<std::string> application_tags, const std::string& tag, const Counts& counts) {
  auto& other =
      tags.others.emplace_back(ApplicationTags{std::move(application), std::move(application_tags)});
  for (const auto& [node, count] : counts) other.columns[tag].add(cluster, node, count);
}

/// For each name, the one node that it means, or else kNoNode.
std::vector<NodeId> resolve_each(const Cluster& cluster, const std::vector<std::string>& names) {
  std::vector<NodeId> nodes;
  nodes.reserve(names.size());
  for (const auto& name : names) {
    const auto found = cluster.resolve(name);
    nodes.push_back(found.size() == 1 ? found.front() : kNoNode);
  }
  return nodes;
}

}  // namespace

void bind_cluster(py::module_ module) {
  module.def("describe_resources", py::overload_cast<const Resources&>(&describe));
  module.def("describe_duration", py::overload_cast<Duration>(&describe));

  BIND_ENUM(module, "NodeState", NodeState, kRunning, kDecommissioning, kUnhealthy, kDecommissioned, kGone);

  BIND_INPUT(module, Node, host, rack, capacity, used, attributes, label, state, decommission_timeout,
             health_report, aliases, site);

  BIND_INPUT(module, SiteRules, name, enforced, minimum, increment, maximum, default_label, labels,
             shared_labels)
      .def(by_fields<SiteRules>())
      .def("__eq__", &SiteRules::operator==, py::is_operator());

  BIND_MEMBERS(py::class_<Cluster>(module, "Cluster"), def, Cluster, set_node, resolve)
      .def(py::init<std::vector<Node>, const std::vector<SiteRules>&>(), "nodes"_a, "sites"_a)
      .def("nodes", &Cluster::nodes, py::return_value_policy::copy)
      .def("sites", &Cluster::sites, py::return_value_policy::copy)
      .def("resolve_each", &resolve_each);

  py::class_<TagCounts>(module, "TagCounts")
      .def(py::init<>())
      .def("add_own", &add_own_tag)
      .def("add_other", &add_other_tag);

  py::class_<Location>(module, "Location")
      .def(py::init<std::vector<std::string>, std::string>(), "names"_a, "rack"_a);

  py::class_<Blocks, std::shared_ptr<Blocks>>(module, "Blocks")
      .def(py::init([](std::vector<Location> locations, const Array<std::int64_t>& starts,
                       const Array<std::int32_t>& replicas, const Array<std::int64_t>& lengths,
                       const Array<std::int64_t>& held, const Array<std::int32_t>& whole_file) {
        return Blocks(std::move(locations), to_vector(starts), to_vector(replicas),
                      {to_vector(lengths), to_vector(held), to_vector(whole_file)});
      }));
}

}  // namespace raddle::bindings
