#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "raddle/placement/replica_index.hpp"
#include "raddle/sim/world.hpp"

namespace raddle::sim {

/// A group's work: one task for each block.
struct TaskSettings {
  std::shared_ptr<const Blocks> blocks;  ///< If null, `count` of them are laid out as HDFS would.
  std::int32_t count = 0;
  std::int32_t replicas = 3;

  Duration time = std::chrono::seconds(10);  ///< On a node that holds the block, for one of mean weight.
  double rack_slowdown = 1.25;
  double remote_slowdown = 1.5;
  std::int32_t slots = 1;  ///< Tasks that a worker runs at once.

  // For a service only.
  Duration locality_wait =
      std::chrono::seconds(3);        ///< Of a worker, before it takes a task from further away.
  std::optional<Duration> migration;  ///< If set, results stay on their worker, and take this long to move.
};

enum class Nearness : std::uint8_t { kNode, kRack, kRemote };

/// What came of a group's tasks.
struct TaskTally {
  std::array<std::int64_t, 3> runs{};  ///< Those that ran to their end, by Nearness.
  double lost_seconds = 0;             ///< Spent on tasks that had to be run again.
};

/// The first replica anywhere, the second on another rack, and the rest on the second's rack, where they fit.
Blocks lay_out_blocks(const Cluster& cluster, std::int32_t count, std::int32_t replicas, Random& random);

/// Where a worker is, to its tasks.
struct Seat {
  NodeId node = kNoNode;  ///< kNoNode on a host that came after the blocks were written.
  RackId rack = 0;
};

/// How long tasks take, by where they run. Nodes are those of `cluster`, which holds all sites.
class TaskTimes {
 public:
  TaskTimes(const TaskSettings& settings, std::shared_ptr<const Blocks> blocks, const Cluster& cluster)
      : settings_(settings), cluster_(cluster), locality_(std::move(blocks), cluster) {}

  [[nodiscard]] Seat seat_of(const Attempt& attempt, const World& world) const;
  [[nodiscard]] Nearness nearness(BlockId block, Seat seat) const;
  [[nodiscard]] Duration time(BlockId block, Seat seat) const;

  /// For a job's worker, which runs `blocks` on its slots.
  [[nodiscard]] Duration time(std::span<const BlockId> blocks, Seat seat) const;

  [[nodiscard]] const TaskSettings& settings() const { return settings_; }
  [[nodiscard]] const Cluster& cluster() const { return cluster_; }
  [[nodiscard]] const ReplicaIndex& locality() const { return locality_; }

 private:
  const TaskSettings& settings_;
  const Cluster& cluster_;
  ReplicaIndex locality_;
};

/// A framework's scheduler on a service's workers, with delay scheduling: a worker with no local task waits,
/// then takes one from its rack, and after another wait any. A draining worker finishes what it has, moves
/// its results, and is then given back.
class TaskScheduler {
 public:
  TaskScheduler(const TaskTimes& times, World& world, Allocator& allocator, GroupId group);

  void on_event(const Event& event);

  /// The worker's process has ended. Its running tasks, and the results that it held, are to be run again.
  void on_end(const Attempt& attempt);

  [[nodiscard]] bool is_done() const { return unfinished_ == 0; }
  [[nodiscard]] const TaskTally& tally() const { return tally_; }

 private:
  struct Result {
    BlockId block;
    Duration cost;
  };

  struct Worker {
    Seat seat;
    bool draining = false;
    std::optional<Time> starved_since;  // Since it last found no local task.
    std::map<BlockId, Time> running;
    std::vector<Result> results;
  };

  void enqueue(BlockId block);
  std::optional<BlockId> take(std::vector<BlockId>& queue);
  std::optional<BlockId> choose(std::int32_t index, Worker& worker);
  void feed(std::int32_t index);
  void finish(std::int32_t index, BlockId block);
  void retire(std::int32_t index);

  const TaskTimes& times_;
  World& world_;
  Allocator& allocator_;
  GroupId group_;
  std::map<std::int32_t, Worker> workers_;

  // A pending task is in all the queues that it suits. Entries for tasks that have been taken are skipped.
  std::vector<bool> is_pending_;
  std::vector<std::vector<BlockId>> by_node_;
  std::vector<std::vector<BlockId>> by_rack_;
  std::vector<BlockId> anywhere_;

  std::int32_t unfinished_;
  TaskTally tally_;
};

}  // namespace raddle::sim
