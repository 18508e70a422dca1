#include "raddle/health/node_health.hpp"

#include "raddle/base/error.hpp"

namespace raddle {

void HealthSettings::validate() const {
  if (window && *window <= Duration::zero()) throw InputError("the failure window must be longer than 0");
  if (exclude_for <= Duration::zero()) throw InputError("exclude_for must be longer than 0");
  if (max_failures_per_node < 0) {
    throw InputError("max_failures_per_node must not be negative, got " +
                     std::to_string(max_failures_per_node));
  }
}

NodeHealth::NodeHealth(const HealthSettings& settings) : settings_(settings), total_(settings.window) {
  settings.validate();
}

void NodeHealth::add_records_up_to(NodeId node) {
  records_.resize(node + 1, {.failures = FailureWindow(settings_.window)});
}

void NodeHealth::exclude(NodeId node) {
  const Time until = after(now_, settings_.exclude_for);
  records_[node].until = until;
  endings_.emplace(until, node);
  ++version_;
}

bool NodeHealth::is_late(NodeId node) const {
  if (!settings_.exclude_on_failure || node == kNoNode || node >= std::ssize(records_)) return false;
  return records_[node].makes_failures_late();
}

void NodeHealth::readmit(NodeId node) {
  endings_.erase({records_[node].until.value(), node});
  records_[node].until.reset();
  ++version_;
}

void NodeHealth::pardon(NodeId node) {
  if (!record_of(node).until) return;
  readmit(node);
  forget(node);
}

std::optional<Exclusion> NodeHealth::exclusion(NodeId node) const {
  if (node >= std::ssize(records_)) return std::nullopt;
  if (records_[node].configured) return Exclusion::kConfigured;
  if (records_[node].by_scheduler) return Exclusion::kScheduler;
  return records_[node].until ? std::optional(Exclusion::kFailures) : std::nullopt;
}

std::vector<NodeId> NodeHealth::excluded() const {
  std::vector<NodeId> nodes;
  for (NodeId node = 0; node < std::ssize(records_); ++node) {
    if (exclusion(node)) nodes.push_back(node);
  }
  return nodes;
}

void NodeHealth::replace(bool Record::* source, const std::vector<NodeId>& nodes) {
  for (Record& record : records_) record.*source = false;
  for (const NodeId node : nodes) record_of(node).*source = true;
  ++version_;
}

}  // namespace raddle
