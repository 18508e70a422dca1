#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "raddle/cluster/node.hpp"
#include "raddle/health/failure_window.hpp"

namespace raddle {

struct HealthSettings {
  std::optional<Duration> window = std::chrono::minutes(10);  ///< None: failures never age.
  std::int32_t max_failures_per_node = 2;                     ///< One more than this excludes the node.
  Duration exclude_for = std::chrono::hours(1);
  bool exclude_on_failure = true;

  /// Throws InputError, naming the setting.
  void validate() const;
};

/// Why a node is excluded. Where several hold, the first in this order is given.
enum class Exclusion : std::uint8_t { kConfigured, kScheduler, kFailures };

/// Recent failures, in total and by node, and the nodes to stay away from.
class NodeHealth {
 public:
  explicit NodeHealth(const HealthSettings& settings);

  /// Ages failures and ends exclusions. Everything else happens at the latest time given here.
  void advance(Time now) {
    now_ = std::max(now_, now);
    while (next_deadline() <= now_) readmit(endings_.begin()->second);
  }

  /// When the next exclusion ends.
  [[nodiscard]] Time next_deadline() const { return endings_.empty() ? kNever : endings_.begin()->first; }

  /// Counts a failure, unless it is late. With kNoNode, or with exclusion off, only in the total.
  void record_failure(NodeId node) {
    if (node != kNoNode && settings_.exclude_on_failure) {
      Record& record = record_of(node);
      if (record.makes_failures_late()) return;
      if (record.failures.record(now_) > settings_.max_failures_per_node) exclude(node);
    }
    total_.record(now_);
  }

  /// Whether a failure on `node` is old news: the scheduler or earlier failures have excluded it.
  [[nodiscard]] bool is_late(NodeId node) const;

  std::int64_t failures() { return total_.count(now_); }
  std::int64_t failures_on(NodeId node) { return record_of(node).failures.count(now_); }

  /// Each of these replaces the excluded nodes that came from the same source.
  void set_configured(const std::vector<NodeId>& nodes) { replace(&Record::configured, nodes); }
  void set_scheduler_excluded(const std::vector<NodeId>& nodes) { replace(&Record::by_scheduler, nodes); }

  /// Ends an exclusion for failures, and forgets them.
  void pardon(NodeId node);

  /// Forgets the failures of a node that is not excluded, so that its id can go to another.
  void forget(NodeId node) { record_of(node).failures.clear(); }

  [[nodiscard]] std::optional<Exclusion> exclusion(NodeId node) const;
  [[nodiscard]] std::vector<NodeId> excluded() const;

  /// When the exclusion of a node that failures have excluded ends.
  [[nodiscard]] Time excluded_until(NodeId node) const { return records_[node].until.value_or(now_); }

  /// Changes whenever `excluded()` may have.
  [[nodiscard]] std::uint64_t version() const { return version_; }

 private:
  struct Record {
    FailureWindow failures;
    std::optional<Time> until;
    bool configured = false;
    bool by_scheduler = false;

    [[nodiscard]] bool makes_failures_late() const { return by_scheduler || until.has_value(); }
  };

  Record& record_of(NodeId node) {
    if (node >= std::ssize(records_)) add_records_up_to(node);
    return records_[node];
  }
  void add_records_up_to(NodeId node);
  void exclude(NodeId node);
  void readmit(NodeId node);
  void replace(bool Record::* source, const std::vector<NodeId>& nodes);

  HealthSettings settings_;
  Time now_;
  FailureWindow total_;
  std::vector<Record> records_;
  std::set<std::pair<Time, NodeId>> endings_;
  std::uint64_t version_ = 0;
};

}  // namespace raddle
