#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "raddle/allocator/allocator.hpp"
#include "raddle/base/random.hpp"
#include "raddle/embedded/manager.hpp"
#include "raddle/sim/behaviour.hpp"
#include "raddle/sim/fault.hpp"
#include "raddle/sim/recorder.hpp"
#include "raddle/sim/work.hpp"

namespace raddle::sim {

inline double seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

struct SiteSettings {
  SiteSpec spec;
  ManagerSettings manager;
  std::vector<Node> nodes;
};

struct WorldSettings {
  std::vector<SiteSettings> sites;
  Duration node_heartbeat = std::chrono::seconds(1);
  Duration launch_time =
      std::chrono::seconds(1);  ///< On average. Each takes from half to one and a half of it.

  /// A manager ends an application that it has not heard from for this long.
  Duration master_expiry = std::chrono::minutes(15);

  /// What the allocator of this world is made with.
  [[nodiscard]] std::vector<SiteSpec> site_specs() const;

  /// Throws InputError, naming the setting.
  void validate() const;

  /// How many nodes the fault's `site` and `where` allow. Throws InputError if it names nodes that are not
  /// here.
  [[nodiscard]] std::size_t check(const Fault& fault) const;
};

struct Process {
  DriverId driver = 0;
  Attempt attempt;
  NodeId node = kNoNode;  ///< In its own manager's cluster.
  Time started;
  Behaviour behaviour;
  bool checked_in = false;
  std::optional<Action::Kind> told;  ///< The last kStop or kKill that has reached it.
  bool has_lost_peer = false;        ///< Its exit for that is on the agenda.
  std::shared_ptr<WorkRun> run;      ///< Set if it saves its work, or is in a gang.
};

/// Says what processes do, and may watch all that passes between the allocator and the world.
class Workload {
 public:
  Workload() = default;
  Workload(const Workload&) = delete;
  Workload& operator=(const Workload&) = delete;
  virtual ~Workload() = default;

  virtual Behaviour behaviour_of(DriverId driver, const Action& launch) = 0;

  virtual void on_start(const Process&) {}
  virtual void on_end(const Process&, std::int32_t /*status*/) {}
  virtual void on_action(const Action&) {}

  // Each just before the allocator is told.
  virtual void on_nodes(SiteId, std::span<const Node>) {}
  virtual void on_notice(SiteId, const std::string& /*host*/, Time /*deadline*/) {}
  virtual void on_grant(SiteId, const Grant&) {}
  virtual void on_exit(SiteId, const Exit&) {}
};

/// Everything outside the allocators, in virtual time: managers, nodes, processes, the network and its
/// faults.
///
/// A seed fixes the whole run. The owner may call the allocators between steps, and takes their events.
/// Drivers are numbered from 0, and one comes into being when it is first attached.
class World {
 public:
  using Task = std::function<void()>;

  /// `workload` must outlive the world.
  World(WorldSettings settings, std::uint64_t seed, Workload& workload, bool keeps_trace);
  World(const World&) = delete;
  World& operator=(const World&) = delete;

  [[nodiscard]] Time now() const { return now_; }

  /// Does the next thing that is due by `until`. If there is none, moves the clock there and returns false.
  bool step(Time until);

  /// The allocator's events, which go into the record on their way.
  std::vector<Event> take_events(DriverId driver = 0);

  /// For an owner that takes them from the allocator itself.
  void record(DriverId driver, const Event& event) { recorder_.event(driver, event); }

  /// Runs `task` in a step of its own, at `time` or, if that has passed, now.
  void at(Time time, Task task) {
    if (time != kNever) agenda_.emplace(std::max(time, now_), std::move(task));
  }

  void schedule(const Fault& fault);

  /// The driver's process does not run for `lasting`, and its calls under way may time out.
  void suspend_driver(Duration lasting, DriverId driver = 0);
  [[nodiscard]] bool is_driver_suspended(DriverId driver = 0) const {
    return now_ < drivers_.at(driver).suspended_until;
  }

  /// Packets between the drivers and the node are dropped for `lasting`. Its manager still reaches it.
  void cut_off(SiteId site, NodeId node, Duration lasting);

  /// A driver comes.
  ///
  /// `allocator` must have been made with the settings' site_specs(), and live until detach(). Once it pauses
  /// for `idle_heartbeat`, heartbeats that would carry nothing either way are skipped.
  void attach(Allocator& allocator, Duration idle_heartbeat, DriverId driver = 0);

  /// The driver goes, and what it had under way is lost. Its application lives on until it expires.
  void detach(DriverId driver = 0);

  /// Ends the application, once the driver has detached. Returns the sites that could not be reached.
  std::vector<SiteId> finish(DriverId driver = 0);

  /// The site's manager ends the application, as it does when a master expires.
  void end_application(SiteId site, DriverId driver = 0);

  [[nodiscard]] bool has_application(SiteId site, DriverId driver = 0) const {
    return drivers_.at(driver).links[site].has_application;
  }

  /// That of the driver's last application at the site, as YARN spells it. Empty if it has had none.
  [[nodiscard]] const std::string& application_id(SiteId site, DriverId driver = 0) const {
    return drivers_.at(driver).links[site].application_id;
  }

  /// With the nodes under their present names.
  [[nodiscard]] const WorldSettings& settings() const { return settings_; }

  [[nodiscard]] const EmbeddedManager& manager(SiteId site) const { return sites_[site].manager; }
  [[nodiscard]] const std::map<ContainerId, Process>& processes(SiteId site) const {
    return sites_[site].processes;
  }
  [[nodiscard]] const Recorder& recorder() const { return recorder_; }
  [[nodiscard]] WorkTally work() const;

  /// How many allocate calls have been made. Those that could change nothing are skipped.
  [[nodiscard]] std::int64_t heartbeats() const { return heartbeats_; }

 private:
  struct Machine {
    bool alive = true;
    bool leaving = false;
    std::uint32_t version = 0;    // Rises when its fate changes, so that older timers do nothing.
    std::int32_t generation = 1;  // Rises when a new host takes its place.
    Time cut_off_until;
    Time bad_until;
    std::int32_t bad_status = 1;
  };

  /// What is on its way between the driver and one manager.
  struct Wire {
    bool busy = false;  // An answer is on its way.
    bool is_given_up = false;
    bool listed = false;
    std::optional<Reply> held;  // The last answer, which the manager replays if it was lost.
    Reply echo;                 // What the next answer will repeat.
    Time last_beat;
  };

  /// A driver's standing with one manager.
  struct Link {
    Wire wire;
    std::string application_id;
    bool has_application = false;
    bool was_killed = false;
    std::int64_t contacts = 0;  // Rises whenever the manager's wait for the master starts again.
  };

  struct Driver {
    DriverId id;
    std::vector<Link> links;         // By site.
    Allocator* allocator = nullptr;  // Null while it is away.
    Duration idle_heartbeat{};
    Time suspended_until;
    std::uint32_t life = 0;  // Rises when it goes.
  };

  struct SubCluster {
    SubCluster(const ManagerSettings& settings, const std::vector<Node>& nodes)
        : manager(settings, nodes), machines(nodes.size()) {}

    EmbeddedManager manager;
    std::vector<Machine> machines;
    std::map<ContainerId, Process> processes;
    std::set<ContainerId> started;  // Until the driver has their exits.
    std::set<ContainerId> dying;    // Processes whose containers the manager has taken back.
    std::map<ContainerId, std::pair<DriverId, std::int32_t>>
        exits;  // Of processes that were being ended, until the driver has them.
    std::int32_t applications = 0;
    std::int64_t next_tick = 0;  // Nodes beat in turn, one a tick.
    Time down_until;
    Time settled_at;               // When the last node has rejoined after a restart.
    std::map<Time, Fault> noises;  // The kMessages faults in force, by their ends.
    Fault noise;                   // The worst of each of their settings.
    Time noise_until;
    std::optional<Cluster> by_any_name;  // Once a host is replaced: the nodes, with earlier names as aliases.
  };

  struct Offer {
    Time time = kNever;
    std::int64_t tick = 0;
  };

  // Nodes and processes, in world.cpp.
  [[nodiscard]] Offer next_offer(const SubCluster& site) const;
  void carry_out_actions();
  void launch(Driver& driver, const Action& action);
  void signal(Driver& driver, const Action& action);
  void stop(Driver& driver, const Action& action);
  [[nodiscard]] const Machine* machine_of(const Attempt& attempt) const;  // Null if it is dead.
  [[nodiscard]] bool reaches(const Attempt& attempt) const;  // Whether the driver can reach its node.
  void start_process(DriverId driver, const Action& action, NodeId node);
  void exit_after(const Attempt& attempt, Duration wait, std::int32_t status);
  void complete(SiteId site, const ContainerId& container, std::int32_t status,
                const std::string& diagnostics);
  void end_process(SiteId site, const ContainerId& container, std::int32_t status);
  void bring_down_peers(const Process& lost);
  void check_in(SiteId site, const ContainerId& container);
  [[nodiscard]] bool is_present(
      const Process& process) const;  // Whether the driver takes it for its worker's.
  void offer(SiteId site);
  void reap(SiteId site, std::int32_t status = exit_status::kAborted);
  void tell_driver(Driver& driver, Duration wait, Task task);
  void when_driver_runs(Driver& driver, Task task);
  Duration up_to(Duration most) { return Duration(random_.below(most.count() + 1)); }

  // Work that is saved, in work.cpp.
  void join_run(Process& process, const Action& launch);
  void signal_run(const std::shared_ptr<WorkRun>& run);
  void leave_run(const Process& process, std::int32_t status);
  void begin_phase(const std::shared_ptr<WorkRun>& run, WorkRun::Phase phase, Duration lasting);
  void end_phase(WorkRun& run);
  void go_on(const std::shared_ptr<WorkRun>& run);  // The phase has taken its whole time.
  void end_run(WorkRun& run);
  void exit_run(WorkRun& run, std::int32_t status);

  // The conversation with a manager, in errands.cpp.
  [[nodiscard]] Time next_beat(const Driver& driver, SiteId site) const;
  void run_errand(Driver& driver, SiteId site);
  void connect(Driver& driver, SiteId site);
  void list(Driver& driver, SiteId site);
  void send(Driver& driver, SiteId site, const Call& call);
  void deliver(Driver& driver, SiteId site);
  void poll_nodes(Driver& driver, SiteId site, const std::vector<ContainerId>& held);
  Reply allocate(Driver& driver, SiteId site, const Call& call);
  void record_message(DriverId driver, std::string_view name, const Attempt& about,
                      std::string_view detail = {}, std::int32_t count = 1);
  void expire_unless_heard(Driver& driver, SiteId site);
  bool is_noisy(SiteId site, double Fault::* chance);
  Duration latency(SiteId site);

  // Faults, in faults.cpp.
  void repeat_at_random(const Fault& fault, Time from, Random arrivals);
  void inject(const Fault& fault);
  [[nodiscard]] std::vector<std::pair<SiteId, NodeId>> nodes_matching(const Fault& fault) const;  // Sorted.
  template <typename Victim>
  std::vector<Victim> draw(const Fault& fault, std::vector<Victim> candidates);
  void hit_nodes(const Fault& fault);
  void hit_workers(const Fault& fault);
  void hit_node(const Fault& fault, SiteId site, NodeId node);
  void hit_site(const Fault& fault, SiteId site);
  void blend_noises(SiteId site);
  void later_on(SiteId site, NodeId node, std::optional<Duration> wait, Task task);
  void take_down(SiteId site, NodeId node, NodeState state, Duration unnoticed, const Fault& fault);
  void bring_back(SiteId site, NodeId node, const Fault& fault);
  void replace_host(SiteId site, NodeId node);

  WorldSettings settings_;
  Workload& workload_;
  std::deque<Driver> drivers_;
  std::set<DriverId> attached_;
  Random random_;
  Random fault_random_;      // Apart, so that policies under comparison meet the same faults.
  std::uint64_t slot_seed_;  // Fixes the node that each Fault::slot stands for.
  Time now_;
  std::multimap<Time, Task> agenda_;  // Those of one instant stay in the order added.
  std::deque<SubCluster> sites_;
  Recorder recorder_;
  std::set<std::string> hosts_in_faults_;
  std::map<std::tuple<DriverId, GroupId, std::int32_t>, Progress> progress_;  // By worker, or by gang.
  WorkTally work_;  // Without the lives of running processes, and their present phases.
  std::int64_t heartbeats_ = 0;
};

}  // namespace raddle::sim
