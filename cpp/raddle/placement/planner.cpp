#include "raddle/placement/planner.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <tuple>
#include <utility>

#include "raddle/base/error.hpp"
#include "raddle/constraint/group_terms.hpp"
#include "raddle/constraint/printer.hpp"
#include "raddle/constraint/stages.hpp"
#include "raddle/constraint/unmet.hpp"
#include "raddle/placement/apportioning.hpp"
#include "raddle/placement/arrangement.hpp"
#include "raddle/placement/assignment.hpp"
#include "raddle/placement/bound.hpp"
#include "raddle/placement/byte_shares.hpp"
#include "raddle/placement/filling.hpp"
#include "raddle/placement/group_tests.hpp"
#include "raddle/placement/search.hpp"

namespace raddle {
namespace {

// A plan that is short of the quick bound by one block in this many is searched no further.
constexpr std::int32_t kNegligibleOneIn = 400;

// Several arrangements are each planned in full, as far as this many nodes and replicas in all go.
constexpr std::int64_t kSizeOfAllTrials = 20'000;
constexpr std::int64_t kMostTrials = 16;

void check(const Cluster& cluster, const PlanRequest& request) {
  check_count("workers", request.count, kMaxWorkers);
  if (std::ssize(request.running) > request.count) {
    throw InputError(std::to_string(request.running.size()) +
                     " workers are running, but the count, which includes them, is " +
                     std::to_string(request.count));
  }
  if (!std::ranges::all_of(request.running,
                           [&](NodeId node) { return node >= 0 && node < cluster.size(); })) {
    throw InputError("a running worker is not on a node of the cluster");
  }
}

/// The most blocks that one worker serves.
std::int32_t share_of(const PlanRequest& request) {
  if (request.locality == nullptr || request.count == 0) return 1;
  return std::max(1, (request.locality->block_count() + request.count - 1) / request.count);
}

bool needs_arranging(const Constraint& constraint) {
  return !terms_in(constraint, ConstraintKind::kSame).empty() ||
         !terms_in(constraint, ConstraintKind::kSpread).empty();
}

/// Fills the stages and their preferences from the narrowest to the widest. What a wider one needs of `same`
/// and `spread` is settled first, and binds the narrower ones, so that they cannot spoil it.
class Planner {
 public:
  Planner(const Cluster& cluster, const PlanRequest& request, std::span<const Stage> stages,
          const ReplicaIndex& locality, Effort& effort)
      : cluster_(cluster),
        request_(request),
        stages_(stages),
        locality_(locality),
        share_(share_of(request)),
        effort_(effort),
        progress_(cluster, request),
        matching_(locality.replicas(), effort_) {
    if (request.count > 0 && !locality.blocks().count_alike())
      by_bytes_.emplace(cluster, locality, request.count, effort_);
  }

  /// `chosen` is for the stage `widest`.
  Plan run(std::size_t widest, const Arrangement& chosen) {
    const auto last = stages_.size() - 1;
    fill_through(widest, chosen);
    // Another side of an `or`, or a later stage, may take workers that the choice left out.
    const bool has_others = widest < last || alternatives_of(stages_[last].constraint).size() > 1;
    for (auto before = remaining() + 1; has_others && remaining() > 0 && remaining() < before;) {
      before = remaining();
      if (const auto next = arranged(stages_[last].constraint, {}, wishes_at(stages_, last)))
        fill_through(last, *next);
    }
    if (remaining() > 0) plan_.stage = static_cast<std::int32_t>(last);
    if (request_.constraint.has_group_terms()) bound_loosely(chosen);
    explain();
    return finished();
  }

 private:
  /// How many workers went where, for the notes.
  struct Tally {
    std::map<std::size_t, std::int32_t> by_stage;
    std::map<std::string, std::int32_t> by_missed_preference;
  };

  [[nodiscard]] std::int32_t remaining() const { return progress_.remaining(); }

  std::optional<Arrangement> arranged(const Constraint& stage, const Arrangement& outer,
                                      std::span<const Constraint> wishes) {
    if (!needs_arranging(stage)) return Arrangement{stage, stage, outer.region, outer.levels};
    auto best = arrangements_for(progress_, stage, outer, wishes, 1, effort_);
    return best.empty() ? std::nullopt : std::optional(std::move(best.front()));
  }

  /// Fills the stages up to this one, which `arrangement` is for.
  void fill_through(std::size_t stage, const Arrangement& arrangement) {
    evenly(stage, arrangement, [&] {
      if (stage > 0) {
        if (const auto earlier =
                arranged(stages_[stage - 1].constraint, arrangement, wishes_at(stages_, stage - 1)))
          fill_through(stage - 1, *earlier);
      }
      fill_preferred(stage, arrangement, terms_in(arrangement.constraint, ConstraintKind::kPrefer));
    });
  }

  void fill_preferred(std::size_t stage, const Arrangement& arrangement,
                      std::span<const Constraint> preferences) {
    for (; !preferences.empty() && remaining() > 0; preferences = preferences.subspan(1)) {
      const Constraint narrower = insisting_on(arrangement.constraint, preferences.front());
      const auto later = preferences.subspan(1);
      std::vector<Constraint> wishes;
      for (const Constraint& preference : later) wishes.push_back(insisting_on(narrower, preference));
      if (const auto inner = arranged(narrower, arrangement, wishes))
        evenly(stage, *inner, [&] { fill_preferred(stage, *inner, later); });
    }
    fill_step(stage, arrangement);
  }

  /// Where caps cross, the narrower steps can take places that a spread needs. They are then left out.
  template <typename Steps>
  void evenly(std::size_t stage, const Arrangement& arrangement, const Steps& steps) {
    if (arrangement.proof.empty()) return steps();
    auto before = std::pair(progress_, tally_);
    steps();
    if (before.first.remaining() - remaining() == arrangement.workers) return;
    std::tie(progress_, tally_) = std::move(before);
    matching_ = Matching(locality_.replicas(), effort_);
    fill_step(stage, arrangement, arrangement.proof);
  }

  /// `proof` is empty, or a way to fill the step.
  void fill_step(std::size_t index, const Arrangement& arrangement, std::span<const NodeId> proof = {}) {
    if (std::exchange(has_begun_, true) && remaining() == 0) return;
    const CompiledStage stage(arrangement.constraint, cluster_, request_.tag);
    const Freedom freedom = arrangement.narrow(progress_.freedom(stage), progress_.group());
    plan_.stage = std::max(plan_.stage, static_cast<std::int32_t>(index));
    plan_.freedom = first_choice_ ? first_choice_->freedom(stage) : freedom;
    const bool may_be_first_choice = !first_choice_ && index + 1 < stages_.size();
    if (may_be_first_choice) first_choice_ = progress_;

    const auto added = fill(freedom, stage, proof);
    if (may_be_first_choice &&
        added == std::reduce(freedom.on_node.begin(), freedom.on_node.end(), std::int64_t{0}))
      first_choice_.reset();
    if (added == 0) return;
    tally_.by_stage[index] += added;
    for (const Constraint& missed : terms_in(arrangement.constraint, ConstraintKind::kPrefer))
      tally_.by_missed_preference[excerpt(missed)] += added;
  }

  /// Any value could have been chosen for `same`, so the bound takes no notice of it, nor of preferences.
  void bound_loosely(const Arrangement& chosen) {
    const Progress start(cluster_, request_);
    plan_.freedom = start.freedom(CompiledStage(stages_[plan_.stage].constraint, cluster_, request_.tag));
    if (remaining() == 0 && stages_.size() == 1 && !chosen.region &&
        alternatives_of(request_.constraint).size() == 1)
      plan_.freedom = chosen.narrow(std::move(plan_.freedom), start.group());
  }

  /// Adds as many workers as one stage allows, and returns how many.
  std::int32_t fill(const Freedom& freedom, const CompiledStage& stage, std::span<const NodeId> proof) {
    Draft draft = progress_.draft(freedom, stage, effort_);
    if (by_bytes_) {
      seek_bytes(draft, freedom, proof);
    } else {
      seek_blocks(draft, freedom, proof);
    }
    progress_.keep(draft);
    return draft.added();
  }

  void seek_blocks(Draft& draft, const Freedom& freedom, std::span<const NodeId> proof) {
    auto perfect = draft.remaining() == request_.count ? apportion_blocks(draft, locality_, share_, effort_)
                                                       : std::nullopt;
    const auto ceiling = perfect ? perfect->size() : quick_bound(cluster_, locality_, freedom, share_);
    const Search search{draft, matching_, locality_, share_, ceiling - ceiling / kNegligibleOneIn, effort_};
    if (perfect) {
      matching_ = std::move(*perfect);
    } else {
      seat(draft);
      add_greedily(search);
      matching_.maximise();
    }
    if (matching_.size() < search.enough) {
      add_spread_out(search);
      matching_.maximise();
      improve_by_swaps(search);
      matching_.maximise();
    }
    withdraw_useless(draft);
    add_spread_out(search);
    if (draft.remaining() > 0 && add_by_redrafting(draft, freedom, proof)) {
      improve_by_swaps(search);
      matching_.maximise();
    }
  }

  /// The matching only finds racks for the workers that gain nothing on a node.
  void seek_bytes(Draft& draft, const Freedom& freedom, std::span<const NodeId> proof) {
    if (draft.remaining() == request_.count && by_bytes_->apportion(draft)) return;
    by_bytes_->add_greedily(draft);
    if (draft.remaining() > 0) {
      matching_ = Matching(locality_.replicas(), effort_);
      seat(draft);
      add_spread_out({draft, matching_, locality_, share_, 0, effort_});
    }
    if (draft.remaining() > 0 && add_by_redrafting(draft, freedom, proof)) by_bytes_->add_greedily(draft);
    by_bytes_->improve(draft, freedom);
    if (draft.remaining() > 0)
      spread_without_data(draft, effort_);  // Over the nodes that moving workers has opened.
  }

  /// Tries other choices of nodes while the draft has added fewer than may fit. Returns whether it gained
  /// any.
  bool add_by_redrafting(Draft& draft, const Freedom& freedom, std::span<const NodeId> proof) {
    const auto most = std::min<std::int64_t>(freedom.workers, freedom.room());
    const auto before = draft.added();
    const auto is_short = [&] { return draft.added() < most; };
    if (is_short() && locality_.block_count() > 0)
      prefer_more_workers(draft, [&] { spread_without_data(draft, effort_); });
    if (is_short()) prefer_more_workers(draft, [&] { pack(draft); });
    if (is_short() && freedom.caps.size() > 1) make_room(draft, most, effort_);
    if (is_short() && !proof.empty())
      prefer_more_workers(draft,
                          [&] { std::ranges::for_each(proof, [&](NodeId node) { draft.add(node); }); });
    if (draft.added() == before) return false;
    matching_ = Matching(locality_.replicas(), effort_);
    seat(draft);
    return true;
  }

  /// Brings the matching up to date with a draft that has grown.
  void seat(const Draft& draft) {
    for (NodeId node = 0; node < cluster_.size(); ++node)
      matching_.set_seats(node, share_ * draft.workers_on(node));
    matching_.maximise();
  }

  /// Workers that serve nothing on their nodes are free to go where they serve a rack.
  void withdraw_useless(Draft& draft) {
    for (const NodeId node : draft.candidates()) {
      while (matching_.spare(node) >= share_ && draft.can_remove(node)) {
        draft.remove(node);
        matching_.set_seats(node, matching_.seats(node) - share_);
      }
    }
  }

  /// Where workers open or close nodes to each other, one choice of nodes may leave less room than another.
  /// So `redraft` fills the emptied draft, and its choice is kept if it holds more workers.
  template <typename Redraft>
  void prefer_more_workers(Draft& draft, Redraft redraft) {
    const auto remaining_before = draft.remaining();
    std::vector<std::pair<NodeId, std::int32_t>> before;
    for (const NodeId node : draft.candidates()) before.emplace_back(node, draft.added_on(node));

    draft.clear();
    redraft();
    if (draft.remaining() < remaining_before) return;
    draft.clear();
    for (const auto& [node, count] : before) draft.add(node, count);
  }

  /// Fills one node after another: the roomiest first, and of those the one with the most blocks.
  void pack(Draft& draft) {
    std::vector<NodeId> nodes(draft.candidates().begin(), draft.candidates().end());
    std::ranges::stable_sort(nodes, std::greater(), [&](NodeId node) {
      return std::pair(draft.room_on(node), locality_.blocks_on(node).size());
    });
    for (const NodeId node : nodes) {
      while (draft.can_add(node)) draft.add(node);
    }
    spread_without_data(draft, effort_);  // Over the nodes that later workers have opened.
  }

  void note(std::int32_t count, const std::string& one, const std::string& many, const std::string& rest) {
    plan_.explanation.notes.push_back(std::to_string(count) + " " + (count == 1 ? one : many) + " " + rest);
  }

  void explain() {
    Explanation& explanation = plan_.explanation;
    auto& notes = explanation.notes;
    explanation.wanted = request_.count;
    explanation.placed = request_.count - remaining();
    explanation.nodes = cluster_.size();
    for (const auto& [stage, workers] : tally_.by_stage) {
      if (stage > 0)
        note(workers, "worker takes", "workers take", "the fallback after " + describe(stages_[stage].after));
    }
    for (const auto& [preference, workers] : tally_.by_missed_preference)
      note(workers, "worker does", "workers do", "not get " + preference);

    const Constraint& stage = stages_[plan_.stage].constraint;
    const auto ruled_out =
        with_closed_by_group(request_.ruled_out, cluster_, request_.size, stage, request_.tag,
                             progress_.tags(), remaining() > 0 ? &notes : nullptr);
    const Room room = room_for(cluster_, request_.size, Evaluator(stage, cluster_, request_.tag),
                               progress_.tags(), ruled_out, &explanation.reasons, progress_.uncounted());
    if (remaining() > 0) {
      for (auto& spent :
           spent_quotas(cluster_, progress_.quotas(), request_.size, progress_.uncounted(), room.free))
        notes.push_back(std::move(spent));
      if (auto sizes = never_fits(cluster_, request_.size)) notes.push_back(std::move(*sizes));
    }
    if (remaining() > 0 || !tally_.by_missed_preference.empty()) {
      for (auto& unmet : unmet_tests(cluster_, request_.constraint)) notes.push_back(std::move(unmet));
    }
    if (const auto unmatched = locality_.unmatched_blocks(); unmatched > 0)
      notes.push_back(unmatched_blocks_note(unmatched));
    if (request_.locality == nullptr) return;
    if (auto idle = idle_workers_note(locality_.blocks(), request_.count))
      explanation.notes.push_back(std::move(*idle));
  }

  Plan finished() {
    plan_.node_of = progress_.node_of();
    plan_.node_of.resize(request_.count, kNoNode);
    if (request_.count > 0 && locality_.block_count() > 0) {
      auto assignment = by_bytes_ ? by_bytes_->assign(plan_.node_of)
                                  : assign_blocks(cluster_, locality_, plan_.node_of, share_,
                                                  std::move(matching_), effort_);
      plan_.worker_of = std::move(assignment.worker_of);
      plan_.reach = assignment.reach;
    }
    return std::move(plan_);
  }

  const Cluster& cluster_;
  const PlanRequest& request_;
  std::span<const Stage> stages_;
  const ReplicaIndex& locality_;
  std::int32_t share_;
  Effort& effort_;
  Progress progress_;
  Matching matching_;
  std::optional<ByteShares> by_bytes_;  // Unless the blocks count alike.
  bool has_begun_ = false;
  std::optional<Progress> first_choice_;  // Where things stood before the first stage that left a choice.
  Tally tally_;
  Plan plan_;
};

struct Choice {
  std::size_t stage;
  Arrangement arrangement;
};

/// The arrangements of the stages up to the first that seems to hold every worker. Those that hold most come
/// first.
std::vector<Choice> choices_for(const Cluster& cluster, const PlanRequest& request,
                                std::span<const Stage> stages, std::size_t most, Effort& effort) {
  Progress start(cluster, request);
  std::vector<Choice> choices;
  const auto rank = [](const Choice& each) {
    return std::pair(each.arrangement.could_hold_all, each.arrangement.workers);
  };
  for (std::size_t stage = 0; stage < stages.size(); ++stage) {
    for (Arrangement& each :
         arrangements_for(start, stages[stage].constraint, {}, wishes_at(stages, stage), most, effort))
      choices.push_back({stage, std::move(each)});
    std::ranges::stable_sort(choices, std::greater(), rank);
    if (!choices.empty() && choices.front().arrangement.workers == start.remaining()) break;
  }
  if (choices.size() > most) choices.resize(most);
  if (choices.empty()) choices.push_back({0, {nowhere(), nowhere()}});
  return choices;
}

Plan best_plan(const Cluster& cluster, const PlanRequest& request, const ReplicaIndex& locality,
               Effort& effort) {
  const auto stages = stages_of(request.constraint);
  const auto plan_for = [&](const Choice& choice) {
    return Planner(cluster, request, stages, locality, effort).run(choice.stage, choice.arrangement);
  };
  if (!needs_arranging(request.constraint))
    return plan_for({stages.size() - 1, {stages.back().constraint, stages.back().constraint}});

  const auto size = 1 + cluster.size() + locality.replicas().bins_of.entry_count();
  const auto trials = std::clamp<std::int64_t>(kSizeOfAllTrials / size, 1, kMostTrials);
  const auto choices = choices_for(cluster, request, stages, trials, effort);
  const auto merit = [](const Choice& choice, std::int32_t placed, std::int64_t node_local,
                        std::int64_t rack_local) {
    const Arrangement& each = choice.arrangement;
    return std::tuple(each.could_hold_all, placed, -static_cast<std::int64_t>(choice.stage), each.standing,
                      each.wished, node_local, rack_local, -each.free);
  };
  const auto merit_of = [&](const Choice& choice, const Plan& plan) {
    const Reach& reach = plan.reach;
    return locality.blocks().count_alike()
               ? merit(choice, plan.explanation.placed, reach.node_local, reach.rack_local)
               : merit(choice, plan.explanation.placed, reach.node_local_bytes, reach.rack_local_bytes);
  };
  Plan best = plan_for(choices.front());
  auto to_beat = merit_of(choices.front(), best);
  for (const Choice& choice : std::span(choices).subspan(1)) {
    const auto at_most = static_cast<std::int32_t>(request.running.size()) + choice.arrangement.workers;
    if (merit(choice, at_most, locality.total_pull(), 0) <= to_beat) continue;
    Plan plan = plan_for(choice);
    auto reached = merit_of(choice, plan);
    if (reached > to_beat) std::tie(best, to_beat) = std::pair(std::move(plan), std::move(reached));
  }
  return best;
}

}  // namespace

Plan place(const Cluster& cluster, const PlanRequest& request, const Checkpoint& checkpoint) {
  check(cluster, request);
  Effort effort(checkpoint);
  if (request.locality != nullptr) return best_plan(cluster, request, *request.locality, effort);
  return best_plan(cluster, request, ReplicaIndex(cluster), effort);
}

std::int64_t node_local_bound(const Cluster& cluster, const PlanRequest& request, const Plan& plan,
                              Holdings::Unit unit, const Checkpoint& checkpoint) {
  if (request.locality == nullptr || request.locality->block_count() == 0 || request.count == 0) return 0;
  Effort effort(checkpoint);
  const Blocks& blocks = request.locality->blocks();
  const bool in_bytes = unit == Holdings::Unit::kBytes;
  if (blocks.count_alike()) {
    return tight_bound(cluster, *request.locality, plan.freedom, share_of(request), plan.reach.node_local,
                       effort) *
           (in_bytes ? blocks.length(0) : 1);
  }
  Holdings holdings(*request.locality, unit, request.count);
  holdings.index_by_node();
  return tight_bound(cluster, holdings, plan.freedom,
                     in_bytes ? plan.reach.node_local_bytes : plan.reach.node_local, effort);
}

std::vector<std::optional<Reason>> reasons_by_node(const Cluster& cluster, const PlanRequest& request,
                                                   const Plan& plan) {
  Progress progress(cluster, request);
  for (const NodeId node : std::span(plan.node_of).subspan(request.running.size())) {
    if (node != kNoNode) progress.add(node);
  }
  const Constraint stage = stages_of(request.constraint)[plan.stage].constraint;
  return reasons_by_node(
      cluster, request.size, Evaluator(stage, cluster, request.tag), progress.tags(),
      with_closed_by_group(request.ruled_out, cluster, request.size, stage, request.tag, progress.tags()),
      progress.uncounted());
}

}  // namespace raddle
