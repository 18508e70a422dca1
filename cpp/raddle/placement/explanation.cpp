#include "raddle/placement/explanation.hpp"

namespace raddle {

std::string describe(const Explanation& explanation) {
  std::string text = std::to_string(explanation.placed) + " of " + std::to_string(explanation.wanted);
  if (explanation.awaits_grants) {
    text += explanation.wanted == 1 ? " worker has a container" : " workers have a container";
  } else {
    text += explanation.wanted == 1 ? " worker fits" : " workers fit";
  }
  if (explanation.nodes == 0) {
    text += ": the cluster has no nodes";
  } else if (!explanation.reasons.empty()) {
    text += ": of " + std::to_string(explanation.nodes) + (explanation.nodes == 1 ? " node" : " nodes");
    for (const auto& [reason, nodes] : explanation.reasons) text += ", " + describe(reason, nodes);
  }
  for (const auto& note : explanation.notes) text += "\n" + note;
  return text;
}

}  // namespace raddle
