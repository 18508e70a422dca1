#include "raddle/constraint/evaluator.hpp"

#include <algorithm>
#include <functional>
#include <span>
#include <utility>

#include "raddle/constraint/nodes_matching.hpp"
#include "raddle/constraint/printer.hpp"

namespace raddle {
namespace {

using enum ConstraintKind;
using Shape = Clause::Shape;

bool counts_tags(const Clause& clause) {
  if (clause.shape != Shape::kTest) return std::ranges::any_of(clause.parts, counts_tags);
  return clause.source->kind == kTags || clause.source->kind == kCap;
}

/// Narrows or widens `nodes` by one more part of a clause with this shape.
void combine(std::optional<NodeSet>& nodes, Shape shape, NodeSet part) {
  if (!nodes) {
    nodes = std::move(part);
  } else if (shape == Shape::kAll) {
    *nodes &= part;
  } else {
    *nodes |= part;
  }
}

/// The nodes that pass a clause which does not count tags.
NodeSet fixed_nodes(const Clause& clause, const Cluster& cluster) {
  if (clause.shape == Shape::kTest) {
    if (is_group_term(clause.source->kind)) return nodes_in_scope(cluster, clause.source->scope);
    auto matching = nodes_matching(cluster, *clause.source);
    return clause.negated ? ~std::move(matching) : std::move(matching);
  }
  std::optional<NodeSet> nodes;
  for (const auto& part : clause.parts) combine(nodes, clause.shape, fixed_nodes(part, cluster));
  if (nodes) return *std::move(nodes);
  return clause.shape == Shape::kAll ? NodeSet::all(cluster.size()) : NodeSet(cluster.size());
}

Reason reason_for(const Clause& clause) {
  using R = ReasonKind;
  const auto& term = *clause.source;
  if (clause.negated) {
    const bool is_attribute = term.kind == kAttribute && term.name != kPartitionKey;
    return {is_attribute ? R::kUnwantedAttribute : R::kNegation, excerpt(clause.source)};
  }
  const bool by_node = term.scope.is_node();
  if (term.scope.is_attribute())
    return {term.kind == kCap ? R::kScopeCap : R::kCardinality, excerpt(clause.source)};
  switch (term.kind) {
    case kCompare:
      return {R::kComparison, excerpt(clause.source)};
    case kAttribute:
      if (term.name == kPartitionKey && term.values.size() == 1) return {R::kLabel, term.values.front()};
      return {R::kAttribute, excerpt(clause.source)};
    case kHosts:
      return {R::kHost, excerpt(clause.source)};
    case kRacks:
      return {R::kRack, excerpt(clause.source)};
    case kCap:
      return {by_node ? R::kNodeCap : R::kRackCap, std::to_string(term.max)};
    case kTags:
      if (term.max == 0)
        return {by_node ? R::kAntiAffinity : R::kRackAntiAffinity, to_string(term.targets[0])};
      if (term.min == 1 && term.max == kUnlimited) {
        return {by_node ? R::kAffinity : R::kRackAffinity, to_string(term.targets[0])};
      }
      return {R::kCardinality, excerpt(clause.source)};
    default:
      return {R::kNoAlternative, excerpt(clause.source)};
  }
}

bool covers(const TagTarget& target, const ApplicationTags& application, bool is_own) {
  switch (target.space) {
    case TagNamespace::kSelf:
      return is_own;
    case TagNamespace::kNotSelf:
      return !is_own;
    case TagNamespace::kAppId:
      return application.id == target.application;
    case TagNamespace::kAppTag:
      return std::ranges::count(application.application_tags, target.application) > 0;
    case TagNamespace::kAll:
      break;
  }
  return true;
}

/// Whether the count includes containers that we cannot see.
bool is_hidden(const TagTarget& target, const TagCounts& tags) {
  const bool only_own = target.space == TagNamespace::kSelf ||
                        (target.space == TagNamespace::kAppId && target.application == tags.own.id);
  return !tags.others_visible && !only_own;
}

/// Calls `visit(column)` for the tag's counts in each application of the target's namespace.
template <typename Visit>
void for_each_column(const TagTarget& target, const TagCounts& tags, Visit visit) {
  const auto look_in = [&](const ApplicationTags& application, bool is_own) {
    if (!covers(target, application, is_own)) return;
    const auto found = application.columns.find(target.tag);
    if (found != application.columns.end()) visit(found->second);
  };
  look_in(tags.own, true);
  if (target.space == TagNamespace::kSelf) return;
  for (const auto& other : tags.others) look_in(other, false);
}

/// For how many workers in a row a count stays on the wanted side of the test, if each adds one to it.
std::int64_t run_from(std::int64_t count, const ConstraintTerm& test, bool negated) {
  const bool is_open_ended = test.max == kUnlimited;
  if (count < test.min) return negated ? test.min - count : 0;
  if (count > test.max && !is_open_ended) return negated ? kUnlimited : 0;
  if (negated) return 0;
  return is_open_ended ? kUnlimited : test.max - count + 1;
}

}  // namespace

/// Where room is sought. With kNoNode it is one domain as a whole, and tests in other scopes are taken to
/// hold.
struct Evaluator::Spot {
  NodeId node;
  const TagCounts* tags;
  const Domains* domains = nullptr;
  DomainId domain = 0;

  // For neighbours_to_close().
  bool beside = false;
  std::int32_t fewer_here = 0;
  std::int32_t fewer_around = 0;
};

Evaluator::Evaluator(const Constraint& constraint, const Cluster& cluster, std::string own_tag,
                     std::set<std::string> labels)
    : cluster_(&cluster), own_tag_(std::move(own_tag)) {
  if (constraint.has_fallback()) throw InputError("a timed fallback is evaluated one stage at a time");
  labels.merge(labels_named(constraint));
  keep_within_reach(labels);
  for (const auto& part : clause_of(constraint).parts) {
    if (const Scope& scope = part.source->scope;
        scope.is_attribute() && part.shape == Shape::kTest && !part.negated)
      require(nodes_in_scope(cluster, scope), {ReasonKind::kAttribute, std::string(scope.name())});
    if (counts_tags(part)) {
      demands_.push_back({compile(part), reason_for(part)});
    } else if (const auto nodes = fixed_nodes(part, cluster); !nodes.includes(fixed_)) {
      require(nodes, reason_for(part));
    }
  }
}

void Evaluator::require(const NodeSet& nodes, Reason otherwise) {
  rejections_.push_back({SparseNodeSet(fixed_ - nodes), std::move(otherwise)});
  fixed_ &= nodes;
}

SharedDomains Evaluator::domains_of(const Scope& scope) {
  if (scope.is_node()) return nullptr;
  const auto known = std::ranges::find(scopes_, scope, &Domains::scope);
  return known != scopes_.end() ? *known : scopes_.emplace_back(std::make_shared<Domains>(*cluster_, scope));
}

void Evaluator::keep_within_reach(const std::set<std::string>& named) {
  fixed_ = NodeSet(cluster_->size());
  for (const auto& [partition, nodes] : cluster_->partitions()) {
    const auto& [site_id, label] = partition;
    const auto& site = cluster_->sites()[site_id];
    const bool is_lent = site.lends(label);
    if (!is_lent && label != site.default_label && !named.contains(label)) {
      rejections_.push_back({nodes, {ReasonKind::kOtherPartition, label}});
    } else if (!is_lent && !site.may_use(label)) {
      rejections_.push_back({nodes, {ReasonKind::kLabelNotAllowed, label}});
    } else {
      nodes.add_to(fixed_);
    }
  }
}

Evaluator::Rule Evaluator::compile(const Clause& clause) {
  if (clause.shape == Shape::kTest) {
    const auto test = as_tag_test(clause.source, own_tag_);
    const auto domains = domains_of(test->scope);
    if (test->targets[0].tag == own_tag_ && test->targets[0].space != TagNamespace::kNotSelf) {
      counts_own_tag_ = true;
      if (domains && std::ranges::count(own_scopes_, domains) == 0) own_scopes_.push_back(domains);
    }
    return {.test = test, .negated = clause.negated, .domains = domains};
  }
  Rule rule{.shape = clause.shape};
  for (const auto& part : clause.parts) {
    if (counts_tags(part)) {
      rule.parts.push_back(compile(part));
    } else {
      combine(rule.fixed, rule.shape, fixed_nodes(part, *cluster_));
    }
  }
  return rule;
}

/// How many workers in a row `rule` surely passes once `added` more are on the spot; 0 just if it fails.
std::int64_t Evaluator::run_of(const Rule& rule, const Spot& spot, std::int64_t added) const {
  if (rule.shape != Shape::kTest) {
    const bool is_all = rule.shape == Shape::kAll;
    const bool holds = rule.fixed ? spot.node == kNoNode || rule.fixed->contains(spot.node) : is_all;
    std::int64_t run = holds ? kUnlimited : 0;
    for (const auto& part : rule.parts) {
      if (run == (is_all ? 0 : kUnlimited)) break;
      const auto of_part = run_of(part, spot, added);
      run = is_all ? std::min(run, of_part) : std::max(run, of_part);
    }
    return run;
  }
  const auto& target = rule.test->targets[0];
  const bool by_node = rule.domains == nullptr;
  const bool is_whole = spot.node == kNoNode;
  if (is_whole && rule.domains.get() != spot.domains) return kUnlimited;
  if (!by_node && !(is_whole ? rule.domains->is_value(spot.domain) : rule.domains->has_value(spot.node)))
    return rule.negated ? kUnlimited : 0;
  if (is_hidden(target, *spot.tags)) return kUnlimited;
  std::int64_t count = 0;
  for_each_column(target, *spot.tags, [&](const TagColumn& column) {
    count += by_node ? column.on_node(spot.node)
                     : column.by_domain(rule.domains)[is_whole ? spot.domain : rule.domains->of(spot.node)];
  });
  if (target.tag == own_tag_ && covers(target, spot.tags->own, true)) {
    count -= by_node ? spot.fewer_here : spot.fewer_around;
    if (!(by_node && spot.beside)) return run_from(count + added, *rule.test, rule.negated);
  }
  return run_from(count, *rule.test, rule.negated) > 0 ? kUnlimited : 0;
}

std::int32_t Evaluator::room(const Spot& spot) const {
  // Where one alternative's run ends, another's may begin, so go on from there until none does.
  for (std::int64_t added = 0; added < kUnlimited;) {
    std::int64_t run = kUnlimited;
    for (const auto& demand : demands_) run = std::min(run, run_of(demand.rule, spot, added));
    if (run == 0) return static_cast<std::int32_t>(added);
    added += run;
  }
  return kUnlimited;
}

bool Evaluator::allows(NodeId node, const TagCounts& tags) const {
  const Spot spot{node, &tags};
  return fixed_.contains(node) && std::ranges::all_of(demands_, [&](const Demand& demand) {
           return run_of(demand.rule, spot, 0) > 0;
         });
}

std::int32_t Evaluator::room_on_node(NodeId node, const TagCounts& tags) const {
  return fixed_.contains(node) ? room({node, &tags}) : 0;
}

std::int32_t Evaluator::neighbours_to_close(NodeId node, const TagCounts& tags, std::int32_t fewer_here,
                                            std::int32_t fewer_around) const {
  if (!fixed_.contains(node)) return 0;
  return room(
      {.node = node, .tags = &tags, .beside = true, .fewer_here = fewer_here, .fewer_around = fewer_around});
}

std::vector<std::int32_t> Evaluator::room_in(const Domains& domains, const TagCounts& tags) const {
  std::vector<std::int32_t> rooms(domains.size());
  for (DomainId domain = 0; domain < domains.size(); ++domain)
    rooms[domain] = room({kNoNode, &tags, &domains, domain});
  return rooms;
}

NodeSet Evaluator::passing(const Rule& rule, const TagCounts& tags) const {
  if (rule.shape != Shape::kTest) {
    auto nodes = rule.fixed;
    for (const auto& part : rule.parts) combine(nodes, rule.shape, passing(part, tags));
    return std::move(nodes).value_or(NodeSet());
  }
  const auto& test = *rule.test;
  const auto size = cluster_->size();
  const bool is_unknown = is_hidden(test.targets[0], tags);
  if (is_unknown && !test.scope.is_attribute()) return NodeSet::all(size);

  std::vector<const TagColumn*> columns;
  std::vector<std::int32_t> in_domain(rule.domains ? rule.domains->size() : 0);
  for_each_column(test.targets[0], tags, [&](const TagColumn& column) {
    columns.push_back(&column);
    if (rule.domains)
      std::ranges::transform(in_domain, column.by_domain(rule.domains), in_domain.begin(), std::plus());
  });

  const auto passes = [&](std::int32_t count) {
    return (count >= test.min && count <= test.max) != rule.negated;
  };
  if (test.scope.is_attribute()) {
    return NodeSet::where(size, [&](NodeId node) {
      if (!rule.domains->has_value(node)) return rule.negated;
      return is_unknown || passes(in_domain[rule.domains->of(node)]);
    });
  }
  NodeSet unlike_empty(size);
  if (test.scope.is_rack()) {
    for (RackId rack = 0; rack < std::ssize(in_domain); ++rack) {
      if (passes(in_domain[rack]) != passes(0)) cluster_->node_set_of(rack).add_to(unlike_empty);
    }
  } else {
    const auto judge = [&](NodeId node, std::int32_t count) {
      if (passes(count) != passes(0)) unlike_empty.insert(node);
    };
    TagColumn sum;  // Used only if several applications have the tag.
    for (const TagColumn* column : std::span(columns).first(columns.size() > 1 ? columns.size() : 0))
      column->for_each([&](NodeId node, std::int32_t count) { sum.add(*cluster_, node, count); });
    (columns.size() == 1 ? *columns.front() : sum).for_each(judge);
  }
  return passes(0) ? ~std::move(unlike_empty) : std::move(unlike_empty);
}

NodeSet Evaluator::allowed(NodeSet candidates, const TagCounts& tags, ReasonCounts* why) const {
  const auto charge = [&](const Reason& reason, std::int32_t nodes) {
    if (nodes > 0) (*why)[reason] += nodes;
  };
  if (why != nullptr) {
    for (const auto& [nodes, reason] : rejections_) charge(reason, nodes.count_in(candidates));
  }
  candidates &= fixed_;
  for (const auto& [rule, reason] : demands_) {
    const auto passed = passing(rule, tags);
    if (why != nullptr) charge(reason, (candidates - passed).count());
    candidates &= passed;
  }
  return candidates;
}

std::vector<const Reason*> Evaluator::reasons_by_node(const TagCounts& tags) const {
  std::vector<const Reason*> reasons(cluster_->size());
  for (const Rejection& rejection : rejections_) {
    rejection.nodes.for_each([&](NodeId node) { reasons[node] = &rejection.reason; });
  }
  NodeSet left = fixed_;
  for (const Demand& demand : demands_) {
    const auto rejected = left - passing(demand.rule, tags);
    rejected.for_each([&](NodeId node) { reasons[node] = &demand.reason; });
    left -= rejected;
  }
  return reasons;
}

}  // namespace raddle
