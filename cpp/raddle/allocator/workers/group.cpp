#include "raddle/allocator/workers/group.hpp"

#include <spdlog/logger.h>

#include <algorithm>
#include <ranges>
#include <utility>

namespace raddle::allocation {
namespace {

/// So many taken ports in a row are no bad luck: the command itself exits with that status.
constexpr std::int32_t kPortsTried = 5;

bool is_bad_end(const Outcome& outcome) {
  return outcome.application_fault() || outcome.cause == Cause::kUnknown ||
         outcome.cause == Cause::kPortTaken;
}

SavedWorker saved_in(const Attempt& attempt, SavedWorker saved) {
  saved.site = attempt.site;
  saved.container = attempt.container;
  saved.host = attempt.host;
  saved.granted = attempt.granted;
  saved.rank = attempt.rank;
  saved.port = attempt.port;
  return saved;
}

}  // namespace

Group::Group(const Context& context, GroupId id, GroupSpec spec, std::int32_t target)
    : context_(context),
      id_(id),
      spec_(std::move(spec)),
      policy_(spec_.policy ? *spec_.policy : context.policy),
      failures_(context, policy_, spec_) {
  if (spec_.together) gang_.emplace(context, policy_, id);
  set_target(target);
}

void Group::set_target(std::int32_t target) {
  if (std::exchange(target_, target) != target) ++members_version_;
  failures_.set_target(target);
}

void Group::dismiss(WorkerIndex index) {
  if (const auto& container = workers_.at(index).container) container->stop(!is_over());
  touch(index);
  if (!is_job()) retire(index);
}

void Group::retire(WorkerIndex index) {
  if (!leaving_.insert(index).second) return;
  Worker& worker = workers_.at(index);
  if (worker.container) --placed_members_;
  vacancies_.push_back({index, worker.record, back_off(worker)});
  worker.record.failed_on.clear();
  ++version_;
}

void Group::reinstate(WorkerIndex index) {
  leaving_.erase(index);
  ++placed_members_;
  ++members_version_;
}

void Group::fail(const std::string& message, const Failure* last) {
  if (is_over() || (is_job() && std::ssize(succeeded_) == target_)) return;
  context_.logger->debug("{} has failed: {}", spec_.name, message);
  failure_ = message;
  ending_ = {.kind = Event::Kind::kGroupFailed,
             .attempt = last == nullptr ? Attempt{.group = id_} : last->attempt,
             .outcome = last == nullptr ? Outcome{} : last->outcome,
             .message = message};
  touch_all();
}

void Group::cancel() {
  fail(spec_.name + " was cancelled");
  ending_.reset();
  is_cancelled_ = true;
}

void Group::touch_all() {
  for (const auto& [index, _] : workers_) touch(index);
}

void Group::close() {
  if (!is_job()) set_target(0);
  is_closed_ = true;
  touch_all();
}

void Group::advance() {
  failures_.advance();
  for (auto timer = timers_.begin(); timer != timers_.end() && timer->first <= context_.now; ++timer)
    touch(timer->second);
  if (gang_ && gang_->gathers_until() <= context_.now) touch_all();
}

std::vector<NodeId> Group::judge(const Nodes& nodes) {
  std::vector<NodeId> charged;
  for (const WorkerIndex index : touched()) judge(workers_.at(index), nodes, charged);
  if (has_run_out()) judge_run(nodes, charged);
  version_ += charged.size();
  return charged;
}

void Group::judge(Worker& worker, const Nodes& nodes, std::vector<NodeId>& charged) {
  if (!worker.container) return;
  Container& container = *worker.container;
  const bool has_just_stayed_up =
      !worker.is_stable && !container.is_ending() && container.stable_at() <= context_.now;
  if (has_just_stayed_up) {
    worker.is_stable = true;
    ++stable_on_[container.node()];
  }
  if (has_just_stayed_up || container.has_succeeded()) {  // Its earlier failures were the other nodes' doing.
    worker.record.bad_ends_in_a_row = 0;
    for (const auto& [failure, node] : std::exchange(worker.record.failed_on, {})) {
      const auto is_there = [there = node](const auto& entry) {
        return entry.second.container && entry.second.container->node() == there;
      };
      if (node == container.node() || (gang_ && std::ranges::any_of(workers_, is_there))) continue;
      if (failures_.remove(failure)) charged.push_back(node);
    }
  }
  if (const auto outcome = container.take_outcome(); outcome && !gang_)
    judge_end(worker, {context_.now, container.node(), container.attempt(), *outcome}, nodes, charged);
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
  for (auto& [index, worker] : workers_) {
    worker.record = culprit.record;
    const bool was_there = gang_->home_of(index) == node || (worker.held && worker.held->node() == node);
    if (&worker != &culprit && !(is_suspect && node != kNoNode && was_there)) continue;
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

Worker& Group::insert(WorkerIndex index) {
  ++counts_.at(static_cast<std::size_t>(WorkerState::kPending));
  return workers_.emplace_hint(workers_.end(), index, Worker{.index = index})->second;
}

WorkerIndex Group::add_worker() { return insert(next_index_++).index; }

std::vector<std::pair<WorkerIndex, WorkerIndex>> Group::fill_vacancies() {
  std::vector<std::pair<WorkerIndex, WorkerIndex>> successions;
  for (Vacancy& vacancy : std::exchange(vacancies_, {})) {
    successions.emplace_back(vacancy.index, shortfall() > 0 ? next_index_ : kNoWorker);
    if (shortfall() <= 0) continue;
    Worker& successor = insert(next_index_++);
    successor.record = std::move(vacancy.record);
    successor.record.failures = 0;
    successor.backs_off_until = vacancy.backs_off_until;
    touch(successor.index);
  }
  return successions;
}

Container& Group::hold(WorkerIndex index, Attempt attempt, NodeId node) {
  if (gang_) gang_->hold(1);
  touch(index);
  return *(workers_.at(index).held =
               std::make_unique<Container>(context_, policy_, spec_, std::move(attempt), node));
}

void Group::launch(WorkerIndex index, std::optional<std::int32_t> port, std::optional<std::int32_t> rank) {
  Worker& worker = workers_.at(index);
  worker.container = std::move(worker.held);
  worker.container->launch(worker.attempts++, rank, port);
  has_had_containers_ = true;
  ++placed_members_;
}

void Group::launch_together(std::span<const WorkerIndex> ranked, std::int32_t port) {
  std::vector<const Container*> containers;
  for (std::int32_t rank = 0; rank < target_; ++rank) {
    launch(ranked[rank], rank == 0 ? std::optional(port) : std::nullopt, rank);
    containers.push_back(workers_.at(ranked[rank]).container.get());
  }
  gang_.value().hold(-target_);
  gang_->begin(containers);
  touch_all();
}

void Group::disperse() {
  const Time until = gang_.value().back_off();
  for (auto& [_, worker] : workers_) {
    if (worker.held) worker.held->give_back();
    worker.backs_off_until = std::max(worker.backs_off_until, until);
  }
  touch_all();
}

void Group::drop(const Container& container) {
  const WorkerIndex index = container.attempt().index;
  Worker& worker = workers_.at(index);
  if (&container == worker.held.get()) {
    if (gang_) gang_->hold(-1);
    return worker.held.reset();
  }
  if (gang_) gang_->note_end(container);
  if (std::exchange(worker.is_stable, false) && --stable_on_.at(container.node()) == 0)
    stable_on_.erase(container.node());
  if (!container.may_have_process() && !gang_) --worker.attempts;  // A gang's workers keep one number.
  if (is_member(index)) --placed_members_;
  if (is_job() && container.has_succeeded()) {
    succeeded_.emplace(index, container.attempt());
    if (std::ssize(succeeded_) == target_ && !failure_)
      ending_ = {.kind = Event::Kind::kGroupSucceeded, .attempt = {.group = id_}};
  } else if (is_job() && container.outcome().value().cause == Cause::kUnknown && !is_over()) {
    context_.logger->warn("{} runs again: nobody knows how its last attempt ended", worker_name(index));
  }
  if (!gang_) worker.backs_off_until = worker.held ? Time() : back_off(worker);
  worker.container.reset();
}

void Group::set_state(Worker& worker, WorkerState state) {
  --counts_.at(static_cast<std::size_t>(std::exchange(worker.state, state)));
  ++counts_.at(static_cast<std::size_t>(state));
}

void Group::settle(WorkerIndex index) {
  Worker& worker = workers_.at(index);
  timers_.erase({worker.wake_at, index});
  const Container* container = worker.container.get();
  const bool is_given_up = failures_.is_given_up(worker.record);
  if (container == nullptr && ((failure_ && !is_given_up) || !is_member(index) || succeeded_.contains(index)))
    return remove(index);

  if (container != nullptr) {
    set_state(worker, container->state());
    const bool may_become_stable = !worker.is_stable && !container->is_ending();
    worker.wake_at =
        std::min(container->next_deadline(), may_become_stable ? container->stable_at() : kNever);
  } else if (is_given_up) {
    set_state(worker, WorkerState::kFailed);
    worker.wake_at = kNever;
  } else {
    const bool backs_off = context_.now < worker.backs_off_until;
    set_state(worker, backs_off ? WorkerState::kBackingOff : WorkerState::kPending);
    worker.wake_at = backs_off ? worker.backs_off_until : kNever;
  }
  const SavedWorker saved = save(worker);
  const std::int32_t stage =
      container == nullptr ? 0 : 1 + 2 * saved.launched + 4 * saved.ready + 8 * saved.leaving;
  if (std::exchange(worker.saved_as, {saved.attempts, saved.failures, stage}) != worker.saved_as)
    note_change(index);
  if (worker.wake_at != kNever) timers_.emplace(worker.wake_at, index);
  if (is_job() && !gang_ && container != nullptr && container->has_drain_deadline()) {
    leaving_.insert(index);
  } else if (is_job()) {
    leaving_.erase(index);
  }
}

void Group::remove(WorkerIndex index) {
  --counts_.at(static_cast<std::size_t>(workers_.at(index).state));
  if (workers_.at(index).saved_as != Worker().saved_as) note_change(index);
  leaving_.erase(index);
  workers_.erase(index);
}

std::vector<WorkerIndex> Group::touched() {
  if (gang_) {
    std::set<WorkerIndex> seen;
    std::erase_if(touched_, [&](WorkerIndex index) { return !seen.insert(index).second; });
  } else {
    std::ranges::sort(touched_);
    touched_.erase(std::ranges::unique(touched_).begin(), touched_.end());
  }
  return touched_;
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

void Group::report(Context& context) {
  if (gang_) gang_->report(context);
  conclude_job();
  if (!ending_ || has_run_out()) return;  // A gang's last ends are reported first.
  ending_->time = context.now;
  context.events.push_back(std::move(*ending_));
  ending_.reset();
}

void Group::note_change(WorkerIndex index) {
  if (saved_as_) unsaved_.insert(index);
}

SavedWorker Group::save(const Worker& worker) const {
  SavedWorker saved{worker.index, worker.attempts, worker.record.failures};
  if (!worker.container) return saved;
  saved.launched = worker.container->has_started();
  saved.ready = worker.container->has_checked_in();
  saved.leaving = worker.container->is_ending() || !is_member(worker.index);
  return saved_in(worker.container->attempt(), saved);
}

bool Group::take_changes(bool all, SavedGroup& saved) {
  saved = {.group = id_,
           .target = target_,
           .next_index = next_index_,
           .failure = failure_,
           .cancelled = is_cancelled_};
  if (all || !saved_as_) {
    unsaved_.clear();
    for (const auto& [index, _] : succeeded_) unsaved_.insert(index);
    for (const auto& [index, worker] : workers_) {
      if (worker.saved_as != Worker().saved_as) unsaved_.insert(index);
    }
  }
  const bool has_changed =
      std::exchange(saved_as_, {{target_, next_index_, failure_.has_value(), is_cancelled_}}) != saved_as_;
  for (const WorkerIndex index : std::exchange(unsaved_, {})) {
    if (const Worker* worker = find(index)) {
      saved.workers.push_back(save(*worker));
    } else if (const auto success = succeeded_.find(index); success != succeeded_.end()) {
      const Attempt& attempt = success->second;
      saved.workers.push_back(
          saved_in(attempt, {.index = index, .attempts = attempt.number + 1, .succeeded = true}));
    } else {
      saved.gone.push_back(index);
    }
  }
  return all || has_changed || !saved.workers.empty() || !saved.gone.empty();
}

void Group::restore(const SavedGroup& saved) {
  while (!workers_.empty()) remove(workers_.begin()->first);
  set_target(saved.target);
  next_index_ = saved.next_index;
  failure_ = saved.failure;
  for (const SavedWorker& each : saved.workers) {
    if (each.succeeded) {
      succeeded_[each.index] = {id_,        worker_name(each.index),
                                each.index, each.attempts - 1,
                                each.site,  each.container,
                                each.host,  each.granted,
                                each.rank,  each.port};
      if (gang_) gang_->begin();
      continue;
    }
    Worker& worker = insert(each.index);
    worker.attempts = each.attempts;
    worker.record.failures = each.failures;
    touch(each.index);
  }
  for (WorkerIndex index = 0; is_job() && !failure_ && index < target_; ++index) {
    if (!workers_.contains(index) && !succeeded_.contains(index)) touch(insert(index).index);
  }
}

void Group::adopt(const SavedWorker& saved) {
  Worker& worker = workers_.at(saved.index);
  worker.container = std::move(worker.held);
  worker.container->adopt(saved);
  has_had_containers_ = true;
  ++placed_members_;
  if (saved.leaving) dismiss(saved.index);  // A stop or a drain that was under way is finished by stopping.
  if (!gang_) return;
  gang_->hold(-1);
  gang_->begin();
  if (!saved.launched) worker.container->kill();  // Its peers will not have waited for it.
}

std::string Group::worker_name(WorkerIndex index) const { return spec_.name + "-" + std::to_string(index); }

const Worker* Group::find(WorkerIndex index) const {
  const auto found = workers_.find(index);
  return found == workers_.end() ? nullptr : &found->second;
}

std::int32_t Group::shortfall() const {
  if (is_over()) return 0;
  return target_ - (is_job() ? next_index_ : static_cast<std::int32_t>(workers_.size() - leaving_.size()));
}

std::int32_t Group::placed() const { return placed_members_ + static_cast<std::int32_t>(succeeded_.size()); }

bool Group::wants_container(const Worker& worker) const {
  if (is_over() || worker.held || !is_member(worker.index) || failures_.is_given_up(worker.record))
    return false;
  // With no deadline the attempt may well finish where it is, and a second container would only sit idle.
  if (worker.container) return is_job() && !gang_ && worker.container->has_drain_deadline();
  return worker.backs_off_until <= context_.now && !succeeded_.contains(worker.index);
}

}  // namespace raddle::allocation
