#include "raddle/allocator/demand/visibility.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

#include "raddle/base/error.hpp"
#include "raddle/constraint/clause.hpp"
#include "raddle/constraint/hadoop.hpp"
#include "raddle/constraint/printer.hpp"
#include "raddle/constraint/simplify.hpp"

namespace raddle::allocation {
namespace {

/// Whether a manager that overlooks some of the containers still passes every node that it should.
bool is_upper_bound(const Clause& test) {
  return test.negated ? test.source->max == kUnlimited : test.source->min == 0;
}

/// Whether it forbids a tag in every application, so that each side can test the containers that it sees.
bool forbids_in_all(const Clause& clause) {
  const ConstraintTerm& term = *clause.source;
  return clause.shape == Clause::Shape::kTest && term.kind == ConstraintKind::kTags &&
         term.targets.front().space == TagNamespace::kAll && is_upper_bound(clause) &&
         (clause.negated ? term.min == 1 : term.max == 0);
}

/// Adds the tags that may be ours, unless our check of each grant makes up for a manager that misses them.
void add_watched(const Clause& clause, bool can_be_checked, std::set<std::string>& watched) {
  for (const Clause& part : clause.parts) add_watched(part, can_be_checked, watched);
  if (clause.shape != Clause::Shape::kTest) return;
  for (const TagTarget& target : clause.source->targets) {
    if (target.space != TagNamespace::kNotSelf && !(can_be_checked && is_upper_bound(clause)))
      watched.insert(target.tag);
  }
}

}  // namespace

Judging Visibility::add(const GroupSpec& spec) {
  Judging judging{.stages = stages_of(spec.constraint)};
  if (const auto found = watchers_.find(spec.name); found != watchers_.end()) judging.watcher = found->second;
  judging.server_side =
      spec.visible_tags || names_other_applications(spec.constraint) || !judging.watcher.empty();
  if (!judging.server_side) {
    placed_by_us_.insert(spec.name);
    return judging;
  }

  if (const auto part = beyond_hadoop(spec.constraint)) {
    std::string why = spec.visible_tags ? "has visible_tags=True" : "tests other applications' tags";
    if (!judging.watcher.empty()) why = "is named in the constraint of " + judging.watcher;
    throw InputError(fmt::format("{} {}, so the resource manager must place it, and that cannot honour {}",
                                 spec.name, why, excerpt(*part)));
  }
  std::set<std::string> watched;
  for (Stage& stage : judging.stages) {
    const Clause demands = clause_of(simplify(stage.constraint));
    std::vector<Constraint> ours;
    for (const Clause& demand : demands.parts) {
      if (forbids_in_all(demand)) {
        ours.push_back(tag_count(demand.source->scope, {{.tag = demand.source->targets.front().tag}}, 0, 0));
      } else {
        add_watched(demand, !names_other_applications(demand.source), watched);
      }
    }
    if (!ours.empty()) stage.constraint = chain(ConstraintKind::kAnd, stage.constraint, all_of(ours));
  }
  for (const std::string& tag : watched) {
    if (!placed_by_us_.contains(tag)) continue;
    throw InputError(fmt::format(
        "the resource manager must judge the constraint of {0}, and cannot see the workers of {1} "
        "that it names: add {1} with visible_tags=True, or after {0}",
        spec.name, tag));
  }
  for (const std::string& tag : watched) watchers_.emplace(tag, spec.name);
  return judging;
}

void Visibility::remove(const std::string& group) {
  placed_by_us_.erase(group);
  std::erase_if(watchers_, [&](const auto& entry) { return entry.second == group; });
}

}  // namespace raddle::allocation
