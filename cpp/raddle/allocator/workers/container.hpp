#pragma once

#include <optional>
#include <string>

#include "raddle/allocator/context.hpp"
#include "raddle/allocator/records.hpp"

namespace raddle::allocation {

/// A container that has been given to a worker, from its grant to the end of its process.
///
/// A transition changes this container alone. What should follow is left for take_outcome(), take_orders()
/// and report(), so news that is late or repeated does no harm.
class Container {
 public:
  /// container.cpp has the table of the transitions between these.
  enum class Phase : std::uint8_t {
    kHeld,       ///< For a worker's next attempt.
    kQueued,     ///< Its launch waits in the driver.
    kLaunching,  ///< Its launch has been sent.
    kInDoubt,    ///< Its launch went out before the driver died or was suspended, and may have to go again.
    kRunning,
    kGrace,      ///< Its process has been asked to stop, or will be once the launch is through.
    kKilling,    ///< Its node has been asked to kill it, likewise.
    kReleasing,  ///< Its manager has been asked to take it back.
    kLingering,  ///< Its manager has taken it back, so only its node can tell when the process is gone.
    kEnded,
  };

  /// What the container's node and its manager should be told.
  struct Orders {
    std::optional<Action::Kind> action;
    bool signal = false;
    bool release = false;
  };

  /// A drain that has been announced.
  struct Warning {
    DrainReason reason;
    Time deadline;
  };

  Container(const Context& context, const Policy& policy, const GroupSpec& spec, Attempt attempt,
            NodeId node);

  // From the driver, and from the allocator's own decisions.

  /// Makes a held container the one that an earlier driver saved.
  void adopt(const SavedWorker& saved);

  void launch(std::int32_t attempt, std::optional<std::int32_t> rank, std::optional<std::int32_t> port);

  /// Ends a container that has no process and needs none.
  void give_back();

  /// Asks the process to stop, and kills it after the policy's grace.
  void stop(bool may_hand_over);

  /// As stop(), because the gang has lost another worker. If the process turns out to have ended by itself,
  /// its own outcome stands.
  void stop_for_peer();

  /// Drains the container because another worker of its gang is draining, or calls such a drain off.
  void share(const std::optional<Warning>& warning);

  /// Kills the process with no grace.
  void kill();

  /// As kill(), because the driver needs nothing more of it.
  void acknowledge();

  /// Notes that the worker has connected to the driver. Returns false if it is no longer wanted.
  bool check_in();

  void disconnect();

  /// Drains the container now, and kills it at `deadline`.
  void drain(Time deadline);

  /// Drains or kills the container, or calls its drain off, as its node's timeline says.
  void follow(const Timeline& timeline);

  /// Extends the container's time limits by the time for which the driver was suspended.
  void excuse_absence(Duration away);

  // From its node.

  /// Notes that the launch is about to be sent. Returns false if it is no longer wanted.
  bool send_launch();

  void launched();

  /// Returns whether the node is at fault. It is not if the container is `stale`: a restarted manager has
  /// disowned it.
  bool launch_failed(const std::string& message, bool stale);

  /// Takes the node's answer: the container's exit, or none while the process runs.
  void node_answered(const std::optional<Exit>& exit, bool node_is_leaving);
  void node_is_silent(bool node_is_dead);

  // From its manager.

  /// Notes that the manager may preempt the container. It may also change its mind, so nothing is stopped or
  /// replaced.
  void warn_of_preemption();

  void exited(const Exit& exit, bool node_is_leaving);

  /// Sends the release again, for a manager that has only just learned of the container or of this master.
  void repeat_release() { orders_.release = orders_.release || phase_ >= Phase::kReleasing; }

  /// Notes that the manager still has the container, after a new registration.
  void survived();

  /// Notes that the manager does not know the container.
  void disowned();

  /// Ends the container with its site's application. It gets `outcome`, unless it was already ending for
  /// another reason.
  void abandon(const Outcome& outcome, bool tell_node);

  /// As abandon(), when nobody has confirmed that the process is gone.
  void lose_track();

  /// Acts on the deadlines that have come.
  void advance(bool manager_has_had_release);

  // What follows.

  /// Returns why the container is ending, once only, as soon as that is known.
  std::optional<Outcome> take_outcome();

  Orders take_orders();

  /// Tells the driver what it has yet to hear.
  void report(Context& context);

  [[nodiscard]] const Attempt& attempt() const { return attempt_; }
  [[nodiscard]] NodeId node() const { return node_; }
  [[nodiscard]] Phase phase() const { return phase_; }
  [[nodiscard]] WorkerState state() const;
  [[nodiscard]] const std::optional<Outcome>& outcome() const { return outcome_; }
  [[nodiscard]] bool is_ending() const { return phase_ >= Phase::kGrace; }
  [[nodiscard]] bool has_ended() const { return phase_ == Phase::kEnded; }
  [[nodiscard]] bool has_succeeded() const { return outcome_ && outcome_->cause == Cause::kSucceeded; }
  [[nodiscard]] bool may_have_process() const { return process_ != Process::kNone; }
  [[nodiscard]] bool has_started() const { return process_ == Process::kStarted; }
  [[nodiscard]] bool is_reported_as_started() const { return told_.started; }
  [[nodiscard]] bool has_checked_in() const { return ready_since_ != kNever; }

  /// Whether the container is ending, or is draining for a firmer reason than a warning of preemption.
  [[nodiscard]] bool is_leaving() const;

  /// Whether the container is draining or has disconnected from the driver.
  [[nodiscard]] bool is_troubled() const { return drain_ || disconnected_at_ != kNever; }

  [[nodiscard]] bool has_drain_deadline() const { return drain_ && drain_->deadline != kNever; }

  /// The container's own drain, once that has been announced.
  [[nodiscard]] std::optional<Warning> warning() const;

  /// Whether the container drains only because another worker of its gang does.
  [[nodiscard]] bool shares_drain() const { return drain_ && drain_->is_shared; }

  /// Whether the container has ended in a gang, where its outcome depends on how the other workers end. The
  /// gang reports the end once it knows.
  [[nodiscard]] bool awaits_gang() const;

  /// When the container will have stayed up for the policy's stable_after.
  [[nodiscard]] Time stable_at() const { return after(ready_since_, policy_.stable_after); }

  [[nodiscard]] Time next_deadline() const;

 private:
  enum class Process : std::uint8_t { kNone, kPossible, kStarted };

  /// What the node answered when it was last asked to end the container.
  enum class Answer : std::uint8_t { kNone, kRunning, kSilence };

  struct Drain {
    DrainReason reason;
    Time deadline = kNever;   ///< When the container is killed.
    Time lapses_at = kNever;  ///< Of a preemption warning.
    bool is_announced = false;
    bool is_shared = false;  ///< It is a peer's.
  };

  /// What the driver, the process and the group's failures have been told.
  struct Told {
    bool started = false;
    bool ready = false;
    bool ended = false;
    bool outcome = false;
    bool signal = false;
    std::optional<std::pair<DrainReason, Time>> drain;
  };

  void enter(Phase phase);
  void begin_ending(const Outcome& outcome, Phase phase);
  void linger(const Outcome& outcome);
  void end(const Outcome& outcome);
  void begin_drain(DrainReason reason, Time deadline);
  void ask_node();
  [[nodiscard]] Phase stopping_phase() const {
    return policy_.grace > Duration::zero() ? Phase::kGrace : Phase::kKilling;
  }
  [[nodiscard]] bool is_stopped_for_peer() const { return outcome_ && outcome_->cause == Cause::kPeerEnded; }
  [[nodiscard]] bool is_its_own(std::int32_t status) const;
  void ask_node_later();
  [[nodiscard]] Cause cause_of_stop() const;
  [[nodiscard]] Cause cause_of(std::int32_t status, bool node_is_leaving) const;
  [[nodiscard]] Outcome outcome_of(const Exit& exit, bool node_is_leaving) const;
  [[nodiscard]] bool has_handed_over(const Outcome& outcome) const;
  [[nodiscard]] Time loss_deadline() const;
  [[nodiscard]] Time drain_deadline() const;

  const Context& context_;
  const Policy& policy_;
  const GroupSpec& spec_;
  Attempt attempt_;
  NodeId node_;

  Phase phase_ = Phase::kHeld;
  Process process_ = Process::kNone;
  Time phase_since_;
  Time limit_ = kNever;        // For its start, and then for each phase of its end.
  Time ask_node_at_ = kNever;  // When to repeat a stop. kNever while the last is unanswered.
  Time heard_at_;              // When it began to linger, or its node last said that it does.
  Answer answer_ = Answer::kNone;
  bool has_been_unattended_ = false;  // The driver was suspended, so a call may have timed out for that.
  Time runs_until_ = kNever;          // By the group's time limit.
  Time ready_since_ = kNever;
  Time disconnected_at_ = kNever;
  std::optional<Drain> drain_;
  std::optional<DrainReason> signalled_for_;  // It outlasts a drain that is called off.
  std::optional<Outcome> outcome_;            // Set just when it is ending.

  Orders orders_;
  Told told_;
};

}  // namespace raddle::allocation
