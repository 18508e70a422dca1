#include "raddle/allocator/workers/container.hpp"

#include <spdlog/logger.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <utility>

namespace raddle::allocation {
namespace {

using namespace std::chrono_literals;
using enum Container::Phase;

template <typename... Phases>
constexpr unsigned one_of(Phases... phases) {
  return (0U | ... | (1U << static_cast<unsigned>(phases)));
}

constexpr unsigned kAnyEnding = one_of(kGrace, kKilling, kReleasing, kLingering, kEnded);

/// By phase, the phases that may come next.
constexpr std::array kTransitions{
    /* kHeld      */ one_of(kQueued, kInDoubt, kRunning, kEnded),  // The middle two when it is adopted.
    /* kQueued    */ one_of(kLaunching, kRunning) | kAnyEnding,
    /* kLaunching */ one_of(kInDoubt, kRunning) | kAnyEnding,
    /* kInDoubt   */ one_of(kQueued, kRunning) | kAnyEnding,
    /* kRunning   */ one_of(kGrace, kKilling, kLingering, kEnded),
    /* kGrace     */ one_of(kKilling, kReleasing, kLingering, kEnded),
    /* kKilling   */ one_of(kReleasing, kLingering, kEnded),
    /* kReleasing */ one_of(kLingering, kEnded),
    /* kLingering */ one_of(kEnded),
    /* kEnded     */ one_of(),
};

/// How long a kill, and then a release, may go unconfirmed before the next means is tried.
constexpr Duration kConfirmEndWithin = 10s;

/// How long a node that is alive may fail to answer before its lingering container counts as gone.
constexpr Duration kNodeSilence = 30s;

/// A process that its node cannot kill does not hold its worker up for longer than this.
constexpr Duration kLongestLingering = 15min;

constexpr Duration kShortestPollPause = 200ms;
constexpr Duration kLongestPollPause = 5s;

/// YARN kills 15 s after its warning by default, and never says when it has changed its mind.
constexpr Duration kPreemptionWarningLasts = 2min;

Cause cause_of_leaving(DrainReason reason) {
  if (reason == DrainReason::kPreemption) return Cause::kPreempted;
  return reason == DrainReason::kRequested ? Cause::kKilledByUs : Cause::kDecommissioned;
}

bool is_of_node(DrainReason reason) { return cause_of_leaving(reason) == Cause::kDecommissioned; }

}  // namespace

Container::Container(const Context& context, const Policy& policy, const GroupSpec& spec, Attempt attempt,
                     NodeId node)
    : context_(context), policy_(policy), spec_(spec), attempt_(std::move(attempt)), node_(node) {}

void Container::enter(Phase phase) {
  if ((kTransitions.at(static_cast<std::size_t>(phase_)) & one_of(phase)) == 0) {
    throw std::logic_error(fmt::format("{} cannot go from phase {} to {}", attempt_.container,
                                       static_cast<int>(phase_), static_cast<int>(phase)));
  }
  if (phase_ == kGrace && phase != kEnded) outcome_.value().handed_over = false;  // Its grace was cut short.
  phase_ = phase;
  phase_since_ = heard_at_ = context_.now;
  if (orders_.action == Action::Kind::kLaunch) orders_.action.reset();
  if (phase == kRunning && spec_.time_limit) runs_until_ = after(context_.now, *spec_.time_limit);
  if (phase == kQueued) {
    orders_.action = Action::Kind::kLaunch;
    limit_ = kNever;  // Time in our own queue is nobody's failure.
  } else if (phase == kLaunching || (phase < kGrace && limit_ == kNever)) {
    limit_ = after(context_.now, policy_.start_limit);
  } else if (phase == kReleasing) {
    orders_.release = true;
    limit_ = after(context_.now, kConfirmEndWithin);
  } else if (phase == kLingering) {
    limit_ = after(context_.now, policy_.give_up_after.value_or(kLongestLingering));
    ask_node();
  } else if (phase == kGrace || phase == kKilling) {
    limit_ = after(context_.now, phase == kGrace ? policy_.grace : kConfirmEndWithin);
    if (phase == kGrace && drain_ && !drain_->is_shared) limit_ = std::min(limit_, drain_->deadline);
    ask_node();
  }
}

/// Does nothing to one that is ending already. One whose launch has not been sent is only released.
void Container::begin_ending(const Outcome& outcome, Phase phase) {
  if (is_ending()) return;
  if (phase_ == kHeld) return give_back();
  outcome_ = outcome;
  enter(may_have_process() ? phase : kReleasing);
}

/// The manager no longer has the container, but its node may still run the process.
void Container::linger(const Outcome& outcome) {
  if (phase_ >= kLingering) return;
  if (!may_have_process()) return end(outcome_.value_or(outcome));
  if (!outcome_ || is_stopped_for_peer()) outcome_ = outcome;
  if (!outcome_->status) outcome_->status = outcome.status;
  enter(kLingering);
}

void Container::end(const Outcome& outcome) {
  if (has_ended()) return;
  // The answer to a launch can lose the race against a quick exit.
  if (may_have_process() && outcome.status.value_or(-1) >= 0) process_ = Process::kStarted;
  outcome_ = outcome;
  // The peers of a worker on a dead node fail minutes before the manager misses the node.
  if (is_stopped_for_peer() && answer_ == Answer::kSilence && outcome.status.value_or(-1) < 0)
    outcome_->cause = Cause::kNodeLost;
  orders_.action.reset();
  enter(kEnded);
}

/// Has the node end the process. A launch that is on its way could overtake that, and so is waited for.
void Container::ask_node() {
  ask_node_at_ = kNever;
  if (has_started() || phase_ == kLingering)
    orders_.action = phase_ == kGrace ? Action::Kind::kStop : Action::Kind::kKill;
}

void Container::ask_node_later() {
  if (!is_ending()) return;
  const Duration pause = std::clamp(context_.now - phase_since_, kShortestPollPause, kLongestPollPause);
  ask_node_at_ = after(context_.now, pause);
}

void Container::adopt(const SavedWorker& saved) {
  attempt_.number = saved.attempts - 1;
  attempt_.rank = saved.rank;
  attempt_.port = saved.port;
  process_ = saved.launched ? Process::kStarted : Process::kPossible;
  if (saved.ready) ready_since_ = context_.now;
  told_ = {.started = saved.launched, .ready = saved.launched && saved.ready};
  enter(saved.launched ? kRunning : kInDoubt);
}

void Container::launch(std::int32_t attempt, std::optional<std::int32_t> rank,
                       std::optional<std::int32_t> port) {
  attempt_.number = attempt;
  attempt_.rank = rank;
  attempt_.port = port;
  enter(kQueued);
}

void Container::give_back() {
  orders_.release = orders_.release || !has_ended();
  end({.cause = Cause::kKilledByUs});
}

Cause Container::cause_of_stop() const {
  if (!drain_) return Cause::kKilledByUs;
  return drain_->is_shared ? Cause::kPeerEnded : cause_of_leaving(drain_->reason);
}

void Container::stop(bool may_hand_over) {
  // A gang's rank may have been given longer to save. Once its group is over, it has only the usual grace.
  if (phase_ == kGrace && !may_hand_over) limit_ = std::min(limit_, after(context_.now, policy_.grace));
  const bool is_let_go = may_hand_over && warning();
  begin_ending({.cause = is_let_go ? cause_of_stop() : Cause::kKilledByUs, .handed_over = is_let_go},
               stopping_phase());
}

void Container::stop_for_peer() {
  if (is_ending()) return;
  const bool is_let_go = warning().has_value();
  begin_ending({.cause = is_let_go ? cause_of_stop() : Cause::kPeerEnded, .handed_over = is_let_go},
               stopping_phase());
  // One that is still saving keeps the time that its warning gave it. A preemption's gives none.
  if (phase_ == kGrace && drain_ && drain_->is_announced && drain_->reason != DrainReason::kPreemption)
    limit_ = std::max(limit_, std::min(drain_->deadline, after(context_.now, policy_.drain.migrate_for)));
}

void Container::share(const std::optional<Warning>& warning) {
  if (is_ending()) return;
  if (drain_ && !drain_->is_shared) {
    drain_->is_announced = drain_->is_announced || warning;
  } else if (warning) {
    drain_ = {
        .reason = warning->reason, .deadline = warning->deadline, .is_announced = true, .is_shared = true};
  } else {
    drain_.reset();
  }
}

std::optional<Container::Warning> Container::warning() const {
  if (!drain_ || !drain_->is_announced || drain_->is_shared) return std::nullopt;
  return Warning{drain_->reason, drain_->deadline};
}

void Container::acknowledge() {
  const bool is_in_time = !outcome_ || outcome_->handed_over;
  kill();
  outcome_.value().handed_over = is_in_time && drain_.has_value();
}

void Container::kill() {
  begin_ending({.cause = cause_of_stop()}, kKilling);
  if (phase_ == kGrace) enter(kKilling);
}

bool Container::check_in() {
  if (is_ending() || disconnected_at_ != kNever) return false;
  ready_since_ = std::min(ready_since_, context_.now);
  return true;
}

void Container::disconnect() { disconnected_at_ = std::min(disconnected_at_, context_.now); }

/// Starts a drain, or makes it more urgent.
void Container::begin_drain(DrainReason reason, Time deadline) {
  if (!drain_ || drain_->is_shared) drain_ = Drain{reason};
  if (drain_->reason != DrainReason::kRequested) drain_->reason = reason;
  drain_->deadline = std::min(drain_->deadline, deadline);
}

void Container::drain(Time deadline) {
  if (is_ending()) return;
  begin_drain(DrainReason::kRequested, deadline);
  drain_.value().is_announced = true;
}

void Container::follow(const Timeline& timeline) {
  if (is_ending() || !policy_.drain_on_notice) return;
  if (timeline.phase == DrainPhase::kInService) {
    if (drain_ && !drain_->is_shared && is_of_node(drain_->reason)) drain_.reset();
    return;
  }
  if (phase_ == kHeld) return give_back();
  if (timeline.phase < DrainPhase::kTerminated) {
    const bool vanishes = timeline.kind == NoticeKind::kVanishing;
    begin_drain(vanishes ? DrainReason::kNodeVanishing : DrainReason::kNodeDraining, timeline.abandon_at);
  }
  if (!drain_ || drain_->is_shared) return;
  if (timeline.phase == DrainPhase::kMigrating) drain_->is_announced = true;
  if (timeline.phase >= DrainPhase::kAbandoned) begin_ending({.cause = Cause::kDecommissioned}, kKilling);
}

void Container::excuse_absence(Duration away) {
  for (Time* time : {&limit_, &heard_at_, &disconnected_at_}) *time = after(*time, away);
  has_been_unattended_ = true;
  if (phase_ == kLaunching) enter(kInDoubt);
}

bool Container::send_launch() {
  if (phase_ != kQueued) return false;
  process_ = Process::kPossible;
  enter(kLaunching);
  return true;
}

void Container::launched() {
  if (process_ != Process::kPossible) return;
  process_ = Process::kStarted;
  if (is_ending()) return ask_node();
  enter(kRunning);
  if (!spec_.checks_in) check_in();
}

bool Container::launch_failed(const std::string& message, bool stale) {
  if (process_ != Process::kPossible || phase_ == kQueued) return false;
  if (stale) {
    orders_.release = true;
    linger({.cause = Cause::kKilledByManager, .diagnostics = message});
    return false;
  }
  if (phase_ == kInDoubt) {  // A call that timed out while the driver was away says nothing of the node.
    enter(kQueued);
    return false;
  }
  if (is_stopped_for_peer() && !drain_)
    outcome_ = {.cause = has_been_unattended_ ? Cause::kUnknown : Cause::kLaunchFailed,
                .diagnostics = message};
  // A launch that timed out may have started a process, so the container is not forgotten yet.
  begin_ending({.cause = drain_ ? cause_of_stop() : Cause::kLaunchFailed, .diagnostics = message},
               kReleasing);
  if (phase_ < kReleasing) enter(kReleasing);
  return true;
}

void Container::node_answered(const std::optional<Exit>& exit, bool node_is_leaving) {
  // A node forgets a container once its exit is on the way through the manager, and that may be a success.
  if (exit && (phase_ == kLingering || exit->status != exit_status::kAborted))
    return end(outcome_of(*exit, node_is_leaving));
  heard_at_ = context_.now;
  answer_ = exit ? Answer::kNone : Answer::kRunning;
  ask_node_later();
}

void Container::node_is_silent(bool node_is_dead) {
  answer_ = Answer::kSilence;
  if (phase_ == kLingering && (node_is_dead || after(heard_at_, kNodeSilence) <= context_.now))
    return end(outcome_.value());
  ask_node_later();
}

void Container::warn_of_preemption() {
  if (!policy_.drain_on_notice || is_ending() || phase_ == kHeld) return;
  if (!drain_ || drain_->is_shared) drain_ = Drain{DrainReason::kPreemption};
  drain_->lapses_at = after(context_.now, kPreemptionWarningLasts);
  drain_->is_announced = true;
}

void Container::exited(const Exit& exit, bool node_is_leaving) {
  const bool was_taken = exit.status == exit_status::kAborted || exit.status == exit_status::kPreempted;
  const Outcome outcome = outcome_of(exit, node_is_leaving);
  return was_taken ? linger(outcome) : end(outcome);
}

/// What an exit status means for a container that we were not ending ourselves.
Cause Container::cause_of(std::int32_t status, bool node_is_leaving) const {
  using namespace exit_status;  // NOLINT(google-build-using-namespace): they are the cases.
  if (status == 0 && spec_.kind == GroupKind::kJob) return Cause::kSucceeded;
  if (status == kPreempted) return Cause::kPreempted;
  if (status == kOverPhysicalMemory || status == kOverVirtualMemory) return Cause::kOverMemory;
  if (status == kPortTaken && attempt_.port) return Cause::kPortTaken;
  if (drain_ && !(drain_->is_shared && status == kAborted)) return cause_of_stop();
  if (signalled_for_ && status == kAfterSigterm) return cause_of_leaving(*signalled_for_);
  switch (status) {
    case 0:  // A service that quits as soon as it starts is broken, whatever its exit code.
      return stable_at() <= context_.now ? Cause::kSucceeded : Cause::kExited;
    case kAborted:
      return node_is_leaving ? Cause::kDecommissioned : Cause::kNodeLost;
    case kDisksFailed:
      return Cause::kNodeLost;
    case kKilledByMaster:
      return Cause::kKilledByUs;
    case kKilledByManager:
    case kApplicationEnded:
    case kKilledByNodeScheduler:
      return Cause::kKilledByManager;
    case kNeverStarted:
      return Cause::kLaunchFailed;
    default:
      return Cause::kExited;
  }
}

/// Whether a container that we were ending got its exit status from something else.
bool Container::is_its_own(std::int32_t status) const {
  if (status == exit_status::kAborted) return phase_ < kReleasing;
  if (status < 0) return status != exit_status::kKilledByMaster;
  return status != exit_status::kAfterSigterm && answer_ != Answer::kRunning;
}

Outcome Container::outcome_of(const Exit& exit, bool node_is_leaving) const {
  Outcome outcome{cause_of(exit.status, node_is_leaving), exit.status, exit.diagnostics};
  // A job's worker that finished before our stop reached it has done its work all the same.
  if (outcome.cause == Cause::kSucceeded && spec_.kind == GroupKind::kJob) return outcome;
  if (outcome_ && !(is_stopped_for_peer() && is_its_own(exit.status))) {
    outcome = {outcome_->cause, outcome_->status.value_or(exit.status),
               outcome_->diagnostics.empty() ? exit.diagnostics : outcome_->diagnostics};
  }
  outcome.handed_over = has_handed_over(outcome);
  return outcome;
}

bool Container::has_handed_over(const Outcome& outcome) const {
  const std::int32_t status = outcome.status.value();
  const bool is_clean = status == 0 || status == exit_status::kAfterSigterm;
  if (outcome_ && outcome_->handed_over)
    return phase_ != kGrace || is_clean || status == exit_status::kKilledByMaster;
  const auto reason = drain_ && drain_->is_announced ? drain_->reason : signalled_for_;
  return is_clean && spec_.signal_on_drain && reason && outcome.cause == cause_of_leaving(*reason);
}

void Container::survived() {
  if (phase_ == kInDoubt) enter(kQueued);
  repeat_release();
}

void Container::disowned() {
  orders_.release = true;
  linger({.diagnostics = "the resource manager no longer knows the container"});
}

void Container::abandon(const Outcome& outcome, bool tell_node) {
  end(outcome_.value_or(outcome));
  if (tell_node && may_have_process()) orders_.action = Action::Kind::kKill;
}

void Container::lose_track() {
  end({.diagnostics = "neither its node nor the resource manager has confirmed its end"});
}

Time Container::loss_deadline() const {
  return told_.ended ? kNever : after(disconnected_at_, policy_.loss_reason_wait);
}

/// When a drain ends by itself. One that follows a node's timeline does not.
Time Container::drain_deadline() const {
  if (!drain_ || drain_->is_shared || is_of_node(drain_->reason)) return kNever;
  return drain_->reason == DrainReason::kPreemption ? drain_->lapses_at : drain_->deadline;
}

Time Container::next_deadline() const {
  const Time own = is_ending()
                       ? std::min(limit_, ask_node_at_)
                       : std::min({has_checked_in() ? kNever : limit_, drain_deadline(), runs_until_});
  return std::min(own, loss_deadline());
}

void Container::advance(bool manager_has_had_release) {
  const Time now = context_.now;
  if (has_ended() || next_deadline() > now) return;
  if (is_ending() && limit_ > now) {
    if (ask_node_at_ <= now) ask_node();
  } else if (phase_ == kGrace || phase_ == kKilling) {
    enter(phase_ == kGrace ? kKilling : kReleasing);
  } else if (phase_ == kReleasing) {
    limit_ = after(now, kConfirmEndWithin);
    if (manager_has_had_release) disowned();  // A manager says nothing of a container that it never knew.
  } else if (phase_ == kLingering) {
    end(outcome_.value());
  } else if (loss_deadline() <= now) {
    begin_ending({.diagnostics = "no exit was reported within " + describe(policy_.loss_reason_wait)},
                 kKilling);
  } else if (runs_until_ <= now) {
    begin_ending({.cause = Cause::kTimeLimit,
                  .diagnostics = "its time limit is " + describe(spec_.time_limit.value())},
                 stopping_phase());
  } else if (drain_deadline() > now) {
    const std::string missing = has_started() ? "it did not check in" : "its node did not confirm the launch";
    begin_ending({.cause = phase_ == kInDoubt ? Cause::kUnknown : Cause::kStartTimeout,
                  .diagnostics = missing + " within " + describe(policy_.start_limit)},
                 kKilling);
  } else if (drain_.value().reason == DrainReason::kPreemption) {
    drain_.reset();
  } else {
    kill();
  }
}

std::optional<Outcome> Container::take_outcome() {
  return outcome_ && !std::exchange(told_.outcome, true) ? outcome_ : std::nullopt;
}

Container::Orders Container::take_orders() {
  const bool needs_signal =
      !is_ending() && drain_ && drain_->is_announced && has_started() && spec_.signal_on_drain;
  if (needs_signal && !told_.signal) {
    orders_.signal = true;
    signalled_for_ = drain_->reason;
  }
  told_.signal = needs_signal;
  return std::exchange(orders_, {});
}

void Container::report(Context& context) {
  if (told_.ended) return;
  if (has_started() && !std::exchange(told_.started, true))
    context.emit(Event::Kind::kWorkerStarted, attempt_);
  if (!is_ending() && drain_ && drain_->is_announced) {
    if (const std::pair news(drain_->reason, drain_->deadline); std::exchange(told_.drain, news) != news) {
      Event& event = context.emit(Event::Kind::kWorkerDraining, attempt_);
      std::tie(event.drain_reason, event.deadline) = news;
    }
  } else if (!is_ending() && std::exchange(told_.drain, std::nullopt) && disconnected_at_ == kNever) {
    context.emit(Event::Kind::kWorkerResumed, attempt_);
  }
  if (state() == WorkerState::kReady && !std::exchange(told_.ready, true))
    context.emit(Event::Kind::kWorkerReady, attempt_);

  // An attempt that never ran has no end to report, unless the driver is waiting for one.
  const bool is_known = may_have_process() || told_.drain || disconnected_at_ != kNever;
  if (outcome_ && is_known && !awaits_gang() && (has_ended() || loss_deadline() <= context.now)) {
    told_.ended = true;
    context.logger->debug("{} on {} {}", attempt_.worker, attempt_.host, describe(*outcome_));
    context.emit(Event::Kind::kWorkerEnded, attempt_).outcome = *outcome_;
  }
}

bool Container::awaits_gang() const {
  if (!spec_.together || !has_ended() || told_.ended) return false;
  return outcome_.value().application_fault() || (has_succeeded() && disconnected_at_ == kNever);
}

WorkerState Container::state() const {
  if (is_ending()) return WorkerState::kStopping;
  if (disconnected_at_ != kNever) return WorkerState::kDisconnected;
  if (drain_ && drain_->is_announced) return WorkerState::kDraining;
  return has_started() && has_checked_in() ? WorkerState::kReady : WorkerState::kStarting;
}

bool Container::is_leaving() const {
  return is_ending() || (drain_ && drain_->reason != DrainReason::kPreemption);
}

}  // namespace raddle::allocation
