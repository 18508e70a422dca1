#include "raddle/allocator/demand/formation.hpp"

#include <algorithm>

namespace raddle::allocation {

std::span<const Formation::Opening> Formation::open_at(std::int32_t stage) const {
  if (!by_stage_ || by_stage_->empty()) return {};
  return std::span(*by_stage_).first(stage + 1);
}

std::int32_t Formation::room_on(NodeId node, std::int32_t stage) const {
  std::int32_t most = is_free() ? kUnlimited : 0;
  for (const Opening& opening : open_at(stage)) {
    if (!opening.nodes.contains(node)) continue;
    std::int32_t room = kUnlimited;
    for (const Cap& cap : opening.caps) room = std::min(room, cap.most_on(node));
    most = std::max(most, room);
  }
  return most;
}

bool Formation::covers(NodeId node, std::int32_t stage) const {
  return is_free() ||
         std::ranges::any_of(open_at(stage), [&](const Opening& each) { return each.nodes.contains(node); });
}

std::span<const Cap> Formation::caps(std::int32_t stage) const {
  const auto openings = open_at(stage);
  return openings.empty() ? std::span<const Cap>() : openings.back().caps;
}

void Formation::add(NodeId node) {
  if (!by_stage_) return;
  for (Opening& opening : *by_stage_) {
    if (opening.is_one_region && !opening.nodes.contains(node)) opening.nodes = {};
    for (Cap& cap : opening.caps) cap.take(node);
  }
}

}  // namespace raddle::allocation
