#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "raddle/cluster/blocks.hpp"
#include "raddle/cluster/resources.hpp"
#include "raddle/constraint/constraint.hpp"
#include "raddle/health/decommission.hpp"
#include "raddle/health/node_health.hpp"

namespace raddle {

enum class Strategy : std::uint8_t {
  kPlan,   ///< Plan hosts, ask for them strictly, and widen by the ladder.
  kSpark,  ///< Ask as Spark does, for comparison: hosts by ratio, with every row relaxed.
};

/// How an application treats waiting, failures and drains. docs/policy.md explains each setting.
struct Policy {
  Strategy strategy = Strategy::kPlan;
  Duration locality_wait = std::chrono::seconds(3);

  Duration heartbeat = std::chrono::milliseconds(200);
  Duration idle_heartbeat = std::chrono::seconds(3);
  Duration listing_interval = std::chrono::seconds(10);
  std::optional<Duration>
      give_up_after;  ///< Of a manager's silence. None: 15 min, or 20 s if none ever spoke.

  HealthSettings health;
  std::vector<std::string> exclude;
  std::optional<std::int32_t> max_failures;  ///< None: twice the highest recent target, and at least 3.
  std::int32_t max_attempts = 4;
  Duration stable_after = std::chrono::seconds(60);
  Duration backoff = std::chrono::milliseconds(500);  ///< Doubles with each failure in a row.
  Duration max_backoff = std::chrono::seconds(30);
  Duration start_limit = std::chrono::seconds(120);
  Duration grace = std::chrono::seconds(30);  ///< From asking a worker to stop until it is killed.
  Duration loss_reason_wait = std::chrono::seconds(30);
  Duration gather_for = std::chrono::minutes(2);  ///< How long a gang that is not whole holds its grants.

  DrainSettings drain;
  bool drain_on_notice = true;  ///< False leaves workers where they are until their node goes.

  /// Throws InputError, naming the setting.
  void validate() const;
};

/// Tasks by preferred host, which is all that Spark's scheduler tells its allocator.
struct HostCounts {
  std::map<std::string, std::int64_t> tasks_on;
  std::int64_t tasks = 0;  ///< Those that prefer any host. A task may prefer several.
  std::int32_t tasks_per_worker = 1;

  bool operator==(const HostCounts&) const = default;
};

/// What workers should be near.
using Near = std::variant<std::monostate, std::shared_ptr<const Blocks>, HostCounts>;

enum class GroupKind : std::uint8_t {
  kJob,      ///< Each worker runs until it has succeeded once.
  kService,  ///< Kept at a target.
};

struct GroupSpec {
  std::string name;  ///< Also its workers' allocation tag.
  GroupKind kind = GroupKind::kService;
  Resources size;
  Constraint constraint;
  bool checks_in = false;       ///< A worker is ready at check_in(), rather than when it is launched.
  bool signal_on_drain = true;  ///< False where the driver moves the work itself.
  bool visible_tags = false;    ///< Ask so that other applications' constraints can see the tag.
  bool together = false;        ///< A job is a gang: its workers start, and start again, all at once.
  bool keep_going = false;      ///< A job's worker that has used up its attempts does not stop the others.
  bool port = false;            ///< Each attempt gets a port.
  std::optional<Duration> time_limit;  ///< Of one attempt, from its start.
  std::optional<Policy> policy;  ///< None: the application's, which the nodes and the managers always go by.

  /// Throws InputError, naming the field.
  void validate() const;
};

/// One resource manager that the allocator talks to.
struct SiteSpec {
  std::string name;
  double weight = 1;  ///< Its share, beside its free space, of workers that could go to several sites.
};

}  // namespace raddle
