#include "raddle/constraint/constraint.hpp"

#include "bindings.hpp"
#include "gil.hpp"
#include "raddle/constraint/evaluator.hpp"
#include "raddle/constraint/hadoop.hpp"
#include "raddle/constraint/parser.hpp"
#include "raddle/constraint/printer.hpp"
#include "raddle/constraint/simplify.hpp"
#include "raddle/constraint/stages.hpp"
#include "raddle/constraint/words.hpp"
#include "raddle/placement/group_tests.hpp"

namespace raddle::bindings {
namespace {

using namespace pybind11::literals;

/// pybind11's own conversion builds a hash set for each call, which shows in the time of a parse.
std::string_view utf8_of(py::handle text) {
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (bytes == nullptr) throw py::error_already_set();
  return {bytes, static_cast<std::size_t>(size)};
}

py::dict target_dict(const char* type, const std::string& key, const std::vector<std::string>& values) {
  return py::dict("type"_a = type, "key"_a = key, "values"_a = values);
}

py::dict to_dict(const Constraint& constraint) {
  const auto& term = *constraint;
  const auto scope = term.scope.name();
  py::list below;
  for (const auto& child : term.children) below.append(to_dict(child));
  for (const auto& target : term.targets) {
    std::string key(words::kNamespaces.at(static_cast<std::size_t>(target.space)));
    if (!target.application.empty()) key += "/" + target.application;
    below.append(target_dict("ALLOCATION_TAG", key, {target.tag}));
  }
  const auto single = [&](std::int32_t min, std::int32_t max, const char* op) {
    return py::dict("type"_a = "single", "scope"_a = scope, "min"_a = min, "max"_a = max, "op"_a = op,
                    "targets"_a = below);
  };
  using enum ConstraintKind;
  switch (term.kind) {
    case kTags:
      return single(term.min, term.max, "NO_OP");
    case kAttribute:
      below.append(target_dict("NODE_ATTRIBUTE", term.name, term.values));
      return single(-1, -1, term.negated ? "NE" : "EQ");
    case kHosts:
    case kRacks:
      return py::dict("type"_a = term.kind == kHosts ? "hosts" : "racks", "values"_a = term.values);
    case kCap:
      return py::dict("type"_a = "cap", "scope"_a = scope, "max"_a = term.max);
    case kCompare:
      return py::dict("type"_a = "compare", "key"_a = term.name,
                      "op"_a = words::kRelations.at(static_cast<std::size_t>(term.relation)),
                      "value"_a = term.values.front());
    case kSpread:
    case kSame:
      return py::dict("type"_a = term.kind == kSpread ? "spread" : "same", "scope"_a = scope);
    case kPrefer:
      return py::dict("type"_a = "prefer", "children"_a = below);
    case kAfter:
      return py::dict("type"_a = "after", "seconds"_a = std::chrono::duration<double>(term.delay).count(),
                      "children"_a = below);
    case kNot:
      return py::dict("type"_a = "not", "children"_a = below);
    default:
      return py::dict("type"_a = term.kind == kAnd ? "and" : "or", "children"_a = below);
  }
}

struct Evaluation {
  NodeSet nodes;
  ReasonCounts why;
};

Evaluation evaluate(const Constraint& constraint, const Cluster& cluster, const std::string& own_tag,
                    const TagCounts& tags) {
  const GilReleased unlocked;
  ReasonCounts why;
  const auto all = NodeSet::all(cluster.size());
  auto nodes = Evaluator(constraint, cluster, own_tag).allowed(all, tags, &why);
  for (const auto& [closed, reason] : closed_by_group(cluster, constraint, own_tag, tags, all)) {
    why[reason] += closed.count();
    nodes -= closed;
  }
  return {std::move(nodes), std::move(why)};
}

void bind_builders(py::module_& module) {
  BIND_ENUM(module, "Relation", Relation, kBelow, kAtMost, kAtLeast, kAbove);
  py::enum_<TagNamespace> spaces(module, "TagNamespace");
  for (std::size_t i = 0; i < words::kNamespaces.size(); ++i) {
    spaces.value(std::string(words::kNamespaces.at(i)).c_str(), static_cast<TagNamespace>(i));
  }
  module.def("tag_count", [](std::string_view scope, TagNamespace space, const std::string& application,
                             const std::vector<std::string>& tags, std::int32_t min, std::int32_t max) {
    std::vector<TagTarget> targets;
    targets.reserve(tags.size());
    for (const auto& tag : tags) targets.push_back({space, application, tag});
    return tag_count(Scope(scope), std::move(targets), min, max);
  });
  module.def("all_of", &all_of);
  module.def("any_of", &any_of);
  module.def("both",
             [](const Constraint& a, const Constraint& b) { return chain(ConstraintKind::kAnd, a, b); });
  module.def("either",
             [](const Constraint& a, const Constraint& b) { return chain(ConstraintKind::kOr, a, b); });
  module.def("negation", &negation);
  module.def("after_waiting", &after_waiting);
  module.def("attribute_in", &attribute_in);
  module.def("with_label", &with_label);
  module.def("on_hosts", &on_hosts);
  module.def("on_racks", &on_racks);
  module.def("compared", &compared);
  module.def("max_per",
             [](std::string_view scope, std::int32_t workers) { return max_per(Scope(scope), workers); });
  module.def("spread_over", [](std::string_view scope) { return spread_over(Scope(scope)); });
  module.def("in_same", [](std::string_view scope) { return in_same(Scope(scope)); });
  module.def("preferring", &preferring);
}

void bind_evaluation(py::module_& module) {
  py::class_<Evaluation>(module, "Evaluation")
      .def("__len__", [](const Evaluation& evaluation) { return evaluation.nodes.count(); })
      .def("__contains__",
           [](const Evaluation& evaluation, NodeId node) { return evaluation.nodes.contains(node); })
      .def("hosts",
           [](const Evaluation& evaluation, const Cluster& cluster) {
             py::list hosts;
             evaluation.nodes.for_each([&](NodeId node) { hosts.append(py::str(cluster.node(node).host)); });
             return hosts;
           })
      .def("reasons", [](const Evaluation& evaluation) {
        py::list rows;
        for (const auto& [reason, nodes] : evaluation.why)
          rows.append(py::make_tuple(describe(reason, nodes), nodes));
        return rows;
      });
  module.def("evaluate", &evaluate);
}

}  // namespace

void bind_constraint(py::module_ module) {
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const ConstraintError& error) {
      const auto type = py::module_::import("raddle.base.errors").attr("ConstraintError");
      const bool has_place = error.position() != ConstraintError::kNoPosition;
      py::set_error(type, type(error.what(), has_place ? std::optional(error.position()) : std::nullopt));
    }
  });

  py::class_<Constraint>(module, "Constraint")
      .def(py::init<>())
      .def("__eq__", &Constraint::operator==, py::is_operator())
      .def("__str__", py::overload_cast<const Constraint&>(&to_string))
      .def("to_dict", &to_dict)
      .def("simplify", &simplify)
      .def("is_contradiction", &is_contradiction)
      .def("stage_after", &stage_after)
      .def("stages",
           [](const Constraint& constraint) {
             py::list stages;
             for (const auto& stage : stages_of(constraint))
               stages.append(py::make_tuple(stage.after, stage.constraint));
             return stages;
           })
      .def("lower_for_hadoop", &lower_for_hadoop);

  module.def("parse_constraint", [](py::handle text) { return parse_constraint(utf8_of(text)); });
  module.def("parse_spec", [](std::string_view text) {
    py::list entries;
    for (const auto& entry : parse_spec(text))
      entries.append(py::make_tuple(entry.tag, entry.count, entry.constraint));
    return entries;
  });
  bind_builders(module);
  bind_evaluation(module);
}

}  // namespace raddle::bindings
