#include "raddle/allocator/demand/wait_list.hpp"

namespace raddle::allocation {
namespace {

template <typename Index, typename Key>
void unindex(Index& index, const Key& key, WorkerIndex worker) {
  const auto entry = index.find(key);
  entry->second.erase(worker);
  if (entry->second.empty()) index.erase(entry);
}

}  // namespace

void WaitList::add(WorkerIndex worker, Time now, bool is_retry, NodeId host) {
  if (waits_.empty()) since_ = now;
  const auto before = waits_.size();
  waits_.emplace_hint(waits_.end(), worker, Wait{.since = now, .host = host});
  if (is_retry && retries_.insert(worker).second) ++version_;
  if (waits_.size() == before) return;
  unfiled_.insert(unfiled_.end(), worker);
  ++version_;
}

void WaitList::remove(WorkerIndex worker) {
  if (!waits_.contains(worker)) return;
  unfile(worker);
  unfiled_.erase(worker);
  retries_.erase(worker);
  waits_.erase(worker);
  ++version_;
}

void WaitList::file(WorkerIndex worker, const Cohort& cohort, Time until) {
  Wait& wait = waits_.at(worker);
  unfiled_.erase(worker);
  Workers& peers = cohort.rung == Rung::kPlanned ? planned_[wait.host] : cohorts_[cohort];
  peers.insert(peers.end(), worker);
  if (worker >= std::ssize(off_plan_)) off_plan_.resize(worker + 1);
  off_plan_[worker] = cohort.rung != Rung::kPlanned;
  wait.cohort = cohort;
  wait.filed_until = until;
  if (until != kNever) timers_.emplace(until, worker);
}

Wait& WaitList::unfile(WorkerIndex worker) {
  Wait& wait = waits_.at(worker);
  if (!wait.cohort) return wait;
  if (wait.cohort->rung == Rung::kPlanned) {
    unindex(planned_, wait.host, worker);
  } else {
    unindex(cohorts_, *wait.cohort, worker);
  }
  timers_.erase({wait.filed_until, worker});
  off_plan_[worker] = false;
  wait.cohort.reset();
  unfiled_.insert(worker);
  return wait;
}

void WaitList::advance(Time now) {
  for (; next_deadline() <= now; ++version_) unfile(timers_.begin()->second);
}

const Wait* WaitList::find(WorkerIndex worker) const {
  const auto found = waits_.find(worker);
  return found == waits_.end() ? nullptr : &found->second;
}

}  // namespace raddle::allocation
