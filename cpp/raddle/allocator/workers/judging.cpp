// What a group makes of its workers' ends: whom it blames, how long they pause, and when it gives up.

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "raddle/allocator/workers/group.hpp"
#include "raddle/constraint/group_terms.hpp"

namespace raddle::allocation {
namespace {

/// So many taken ports in a row are no bad luck: the command itself exits with that status.
constexpr std::int32_t kPortsTried = 5;

bool is_bad_end(const Outcome& outcome) {
  return outcome.application_fault() || outcome.cause == Cause::kUnknown ||
         outcome.cause == Cause::kPortTaken;
}

}  // namespace

std::vector<NodeId> Group::judge(const Nodes& nodes) {
  std::vector<NodeId> charged;
  const auto indexes = touched();
  const auto has_succeeded = [&](WorkerIndex index) {
    const auto& container = workers_.at(index).container;
    return container && container->has_succeeded();
  };
  const bool success_holds =
      !gang_ || std::ssize(succeeded_) + std::ranges::count_if(indexes, has_succeeded) == target_;
  for (const WorkerIndex index : indexes) {
    Worker& worker = workers_.at(index);
    if (!worker.container) continue;
    credit(worker, success_holds, charged);
    Container& container = *worker.container;
    if (const auto outcome = container.take_outcome(); outcome && !gang_)
      judge_end(worker, {context_.now, container.node(), container.attempt(), *outcome}, nodes, charged);
  }
  if (has_run_out()) judge_run(nodes, charged);
  version_ += charged.size();
  return charged;
}

/// If the worker has just stayed up or succeeded, its earlier failures were the other nodes' doing.
void Group::credit(Worker& worker, bool success_holds, std::vector<NodeId>& charged) {
  const Container& container = *worker.container;
  if (!worker.is_stable && !container.is_ending() && container.stable_at() <= context_.now) {
    worker.is_stable = true;
    ++stable_on_[container.node()];
  } else if (!success_holds || !container.has_succeeded()) {
    return;
  }
  worker.record.bad_ends_in_a_row = 0;
  for (const auto& [failure, node] : std::exchange(worker.record.failed_on, {})) {
    if (node == container.node() || (gang_ && gang_->runs_on(node))) continue;
    if (failures_.remove(failure)) charged.push_back(node);
  }
}

/// Has all of a gang start again, unless all have succeeded. Only the first cause is judged.
void Group::judge_run(const Nodes& nodes, std::vector<NodeId>& charged) {
  const bool all_succeeded = std::ssize(succeeded_) == target_;
  const auto cause = gang_->conclude(all_succeeded);
  if (is_over() || all_succeeded) return;
  const TrackRecord shared = workers_.begin()->second.record;
  for (const auto& [index, attempt] : std::exchange(succeeded_, {})) {
    Worker& worker = insert(index);
    worker.attempts = attempt.number + 1;
    worker.record = shared;
  }
  touch_all();
  if (!cause || !is_bad_end(cause->outcome)) return;

  Worker& culprit = workers_.at(cause->attempt.index);
  // All reach a time limit at once, so it does not show whose node is slow.
  const NodeId node = cause->outcome.cause == Cause::kTimeLimit ? kNoNode : cause->node;
  const auto failures = culprit.record.failures;
  judge_end(culprit, {context_.now, node, cause->attempt, cause->outcome}, nodes, charged);
  const bool is_suspect = culprit.record.failures > failures && policy_.health.exclude_on_failure &&
                          !cause->outcome.overstepped();
  // Under `same`, what the others hold can leave the culprit no node but the one where it keeps failing.
  const auto is_there = [&](const auto& entry) { return entry.second.suspect == node; };
  const bool may_be_trapped = is_suspect && node != kNoNode &&
                              std::ranges::count_if(failures_.counted(), is_there) > 1 &&
                              !terms_in(spec_.constraint, ConstraintKind::kSame).empty();
  for (auto& [index, worker] : workers_) {
    worker.record = culprit.record;
    const bool was_there = gang_->home_of(index) == node || (worker.held && worker.held->node() == node);
    if (&worker != &culprit && !may_be_trapped && !(is_suspect && node != kNoNode && was_there)) continue;
    // It asks afresh after a pause, however short. The others keep their asks and their grants.
    worker.backs_off_until = std::max(back_off(worker.record), after(context_.now, Duration(1)));
    if (worker.held) worker.held->give_back();
  }
  if (is_suspect) gang_->leave(node);
}

/// `end` names the attempt's node as its suspect.
void Group::judge_end(Worker& worker, Failure end, const Nodes& nodes, std::vector<NodeId>& charged) {
  if (!is_bad_end(end.outcome)) return;
  const auto in_a_row = ++worker.record.bad_ends_in_a_row;
  const bool counts =
      end.outcome.application_fault() || (end.outcome.cause == Cause::kPortTaken && in_a_row > kPortsTried);
  if (!counts || is_over() || !is_member(worker.index) ||
      (end.suspect != kNoNode && nodes.health().is_late(end.suspect)))
    return;
  if (end.outcome.overstepped()) end.suspect = kNoNode;
  const FailureId newest = failures_.add(worker.record, std::move(end));
  if (failures_.is_given_up(worker.record)) last_given_up_ = failures_.counted().at(newest);
  ++version_;

  // A service's workers are alike, so for one that keeps failing, others that do well elsewhere may stand in.
  if (!is_job() && !worker.is_stable && worker.record.bad_ends_in_a_row > 1) {
    // The command may have broken since they started. That must not exclude most of the cluster.
    const auto excluded = std::ranges::count(nodes.excluded(), Exclusion::kFailures,
                                             [&](NodeId node) { return nodes.health().exclusion(node); });
    const bool they_vouch = policy_.health.exclude_on_failure && excluded < std::ssize(stable_on_);
    for (const auto& [failure, node] : worker.record.failed_on) {
      if (they_vouch && !stable_on_.contains(node) && failures_.remove(failure)) charged.push_back(node);
    }
    // Failing would stop them. While they are at least half, its earlier failures are forgotten before they
    // come near the default limit.
    std::int32_t stable = 0;
    for (const auto& [_, count] : stable_on_) stable += count;
    for (const auto& [failure, _] : worker.record.failed_on) {
      if (!policy_.max_failures && 2 * stable >= target_ && failure != newest &&
          failures_.must_be_careful(worker.record))
        failures_.remove(failure);
    }
  }
  if (const auto why = failures_.why_too_many(worker.record, newest))
    fail(*why, &failures_.counted().at(newest));
}

/// Until when the worker, or its successor, pauses now that its container is ending.
Time Group::back_off(const Worker& worker) const {
  if (!worker.container || !worker.container->outcome() || !is_bad_end(*worker.container->outcome()))
    return {};
  return back_off(worker.record);
}

Time Group::back_off(const TrackRecord& record) const {
  Duration pause = policy_.backoff;
  for (auto left = std::min(record.bad_ends_in_a_row, 40); left > 1 && pause < policy_.max_backoff; --left)
    pause *= 2;
  return after(context_.now, std::min(pause, policy_.max_backoff));
}

/// A job that has kept going fails once every worker has succeeded or been given up.
void Group::conclude_job() {
  constexpr std::int32_t kNamed = 20;
  const auto given_up = count(WorkerState::kFailed);
  if (given_up == 0 || is_over() || given_up + std::ssize(succeeded_) < target_) return;
  std::string names;
  for (const auto& [index, _] : workers_ | std::views::take(kNamed))
    names += (names.empty() ? "" : ", ") + worker_name(index);
  fail(fmt::format("{} of {}'s {} workers have used up their attempts: {}{}{}", given_up, spec_.name, target_,
                   names, given_up > kNamed ? ", ..." : "",
                   last_given_up_ ? "\n  " + last_given_up_->text() : ""),
       last_given_up_ ? &*last_given_up_ : nullptr);
}

}  // namespace raddle::allocation
