#include "raddle/allocator/workers/failures.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

namespace raddle::allocation {

void Failures::set_target(std::int32_t target) {
  if (!targets_.empty()) targets_.back().first = context_.now;
  while (!targets_.empty() && targets_.back().second <= target) targets_.pop_back();
  targets_.emplace_back(kNever, target);
}

void Failures::advance() {
  const auto& window = policy_.health.window;
  const auto has_left = [&](Time time) { return window && after(time, *window) < context_.now; };
  while (!counted_.empty() && has_left(counted_.begin()->second.time)) counted_.erase(counted_.begin());
  while (has_left(targets_.front().first)) targets_.pop_front();
}

FailureId Failures::add(TrackRecord& record, Failure failure) {
  if (!is_job())  // A job's record is bounded by its attempts.
    std::erase_if(record.failed_on, [&](const auto& entry) { return !counted_.contains(entry.first); });
  if (failure.suspect != kNoNode) record.failed_on.emplace(next_, failure.suspect);
  ++record.failures;
  counted_.emplace(next_, std::move(failure));
  return next_++;
}

std::optional<std::string> Failures::why_too_many(const TrackRecord& record, FailureId newest) const {
  constexpr std::size_t kNamed = 5;
  if (!counted_.contains(newest)) return std::nullopt;
  if (is_job() && !spec_.keep_going && record.failures >= policy_.max_attempts) {
    const Failure& failure = counted_.at(newest);
    const auto times = record.failures == 1 ? "once" : fmt::format("{} times", record.failures);
    return fmt::format("{} has failed {}, which is its limit:\n  {}",
                       spec_.together ? spec_.name : failure.attempt.worker, times, failure.text());
  }
  if (std::ssize(counted_) < limit()) return std::nullopt;
  const auto& window = policy_.health.window;
  std::string message =
      fmt::format("{} has had {} failure{}{}, which is its limit:", spec_.name, counted_.size(),
                  counted_.size() == 1 ? "" : "s", window ? " in " + describe(*window) : "");
  auto failure = counted_.begin();
  if (counted_.size() > kNamed) {
    failure = std::prev(counted_.end(), kNamed);
    message += "\n  ...";
  }
  for (; failure != counted_.end(); ++failure) message += "\n  " + failure->second.text();
  return message;
}

bool Failures::must_be_careful(const TrackRecord& record) const {
  const auto failures = std::ssize(counted_);
  // A job can afford to wait, because its other workers will finish and make room. A gang's will not.
  if (spec_.together) return false;
  if (is_job()) return record.failures + 1 >= policy_.max_attempts || 2 * failures >= limit();
  return failures + 1 >= limit();
}

std::int32_t Failures::limit() const {
  if (spec_.together && !policy_.max_failures) return policy_.max_attempts;  // It has one failure a run.
  if (spec_.keep_going && !policy_.max_failures)                             // More than all its attempts.
    return static_cast<std::int32_t>(
        std::min<std::int64_t>(std::int64_t{policy_.max_attempts} * targets_.front().second + 1, kUnlimited));
  return policy_.max_failures.value_or(std::max(3, 2 * targets_.front().second));
}

}  // namespace raddle::allocation
