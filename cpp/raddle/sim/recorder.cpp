#include "raddle/sim/recorder.hpp"

#include <array>
#include <chrono>
#include <map>

namespace raddle::sim {
namespace {

/// By DrainReason.
constexpr std::array kDrainReasons{"its node is about to vanish", "its node is draining",
                                   "it is about to be preempted", "the driver asked"};

/// The events whose row has only their name and their message.
const std::map<Event::Kind, std::string_view> kPlainEvents{
    {Event::Kind::kNodeExcluded, "excluded"},           {Event::Kind::kNodeReadmitted, "readmitted"},
    {Event::Kind::kGroupSucceeded, "group_succeeded"},  {Event::Kind::kGroupFailed, "group_failed"},
    {Event::Kind::kGroupBlocked, "group_blocked"},      {Event::Kind::kManagerLost, "manager_lost"},
    {Event::Kind::kManagerRegained, "manager_regained"}};

bool is_loss(Cause cause) {
  return cause == Cause::kPreempted || cause == Cause::kDecommissioned || cause == Cause::kNodeLost ||
         cause == Cause::kKilledByManager || cause == Cause::kUnknown;
}

}  // namespace

void Recorder::process_started(Time now, DriverId driver, const Attempt& attempt) {
  tally_ = tally(now);
  tallied_at_ = now;
  ++tally_.launches;
  alive_.emplace(attempt.site, attempt.container);
  add(now, driver, "started", attempt);
}

void Recorder::process_ended(Time now, DriverId driver, const Attempt& attempt, std::int32_t status) {
  tally_ = tally(now);
  tallied_at_ = now;
  set_ready(attempt, false);
  alive_.erase({attempt.site, attempt.container});
  add(now, driver, "exited", attempt, std::to_string(status));
}

void Recorder::fault(Time now, std::string_view name, SiteId site, const std::string& host) {
  ++tally_.faults;
  add(now, kNoDriver, "fault", {.group = kNoGroup, .site = site, .host = host}, name);
}

void Recorder::message(Time now, DriverId driver, std::string_view name, const Attempt& about,
                       std::int64_t asked, std::string_view detail, std::int32_t count) {
  asked_ = asked;
  add(now, driver, name, about, detail, count);
}

void Recorder::event(DriverId driver, const Event& event) {
  const auto note = [&](std::string_view name, std::string_view detail = {}) {
    const Attempt& about = event.attempt;
    const bool has_group = event.kind <= Event::Kind::kGroupBlocked;
    add(event.time, driver, name,
        has_group ? about : Attempt{.group = kNoGroup, .site = about.site, .host = about.host}, detail);
  };
  switch (event.kind) {
    case Event::Kind::kWorkerReady:
    case Event::Kind::kWorkerResumed:
      set_ready(event.attempt, true);
      return note(event.kind == Event::Kind::kWorkerReady ? "ready" : "resumed");
    case Event::Kind::kWorkerDraining:
      set_ready(event.attempt, false);
      ++tally_.drains;
      return note("draining", kDrainReasons.at(static_cast<std::size_t>(event.drain_reason)));
    case Event::Kind::kWorkerEnded: {
      set_ready(event.attempt, false);
      const bool lost = is_loss(event.outcome.cause) && !event.outcome.handed_over;
      const bool failed = !lost && event.outcome.application_fault();
      tally_.handovers += static_cast<int>(event.outcome.handed_over);
      tally_.losses += static_cast<int>(lost);
      tally_.failures += static_cast<int>(failed);
      if (lost) return note("lost", describe(event.outcome));
      return note(failed ? "failed" : "ended", describe(event.outcome));
    }
    default:
      tally_.exclusions += static_cast<int>(event.kind == Event::Kind::kNodeExcluded);
      if (const auto name = kPlainEvents.find(event.kind); name != kPlainEvents.end())
        note(name->second, event.message);
  }
}

Tally Recorder::tally(Time now) const {
  Tally total = tally_;
  total.container_seconds +=
      std::chrono::duration<double>(now - tallied_at_).count() * static_cast<double>(alive_.size());
  return total;
}

void Recorder::set_ready(const Attempt& attempt, bool is_ready) {
  const Key key{attempt.site, attempt.container};
  if (attempt.group >= std::ssize(ready_)) ready_.resize(attempt.group + 1);
  if (!is_ready) {
    ready_[attempt.group] -= static_cast<std::int32_t>(taking_work_.erase(key));
  } else if (alive_.contains(key) && taking_work_.insert(key).second) {
    ++ready_[attempt.group];
  }
}

void Recorder::add(Time now, DriverId driver, std::string_view event, const Attempt& attempt,
                   std::string_view detail, std::int32_t count) {
  const auto mix = [&](std::uint64_t value) { digest_ = (digest_ ^ value) * 0x100000001b3ULL; };  // FNV-1a.
  mix(now.time_since_epoch().count());
  mix(attempt.site);
  mix(count);
  for (const auto text : {event, std::string_view(attempt.worker), std::string_view(attempt.host), detail}) {
    for (const char c : text) mix(static_cast<unsigned char>(c));
  }
  if (!keeps_trace_) return;
  trace_.push_back({now, std::string(event), driver, attempt.group, attempt.worker, attempt.site,
                    attempt.host, std::string(detail), count, asked_,
                    static_cast<std::int32_t>(alive_.size()),
                    static_cast<std::int32_t>(taking_work_.size())});
}

}  // namespace raddle::sim
