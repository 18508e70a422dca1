// The part of World that plays processes which save their work, and go on from the last save.

#include <algorithm>
#include <utility>

#include "raddle/sim/world.hpp"

namespace raddle::sim {
namespace {

using WorkPhase = WorkRun::Phase;

/// Stands for all of a gang's workers.
constexpr std::int32_t kWholeGang = -1;

/// Moves the time that `processes` have spent in the run's phase out of `restarting`, where all time begins.
void count_phase(WorkTally& tally, const WorkRun& run, Time now, std::size_t processes) {
  if (run.phase != WorkPhase::kWorking && run.phase != WorkPhase::kSaving) return;
  const double spent = seconds(now - run.since) * static_cast<double>(processes);
  (run.phase == WorkPhase::kWorking ? tally.kept : tally.saving) += spent;
  tally.restarting -= spent;
}

}  // namespace

WorkTally World::work() const {
  WorkTally tally = work_;
  for (const SubCluster& site : sites_) {
    for (const auto& [_, process] : site.processes) {
      if (!process.behaviour.saves()) continue;
      tally.restarting += seconds(now_ - process.started);
      count_phase(tally, *process.run, now_, 1);
    }
  }
  tally.kept = std::max(tally.kept, 0.0);  // Rounding errors may have taken either below.
  tally.restarting = std::max(tally.restarting, 0.0);
  return tally;
}

void World::join_run(Process& process, const Action& launch) {
  const Attempt& attempt = process.attempt;
  if (!process.behaviour.saves() && !launch.rendezvous) return;
  Progress& progress =
      progress_[{process.driver, attempt.group, launch.rendezvous ? kWholeGang : attempt.index}];
  if (!launch.rendezvous || !progress.latest || progress.latest->number != attempt.number) {
    progress.latest = std::make_shared<WorkRun>(WorkRun{
        .number = attempt.number,
        .missing = launch.rendezvous ? static_cast<std::int32_t>(launch.rendezvous->hosts->size()) : 1,
        .saved = &progress.saved,
        .driver = process.driver});
  }
  process.run = progress.latest;
  WorkRun& run = *process.run;
  if (process.behaviour.saves()) {
    run.savers.push_back(attempt);
    if (run.savers.size() == 1 || attempt.rank < run.savers.front().rank) {
      std::swap(run.savers.front(), run.savers.back());
      run.behaviour = process.behaviour;
    }
  }
  if (--run.missing == 0 && run.phase == WorkPhase::kGathering && !run.savers.empty())
    begin_phase(process.run, WorkPhase::kStarting, run.behaviour.restart_time);
}

void World::signal_run(const std::shared_ptr<WorkRun>& run) {
  run->is_signalled = true;
  if (run->phase == WorkPhase::kWorking) begin_phase(run, WorkPhase::kSaving, run->behaviour.save_time);
}

void World::leave_run(const Process& process, std::int32_t status) {
  if (process.behaviour.saves()) work_.restarting += seconds(now_ - process.started);
  if (process.behaviour.saves() || status != 0) end_run(*process.run);
}

void World::end_phase(WorkRun& run) {
  count_phase(work_, run, now_, run.savers.size());
  if (run.phase == WorkPhase::kWorking) {
    run.reached += now_ - run.since;
    run.unsaved += now_ - run.since;
  }
  run.since = now_;
  ++run.version;
}

void World::begin_phase(const std::shared_ptr<WorkRun>& run, WorkPhase phase, Duration lasting) {
  end_phase(*run);
  run->phase = phase;
  at(after(now_, lasting), [this, run, version = run->version] {
    if (run->version == version) go_on(run);
  });
}

void World::go_on(const std::shared_ptr<WorkRun>& run) {
  const Behaviour& behaviour = run->behaviour;
  const Duration total = behaviour.run_time.value_or(Duration::max());
  end_phase(*run);
  if (run->phase == WorkPhase::kWorking) {
    if (run->reached >= total && behaviour.exit_code != 0) return exit_run(*run, behaviour.exit_code);
    return begin_phase(run, WorkPhase::kSaving, behaviour.save_time);
  }
  if (run->phase == WorkPhase::kStarting) {
    run->reached = *run->saved;
  } else {
    *run->saved = std::max(*run->saved, run->reached);
    run->unsaved = {};
    record_message(run->driver, "saved", run->savers.front(), describe(run->reached));
  }
  if (run->is_signalled) return exit_run(*run, exit_status::kAfterSigterm);
  if (run->reached >= total) return exit_run(*run, behaviour.exit_code);
  begin_phase(run, WorkPhase::kWorking, std::min(total - run->reached, behaviour.save_every.value_or(total)));
}

void World::end_run(WorkRun& run) {
  end_phase(run);
  run.phase = WorkPhase::kOver;
  const double lost = seconds(std::exchange(run.unsaved, {})) * static_cast<double>(run.savers.size());
  work_.kept -= lost;
  work_.lost += lost;
}

void World::exit_run(WorkRun& run, std::int32_t status) {
  end_run(run);
  for (const Attempt& attempt : run.savers) exit_after(attempt, {}, status);
}

}  // namespace raddle::sim
