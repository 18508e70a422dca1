// The part of World that runs the allocator's errands, and plays the network between it and a manager.

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <utility>

#include "raddle/sim/world.hpp"

namespace raddle::sim {
namespace {

constexpr const char* kNoAnswer = "the manager does not answer";
constexpr Duration kRoundTrip = std::chrono::milliseconds(2);

template <typename Item>
void append(std::vector<Item>& items, const std::vector<Item>& more) {
  items.insert(items.end(), more.begin(), more.end());
}

/// What a trace says of one ask.
struct AskNote {
  std::string_view event;
  AskId id;
  std::string_view where;
  std::int32_t count;
};

/// Whether an ask is new can be told only before the manager has taken it.
std::vector<AskNote> notes_on(const Call& call, const RequestTable& held) {
  std::vector<AskNote> notes;
  const auto note = [&](const auto& ask, std::string_view where, std::int32_t count) {
    const auto found = held.all().find({ask.priority, ask.id});
    const auto before = found == held.all().end() ? 0 : found->second.anywhere.count;
    if (count > before) notes.push_back({"asked", ask.id, where, count - before});
    if (count < before) notes.push_back({"cancelled", ask.id, where, before - count});
  };
  for (const Ask& ask : call.asks)
    note(ask, ask.rows.back().relax ? "anywhere" : "named places", ask.rows.back().count);
  for (const ConstrainedAsk& ask : call.constrained_asks) note(ask, "by constraint", ask.count);
  return notes;
}

}  // namespace

void World::attach(Allocator& allocator, Duration idle_heartbeat, DriverId driver) {
  while (std::ssize(drivers_) <= driver)
    drivers_.push_back({static_cast<DriverId>(drivers_.size()), std::vector<Link>(sites_.size())});
  drivers_[driver].allocator = &allocator;
  drivers_[driver].idle_heartbeat = idle_heartbeat;
  attached_.insert(driver);
}

void World::detach(DriverId id) {
  Driver& driver = drivers_.at(id);
  attached_.erase(id);
  driver.allocator = nullptr;
  ++driver.life;
  for (SiteId site = 0; site < std::ssize(sites_); ++site) {
    driver.links[site].wire = {};
    expire_unless_heard(driver, site);
  }
}

std::vector<SiteId> World::finish(DriverId driver) {
  std::vector<SiteId> unreached;
  for (SiteId site = 0; site < std::ssize(sites_); ++site) {
    for (auto& [_, process] : sites_[site].processes) {
      if (process.driver != driver) continue;
      process.checked_in = false;
      process.behaviour.check_in.reset();
    }
    if (now_ >= sites_[site].down_until) end_application(site, driver);
    if (has_application(site, driver)) unreached.push_back(site);
  }
  return unreached;
}

void World::expire_unless_heard(Driver& driver, SiteId site) {
  at(after(now_, settings_.master_expiry), [this, &driver, site, contacts = driver.links[site].contacts] {
    if (driver.links[site].contacts == contacts) end_application(site, driver.id);
  });
}

void World::end_application(SiteId site, DriverId driver) {
  if (!std::exchange(drivers_.at(driver).links[site].has_application, false)) return;
  SubCluster& held = sites_[site];
  held.manager.end_application(driver);
  reap(site, exit_status::kApplicationEnded);
  for (const ContainerId& container : std::set(held.dying)) {
    if (held.processes.at(container).driver == driver)
      end_process(site, container, exit_status::kApplicationEnded);
  }
  std::erase_if(held.exits, [&](const auto& entry) { return entry.second.first == driver; });
  record_message(driver, "application_ended", {.group = kNoGroup, .site = site});
}

Time World::next_beat(const Driver& driver, SiteId site) const {
  const SubCluster& held = sites_[site];
  const Wire& wire = driver.links[site].wire;
  if (wire.busy) return kNever;
  const Time due = driver.allocator->next_errand(site);
  if (!driver.allocator->is_idle(site)) return std::max(now_, due);

  // While the pause can still grow, each heartbeat sets the time of the next. Then they fall on a grid.
  if (due - wire.last_beat < driver.idle_heartbeat) return std::max(now_, due);
  const bool troubled =
      now_ < std::max(held.down_until, held.noise_until) || !held.manager.is_registered(driver.id);
  // Among several sites, an empty answer is news too: the allocator then turns to the others.
  const bool stalling = sites_.size() > 1 && held.manager.requests(driver.id).wanted() > 0;
  if (!troubled && !stalling && !held.manager.has_news(driver.id)) return kNever;
  const Duration gap = driver.idle_heartbeat + kRoundTrip;
  return now_ <= due ? due : due + (now_ - due + gap - Duration(1)) / gap * gap;
}

void World::run_errand(Driver& driver, SiteId site) {
  using enum Errand::Kind;
  SubCluster& held = sites_[site];
  Link& link = driver.links[site];
  const Errand errand = driver.allocator->take_errand(now_, site);
  if (errand.kind == kPoll) return poll_nodes(driver, site, errand.containers);
  if (now_ < held.down_until) return driver.allocator->unreachable(now_, site, kNoAnswer);
  if (errand.kind == kSubmit && !std::exchange(link.has_application, true)) {
    // The site's number stands for its manager's start time.
    link.application_id = fmt::format("application_{}_{:04}", site + 1, ++held.applications);
    link.was_killed = false;
  }
  if (!link.has_application) {
    driver.allocator->site_ended(
        now_, site, link.was_killed ? Ending::kKilled : Ending::kOver,
        link.was_killed ? "the application was killed" : "the application has expired");
    if (link.was_killed && driver.allocator->why_ended()) finish(driver.id);
  } else if (errand.kind == kList) {
    list(driver, site);
  } else if (errand.kind == kAllocate) {
    send(driver, site, errand.call);
  } else {
    connect(driver, site);
  }
}

void World::connect(Driver& driver, SiteId site) {
  SubCluster& held = sites_[site];
  Link& link = driver.links[site];
  ++link.contacts;
  Registration registration = held.manager.register_master(driver.id, link.application_id);
  record_message(driver.id, "registered", {.group = kNoGroup, .site = site});
  registration.settling = std::max(now_, held.settled_at) - now_;
  // Nodes repeat an exit until they know that the master has seen it.
  Reply unseen = std::move(link.wire.echo);
  if (link.wire.held) append(unseen.exits, link.wire.held->exits);
  link.wire = {.echo = {.exits = std::move(unseen.exits)}, .last_beat = now_};
  driver.allocator->registered(now_, site, registration);
  if (auto quotas = held.manager.quotas(); !quotas.empty())
    driver.allocator->set_quotas(now_, site, std::move(quotas));
}

void World::list(Driver& driver, SiteId site) {
  SubCluster& held = sites_[site];
  Wire& wire = driver.links[site].wire;
  const bool complete = !wire.listed;
  // What a restarted manager leaves out matters, and only a complete listing shows that.
  wire.listed = now_ >= held.settled_at;
  auto nodes = held.manager.list_nodes(!complete, driver.id);
  // By name, as on YARN. The allocator breaks ties by this order, which must not be that of the heartbeats.
  std::ranges::sort(nodes, {}, &Node::host);
  workload_.on_nodes(site, nodes);
  driver.allocator->listed(now_, site, std::move(nodes), complete);
}

void World::send(Driver& driver, SiteId site, const Call& call) {
  SubCluster& held = sites_[site];
  Wire& wire = driver.links[site].wire;
  if (is_noisy(site, &Fault::lost)) return driver.allocator->unreachable(now_, site, kNoAnswer);
  if (!held.manager.is_registered(driver.id)) return driver.allocator->unregistered(now_, site);
  ++heartbeats_;
  ++driver.links[site].contacts;
  try {
    if (!wire.held) wire.held = allocate(driver, site, call);
  } catch (const AskRefused& refusal) {
    return driver.allocator->refused(now_, site, refusal.what());
  }
  reap(site);
  if (is_noisy(site, &Fault::lost)) return driver.allocator->unreachable(now_, site, kNoAnswer);
  wire.busy = true;
  tell_driver(driver, latency(site), [this, &driver, site] { deliver(driver, site); });
}

Reply World::allocate(Driver& driver, SiteId site, const Call& call) {
  const auto notes = notes_on(call, manager(site).requests(driver.id));
  Reply reply = sites_[site].manager.allocate(call, driver.id);
  for (const AskNote& note : notes) {
    record_message(driver.id, note.event, {.group = group_of(note.id), .site = site}, note.where, note.count);
  }
  for (const auto& container : call.releases)
    record_message(driver.id, "released", {.group = kNoGroup, .site = site}, container);
  for (const auto& host : call.exclude)
    record_message(driver.id, "blacklisted", {.group = kNoGroup, .site = site, .host = host});
  for (const auto& host : call.readmit)
    record_message(driver.id, "unblacklisted", {.group = kNoGroup, .site = site, .host = host});
  return reply;
}

void World::record_message(DriverId driver, std::string_view name, const Attempt& about,
                           std::string_view detail, std::int32_t count) {
  std::int64_t asked = 0;
  for (const SubCluster& site : sites_) asked += site.manager.wanted();
  recorder_.message(now_, driver, name, about, asked, detail, count);
}

void World::deliver(Driver& driver, SiteId site) {
  Wire& wire = driver.links[site].wire;
  Reply reply = std::exchange(wire.held, std::nullopt).value();
  Reply echo;
  if (is_noisy(site, &Fault::duplicated)) {
    echo = {.grants = reply.grants, .exits = reply.exits, .preemption_warnings = reply.preemption_warnings};
  }
  append(reply.grants, wire.echo.grants);
  append(reply.exits, wire.echo.exits);
  append(reply.preemption_warnings, wire.echo.preemption_warnings);
  wire.echo = std::move(echo);
  wire.busy = false;
  wire.last_beat = now_;

  workload_.on_nodes(site, reply.updated_nodes);
  for (const auto& grant : reply.grants) workload_.on_grant(site, grant);
  for (const auto& exit : reply.exits) {
    workload_.on_exit(site, exit);
    sites_[site].started.erase(exit.container);
    if (exit.status != exit_status::kAborted && exit.status != exit_status::kPreempted)
      sites_[site].exits.erase(exit.container);
  }
  driver.allocator->replied(now_, site, reply);
}

void World::poll_nodes(Driver& driver, SiteId site, const std::vector<ContainerId>& held) {
  auto exits = manager(site).unsent(driver.id).exits;
  if (const auto& lost = driver.links[site].wire.held) append(exits, lost->exits);
  for (const auto& exit : exits) {
    // An aborted container's node is gone, or never heard of it.
    if (exit.status == exit_status::kAborted || sites_[site].dying.contains(exit.container)) continue;
    if (!std::ranges::binary_search(held, exit.container)) continue;
    workload_.on_exit(site, exit);
    driver.allocator->node_answered(now_, site, exit.container, exit);
  }
}

bool World::is_noisy(SiteId site, double Fault::* chance) {
  return now_ < sites_[site].noise_until && random_.chance(sites_[site].noise.*chance);
}

Duration World::latency(SiteId site) {
  return is_noisy(site, &Fault::late) ? kRoundTrip + up_to(sites_[site].noise.delay) : kRoundTrip;
}

}  // namespace raddle::sim
