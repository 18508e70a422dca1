#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "raddle/allocator/events.hpp"
#include "raddle/allocator/settings.hpp"
#include "raddle/cluster/cluster.hpp"

namespace raddle::allocation {

/// The rungs of the locality ladder. Narrower asks are served first.
enum class Rung : std::uint8_t { kPlanned, kNearby, kAnywhere };

/// What a set of waiting workers has in common, so that one ask can serve any of them.
struct Cohort {
  Rung rung = Rung::kAnywhere;
  std::int32_t stage = 0;  ///< Of the constraint's timed fallback.

  // Retries stay away from every host where the group has lately failed, or else from their own.
  bool avoids_suspects = false;
  std::vector<NodeId> avoided;

  auto operator<=>(const Cohort&) const = default;
};

/// Where a part of a cohort is asked for: one partition of one site.
struct Destination {
  Cohort cohort;
  SiteId site = 0;
  std::string label;
  NodeId host = kNoNode;  ///< A constrained ask can name only one planned host, so each is a destination.

  auto operator<=>(const Destination&) const = default;
};

/// The count asked for on a node or a rack.
struct Row {
  std::int32_t place = 0;
  std::int32_t count = 0;
  bool relax = true;
};

/// How many containers a request is for, and where they may be. Rows are sorted by node or rack.
struct Shape {
  enum class Form : std::uint8_t {
    kExact,   ///< So many on each host: the host rows add up to the total.
    kListed,  ///< The total, anywhere within the rows.
    kOpen,    ///< The total, anywhere. Rows are preferences, sent once.
  };

  Form form = Form::kOpen;
  std::int32_t total = 0;
  std::vector<Row> hosts;
  std::vector<Row> racks;
  std::optional<Constraint> server_constraint;  ///< Set for a ConstrainedAsk, whose form is kOpen.
};

/// All that one group wants of one site.
using Wanted = std::map<Destination, Shape>;

/// Tracks one group's requests at one manager: what the manager holds, and what it should be told next.
///
/// YARN's counts are absolute while its grants are in flight, so a count that is raised is served twice.
/// The book therefore only lowers counts, and asks for more under a fresh id.
class AskBook {
 public:
  /// `spec` must outlive the book.
  AskBook(GroupId group, const GroupSpec& spec) : group_(group), spec_(&spec) {}

  /// Changes as little as it can for the keys to add up to `wanted`. `serial` numbers new keys.
  void match(const Wanted& wanted, const Cluster& cluster, std::int64_t& serial);

  /// Takes a grant off the request's counts, as the manager has. Returns the request's cohort, if it still
  /// exists.
  std::optional<Cohort> granted(AskId id, NodeId node, const Cluster& cluster);

  /// Cancels the keys, whether or not the manager still has them.
  void cancel_all();

  /// Cancels the keys that name the node, because its name or its rack is no longer what they say.
  void cancel_naming(NodeId node);

  [[nodiscard]] bool has_news() const;

  /// Adds the changes to `call`, and from then on takes the manager to hold them.
  void write(const Cluster& cluster, Call& call);

  /// Adds to `call` what would cancel every key that the manager may hold. The book stays as it is.
  void write_cancellations(Call& call) const;

  [[nodiscard]] bool empty() const { return keys_.empty(); }
  [[nodiscard]] bool has_key(AskId id) const { return keys_.contains(id); }
  [[nodiscard]] bool is_constrained() const;

  /// Counts the containers that are requested and not yet granted, in all or at one destination.
  [[nodiscard]] std::int32_t owed(const Destination* at = nullptr) const;

 private:
  struct Key {
    Destination destination;
    Shape wanted;
    std::optional<Shape> held;  ///< None until it has been sent.

    /// A lowered count can cross a grant and revive the key, so such a key is cancelled when it is spent.
    bool amended = false;
    bool changed = true;
  };

  void match_at(const Destination& destination, const Shape& shape, const std::vector<Key*>& keys,
                const Cluster& cluster, std::int64_t& serial);
  void close_spent_keys();

  GroupId group_;
  const GroupSpec* spec_;
  std::map<AskId, Key> keys_;
};

/// The strict rack rows that YARN needs above these host rows, each with their sum, up to `total`.
std::vector<Row> racks_above(const std::vector<Row>& hosts, std::int32_t total, const Cluster& cluster);

}  // namespace raddle::allocation
