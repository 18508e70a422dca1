#include "raddle/placement/freedom.hpp"

#include <numeric>
#include <utility>

namespace raddle {

std::vector<Cap> caps_of(const Evaluator& evaluator, const TagCounts& tags) {
  std::vector<Cap> caps;
  for (const SharedDomains& domains : evaluator.own_scopes())
    caps.push_back({domains, evaluator.room_in(*domains, tags)});
  return caps;
}

void Freedom::limit(Cap cap) {
  for (NodeId node = 0; node < std::ssize(on_node); ++node)
    on_node[node] = std::min(on_node[node], cap.most_on(node));
  caps.push_back(std::move(cap));
}

std::int64_t Freedom::room() const {
  if (caps.empty()) return std::reduce(on_node.begin(), on_node.end(), std::int64_t{0});
  return room_by(Domains(std::vector<DomainId>(on_node.size()), 1)).front();
}

std::vector<std::int64_t> Freedom::room_by(const Domains& parts) const {
  std::vector<std::int64_t> least(parts.size());
  for (NodeId node = 0; node < parts.node_count(); ++node) least[parts.of(node)] += on_node[node];
  for (const Cap& cap : caps) {
    const Domains cells = Domains::crossing(parts, *cap.domains);
    std::vector<std::int64_t> in_cell(cells.size());
    std::vector<std::int64_t> within_room(parts.size());
    std::vector<std::int64_t> beyond(parts.size());  // Domains that could take an extra.
    for (NodeId node = 0; node < parts.node_count(); ++node) {
      const std::int64_t room = cap.room[cap.domains->of(node)];
      if (room < 0) continue;
      const auto before = in_cell[cells.of(node)];
      const auto after = in_cell[cells.of(node)] += on_node[node];
      within_room[parts.of(node)] += std::min(after, room) - std::min(before, room);
      if (before <= room && after > room) ++beyond[parts.of(node)];
    }
    for (DomainId part = 0; part < parts.size(); ++part)
      least[part] =
          std::min(least[part], within_room[part] + std::min<std::int64_t>(beyond[part], cap.extras));
  }
  return least;
}

}  // namespace raddle
