#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "raddle/base/names.hpp"
#include "raddle/protocol/protocol.hpp"

namespace raddle {

/// Requests are served in the order of their keys.
struct RequestKey {
  std::int32_t priority = 0;
  AskId id = 0;

  auto operator<=>(const RequestKey&) const = default;
};

/// What a manager holds under one key.
struct Request {
  struct Row {
    std::int32_t count = 0;
    bool relax = true;
    bool is_rack = false;
  };

  Resources charge;  ///< What one container takes from its node.
  std::string label;
  Row anywhere;
  TextMap<Row> rows;  ///< Hosts and racks, each with a positive count.
  std::int32_t missed_offers = 0;
  std::optional<ConstrainedAsk> constrained;  ///< As it was first sent, if it is of that kind.

  [[nodiscard]] const Row* row(std::string_view name) const {
    const auto found = rows.find(name);
    return found == rows.end() ? nullptr : &found->second;
  }

  /// Whether a node that it does not name could get one of its containers.
  [[nodiscard]] bool is_wide() const { return anywhere.count > 0 && anywhere.relax; }
};

/// One application's requests, indexed so that a node meets only those that it could serve.
class RequestTable {
 public:
  /// Returns the request, after adding an empty one if there is none.
  Request& operator[](RequestKey key) { return requests_[key]; }

  /// Replaces a row. A count of 0 removes it, and for kAnywhere the whole request.
  void set_row(RequestKey key, const std::string& name, Request::Row row);

  /// Accounts for a grant: lowers kAnywhere and the rows in `used`. Other rows stay, as they do in YARN.
  void lower(RequestKey key, std::initializer_list<std::string_view> used);

  /// Forgets a request that has no rows.
  void drop_if_empty(RequestKey key);

  /// The first key after `previous` that is wide or names `host`.
  [[nodiscard]] std::optional<RequestKey> next_for(std::string_view host,
                                                   std::optional<RequestKey> previous) const;

  /// How many containers are still owed.
  [[nodiscard]] std::int64_t wanted() const { return wanted_; }
  [[nodiscard]] const std::map<RequestKey, Request>& all() const { return requests_; }

 private:
  void remove_row(RequestKey key, Request& request, std::string_view name);
  void file(RequestKey key, const Request& request);

  std::map<RequestKey, Request> requests_;
  std::set<RequestKey> wide_;
  TextMap<std::set<RequestKey>> by_host_;
  std::int64_t wanted_ = 0;
};

}  // namespace raddle
