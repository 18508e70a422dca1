#include "raddle/cluster/cluster.hpp"

#include <memory>

#include "bindings.hpp"
#include "columns.hpp"
#include "raddle/base/error.hpp"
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

/// Host lists as compressed rows. Hosts are numbered in the order first seen, and are told apart as a dict's
/// keys are.
class HostLists {
 public:
  HostLists() { starts_.push_back(0); }

  /// Returns false, and is of no more use, if the block is no list of hosts.
  bool add(py::handle block) {
    if (py::isinstance<py::str>(block)) return false;
    try {
      if (PyList_CheckExact(block.ptr()) || PyTuple_CheckExact(block.ptr())) {
        // A host's own __hash__ may change the list, so its size is read anew and the host is kept alive.
        for (Py_ssize_t at = 0; at < PySequence_Fast_GET_SIZE(block.ptr()); ++at)
          add_host(py::reinterpret_borrow<py::object>(PySequence_Fast_GET_ITEM(block.ptr(), at)));
      } else {
        for (const py::handle host : block) add_host(host);
      }
    } catch (const py::error_already_set& error) {
      if (!error.matches(PyExc_TypeError)) throw;
      return false;
    }
    starts_.push_back(static_cast<std::int64_t>(replicas_.size()));
    return true;
  }

  [[nodiscard]] std::size_t size() const { return starts_.size() - 1; }

  py::tuple finish() {
    return py::make_tuple(numbers_, view_of(starts_.finish()), view_of(replicas_.finish()));
  }

 private:
  void add_host(py::handle host) {
    if (PyObject* const known = PyDict_GetItemWithError(numbers_.ptr(), host.ptr())) {
      replicas_.push_back(static_cast<std::int32_t>(PyLong_AsLong(known)));
      return;
    }
    if (PyErr_Occurred() != nullptr) throw py::error_already_set();
    replicas_.push_back(static_cast<std::int32_t>(numbers_.size()));
    numbers_[host] = replicas_.back();
  }

  py::dict numbers_;
  GrowingColumn<std::int64_t> starts_;
  GrowingColumn<std::int32_t> replicas_;
};

/// The hosts, starts and replicas of the first `most` blocks. `refusal(index, block)` is the message for one
/// that is no list of hosts.
py::tuple compress_host_lists(const py::object& blocks, std::size_t most, const py::function& refusal) {
  constexpr std::size_t kBlocksBetweenSignals = 1U << 16U;
  HostLists lists;
  for (const py::handle block : blocks) {
    if (!lists.add(block)) throw InputError(refusal(lists.size(), block).cast<std::string>());
    if (lists.size() == most) break;
    if (lists.size() % kBlocksBetweenSignals == 0 && PyErr_CheckSignals() != 0) throw py::error_already_set();
  }
  return lists.finish();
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

  module.def("compress_host_lists", &compress_host_lists);

  py::class_<Location>(module, "Location")
      .def(py::init<std::vector<std::string>, std::string>(), "names"_a, "rack"_a);

  py::class_<Blocks, std::shared_ptr<Blocks>>(module, "Blocks")
      .def(py::init([](std::vector<Location> locations, const Array<std::int64_t>& starts,
                       const Array<std::int32_t>& replicas, const Array<std::int64_t>& lengths,
                       const Array<std::int64_t>& held, const Array<std::int32_t>& whole_file) {
        return Blocks(std::move(locations), to_column(starts), to_column(replicas),
                      {to_column(lengths), to_column(held), to_column(whole_file)});
      }));
}

}  // namespace raddle::bindings
