#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "raddle/allocator/context.hpp"

namespace raddle::allocation {

using FailureId = std::int64_t;

struct Failure {
  Time time;
  NodeId suspect;  ///< kNoNode if the node cannot be to blame.
  Attempt attempt;
  Outcome outcome;

  /// "w-0 on node1 exited with code 3".
  [[nodiscard]] std::string text() const {
    return attempt.worker + " on " + attempt.host + " " + describe(outcome);
  }
};

/// How a worker has fared. A service's replacement inherits it, and a gang's workers share one.
struct TrackRecord {
  std::int32_t failures = 0;
  std::int32_t bad_ends_in_a_row = 0;     ///< Failures and unexplained losses, for the back-off.
  std::map<FailureId, NodeId> failed_on;  ///< Those that may yet turn out to be their node's.
};

/// Owns the failures that count against one group, and the limit on them.
///
/// A failure counts against its group until the worker does well elsewhere, and only then against its node.
/// So a broken command excludes no node, and a broken node fails no job.
class Failures {
 public:
  Failures(const Context& context, const Policy& policy, const GroupSpec& spec)
      : context_(context), policy_(policy), spec_(spec) {}

  void set_target(std::int32_t target);

  /// Forgets the failures and the earlier targets that have left the window.
  void advance();

  FailureId add(TrackRecord& record, Failure failure);

  /// Stops counting the failure. Returns whether it was still counted.
  bool remove(FailureId failure) { return counted_.erase(failure) > 0; }

  /// The message that the group fails with, if the worker's newest failure is one too many.
  [[nodiscard]] std::optional<std::string> why_too_many(const TrackRecord& record, FailureId newest) const;

  /// Whether the worker has no attempt left, in a job that goes on without it.
  [[nodiscard]] bool is_given_up(const TrackRecord& record) const {
    return spec_.keep_going && record.failures >= policy_.max_attempts;
  }

  /// Whether one more failure would cost so much that the worker should wait for a better node.
  [[nodiscard]] bool must_be_careful(const TrackRecord& record) const;

  [[nodiscard]] const std::map<FailureId, Failure>& counted() const { return counted_; }
  [[nodiscard]] std::int32_t limit() const;

 private:
  [[nodiscard]] bool is_job() const { return spec_.kind == GroupKind::kJob; }

  const Context& context_;
  const Policy& policy_;
  const GroupSpec& spec_;
  std::map<FailureId, Failure> counted_;
  FailureId next_ = 0;
  std::deque<std::pair<Time, std::int32_t>>
      targets_;  // By when they ended, falling. The last is the present one.
};

}  // namespace raddle::allocation
