#include "raddle/allocator/workers/group.hpp"

#include <spdlog/logger.h>

#include <algorithm>
#include <utility>

namespace raddle::allocation {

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
  } else if (is_given_up || is_closed_) {
    set_state(worker, is_given_up ? WorkerState::kFailed : WorkerState::kEnded);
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

void Group::report(Context& context) {
  if (gang_) gang_->report(context);
  conclude_job();
  if (!ending_ || has_run_out()) return;  // A gang's last ends are reported first.
  ending_->time = context.now;
  context.events.push_back(std::move(*ending_));
  ending_.reset();
}

std::string Group::worker_name(WorkerIndex index) const { return spec_.name + "-" + std::to_string(index); }

const Worker* Group::find(WorkerIndex index) const {
  const auto found = workers_.find(index);
  return found == workers_.end() ? nullptr : &found->second;
}

std::int32_t Group::shortfall() const {
  if (is_over()) return 0;
  const auto members = is_job() ? next_index_ : static_cast<std::int32_t>(workers_.size() - leaving_.size());
  return keeps_surplus_ ? std::max(0, target_ - members) : target_ - members;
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
