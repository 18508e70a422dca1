
#include "bindings.hpp"
#include "gil.hpp"
#include "raddle/sim/scenario.hpp"

namespace raddle::bindings {

using namespace raddle::sim;

namespace {

void bind_manager(py::module_& module) {
  py::register_local_exception<AskRefused>(module, "AskRefused");

  BIND_INPUT(module, ManagerSettings, rules, queue_limit, max_containers, constrained_asks,
             node_locality_delay);

  BIND_MEMBERS(py::class_<EmbeddedManager>(module, "EmbeddedManager"), def, EmbeddedManager, quotas, settle,
               start, complete, take_ended, add_node, drain, remove, warn_of_preemption)
      .def(py::init<ManagerSettings, const std::vector<Node>&>())
      .def("register_master", [](EmbeddedManager& manager) { return manager.register_master(); })
      .def("allocate", [](EmbeddedManager& manager, const Call& call) { return manager.allocate(call); })
      .def("has_news", [](const EmbeddedManager& manager) { return manager.has_news(); })
      .def("list_nodes", [](EmbeddedManager& manager) { return manager.list_nodes(); })
      .def("recommission", [](EmbeddedManager& manager, NodeId node) { manager.recommission(node); })
      .def("resolve", [](const EmbeddedManager& manager,
                         std::string_view host) { return manager.cluster().resolve(host); })
      .def("holds", [](const EmbeddedManager& manager, const ContainerId& container) {
        return manager.containers().contains(container);
      });
}

/// Python has no type for a time on the caller's clock, so it sets one as the time since the start.
template <Time Fault::* kField>
void set_time(Fault& fault, Duration since_start) {
  fault.*kField = Time(since_start);
}

void bind_fault(py::module_& module) {
  py::enum_<Fault::Kind> kinds(module, "FaultKind");
  for (std::size_t kind = 0; kind < kFaultNames.size(); ++kind) {
    kinds.value(kFaultNames.at(kind), static_cast<Fault::Kind>(kind));
  }
  BIND_INPUT(module, Fault, kind, every, mean_interval, site, hosts, where, workers, slot, or_elsewhere,
             count, share, notice, lasting, delay, replaced, announced, status, load, late, lost, duplicated)
      .def_property("at", nullptr, &set_time<&Fault::at>)
      .def_property("until", nullptr, &set_time<&Fault::until>);
}

void bind_world_settings(py::module_& module) {
  BIND_INPUT(module, SiteSettings, spec, manager, nodes);
  BIND_INPUT(module, WorldSettings, sites, node_heartbeat, launch_time, master_expiry)
      .def("validate", &WorldSettings::validate)
      .def("check", &WorldSettings::check)
      .def("site_specs", &WorldSettings::site_specs);

  BIND_INPUT(module, Behaviour, run_time, exit_code, check_in, exit_on_signal, exit_without_peer,
             confirmed_after, save_every, save_on_signal, save_time, restart_time)
      .def("saves", &Behaviour::saves)
      .def_readwrite("stderr", &Behaviour::error_output);

  BIND_INPUT(module, TaskSettings, count, replicas, time, rack_slowdown, remote_slowdown, slots,
             locality_wait, migration)
      .def_property("blocks", nullptr, [](TaskSettings& tasks, std::shared_ptr<Blocks> blocks) {
        tasks.blocks = std::move(blocks);
      });

  BIND_INPUT(module, GroupPlan, spec, count, targets, behaviour, tasks);
  BIND_INPUT(module, Scenario, world, policy, groups, faults, duration);
}

void bind_runs(py::module_& module) {
  BIND_OUTPUT(module, TraceRow, event, driver, worker, site, host, detail, group, count, asked, running,
              ready)
      .def_property_readonly("time", [](const TraceRow& row) { return row.time.time_since_epoch(); });

  BIND_OUTPUT(module, Tally, faults, launches, failures, losses, drains, handovers, exclusions,
              container_seconds);

  BIND_OUTPUT(module, WorkTally, kept, lost, saving, restarting);

  BIND_OUTPUT(module, Result, elapsed, finished, failure, waiting, time_to_target, availability, goodput,
              work, tally, digest, trace)
      .def_property_readonly("task_runs", [](const Result& result) { return result.tasks.runs; })
      .def_property_readonly("lost_seconds", [](const Result& result) { return result.tasks.lost_seconds; });

  module.def(
      "run",
      [](const Scenario& scenario, std::uint64_t seed, bool keeps_trace) {
        return run(scenario, seed, keeps_trace, answer_signals);
      },
      WithoutGil());

  BIND_MEMBERS(py::class_<Sweep>(module, "Sweep"), def, Sweep, runs_done, cancel)
      .def(py::init<std::vector<Scenario>, std::vector<std::uint64_t>>())
      .def("run", &Sweep::run, WithoutGil());
}

/// A world whose processes are described from Python.
struct ScriptedWorld final : Workload, World {
  ScriptedWorld(WorldSettings settings, std::uint64_t seed, bool keeps_trace)
      : World(std::move(settings), seed, *this, keeps_trace) {}

  Behaviour behaviour_of(DriverId driver, const Action& launch) override {
    // Parked before `gil` is destroyed, which a thread that has lost the GIL must not do.
    const auto gil = unless_python_exits([] { return py::gil_scoped_acquire(); });
    return unless_python_exits([&] { return models.at(driver)(launch).cast<Behaviour>(); });
  }

  // Only of the drivers that are attached, since Python cannot collect a cycle through one.
  std::map<DriverId, py::function> models;
};

void bind_world(py::module_& module) {
  using Self = ScriptedWorld;
  BIND_MEMBERS(py::class_<Self>(module, "World"), def, Self, now, schedule, record, finish, application_id,
               work)
      .def(py::init<WorldSettings, std::uint64_t, bool>())
      .def("step", &Self::step, WithoutGil())
      .def("settings", &Self::settings, py::return_value_policy::reference_internal)
      .def(
          "attach",
          [](Self& self, DriverId driver, Allocator& allocator, Duration idle_heartbeat, py::function model) {
            self.models[driver] = std::move(model);
            self.attach(allocator, idle_heartbeat, driver);
          })
      .def("detach",
           [](Self& self, DriverId driver) {
             self.detach(driver);
             self.models.erase(driver);
           })
      .def("tally", [](const Self& self) { return self.recorder().tally(self.now()); })
      .def("trace", [](const Self& self, std::size_t first) {
        const auto rows = std::span(self.recorder().trace()).subspan(first);
        return std::vector(rows.begin(), rows.end());
      });
}

}  // namespace

void bind_sim(py::module_ module) {
  bind_manager(module);
  bind_fault(module);
  bind_world_settings(module);
  bind_runs(module);
  bind_world(module);
}

}  // namespace raddle::bindings
