#include "raddle/allocator/settings.hpp"

#include <algorithm>

#include "raddle/base/error.hpp"

namespace raddle {
namespace {

void require_positive(const std::string& name, Duration value) {
  if (value <= Duration::zero()) throw InputError(name + " must be longer than 0");
}

void require_positive(const std::string& name, std::int32_t value) {
  if (value < 1) throw InputError(name + " must be at least 1, got " + std::to_string(value));
}

}  // namespace

void Policy::validate() const {
  require_positive("heartbeat", heartbeat);
  require_positive("idle_heartbeat", idle_heartbeat);
  require_positive("listing_interval", listing_interval);
  require_positive("start_limit", start_limit);
  require_positive("gather_for", gather_for);
  require_positive("max_attempts", max_attempts);
  if (max_failures) require_positive("max_failures", *max_failures);
  health.validate();
  drain.validate();
}

void GroupSpec::validate() const {
  // The name is a tag in constraints, and part of worker names, which end up in paths and URLs.
  const auto plain = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' ||
           c == '_' || c == '.';
  };
  if (name.empty() || name.size() > 100 || !std::ranges::all_of(name, plain) || name.front() == '-') {
    throw InputError(
        "a group's name is 1 to 100 letters, digits, '-', '_' or '.', not starting with '-'; got '" +
        name.substr(0, 120) + "'");
  }
  if (std::ranges::none_of(size, [](const auto& entry) { return entry.second > 0; })) {
    throw InputError("the size of " + name + "'s workers is empty: give cores and memory");
  }
  if (together && keep_going)
    throw InputError("a gang cannot go on without one of its workers: give together or keep_going, not both");
  if (time_limit) require_positive("time_limit", *time_limit);
  if (policy) policy->validate();
}

}  // namespace raddle
