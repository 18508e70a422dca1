// A group's records for the journal, and its return from them.

#include <utility>

#include "raddle/allocator/workers/group.hpp"

namespace raddle::allocation {
namespace {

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
      continue;
    }
    Worker& worker = insert(each.index);
    worker.attempts = each.attempts;
    worker.record.failures = each.failures;
    touch(each.index);
  }
  if (gang_ && !failure_ && std::ssize(succeeded_) < target_) {
    for (const auto& [_, attempt] : succeeded_) gang_->resume(attempt);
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
  gang_->resume(*worker.container);
  if (!saved.launched) worker.container->kill();  // Its peers will not have waited for it.
}

}  // namespace raddle::allocation
