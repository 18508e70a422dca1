#include "raddle/cluster/node.hpp"

#include <algorithm>

namespace raddle {

Resources SiteRules::charge_for(const Resources& size) const {
  Resources raised = size;
  for (const auto& [kind, least] : minimum) raised[kind] = std::max(amount(size, kind), least);
  Resources charge;
  for (const auto& [kind, wanted] : raised) {
    const auto step = std::max<std::int64_t>(1, amount(increment, kind));
    auto rounded = (wanted + step - 1) / step * step;
    if (maximum.contains(kind) && admits(size)) rounded = std::min(rounded, amount(maximum, kind));
    if (rounded != 0 && (!enforced || std::ranges::find(*enforced, kind) != enforced->end()))
      charge[kind] = rounded;
  }
  return charge;
}

bool SiteRules::admits(const Resources& size) const {
  return std::ranges::all_of(maximum,
                             [&](const auto& most) { return amount(size, most.first) <= most.second; });
}

bool SiteRules::lends(const std::string& label) const {
  return default_label.empty() && std::ranges::find(shared_labels, label) != shared_labels.end();
}

bool SiteRules::is_borrowed(const std::string& label, const std::set<std::string>& named) const {
  return lends(label) && !(named.contains(label) && may_use(label));
}

bool SiteRules::may_use(const std::string& label) const {
  return label.empty() || !labels || std::ranges::find(*labels, label) != labels->end();
}

}  // namespace raddle
