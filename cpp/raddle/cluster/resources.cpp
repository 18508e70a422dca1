#include "raddle/cluster/resources.hpp"

namespace raddle {

Resources::Resources(std::initializer_list<Entry> entries) {
  for (const auto& [kind, amount] : entries) emplace(kind, amount);
}

std::int64_t& Resources::emplace(std::string_view kind, std::int64_t amount) {
  const auto at = std::ranges::count_if(*this, [&](const Entry& entry) { return entry.first < kind; });
  if (contains(kind)) return (many_.empty() ? few_.at(at) : many_[at]).second;
  if (size() < few_.size()) {
    std::shift_right(few_.begin() + at, few_.begin() + ++few_count_, 1);
    return (few_.at(at) = {std::string(kind), amount}).second;
  }
  if (many_.empty()) many_.assign(few_.begin(), few_.end());
  return many_.emplace(many_.begin() + at, kind, amount)->second;
}

std::int64_t amount(const Resources& resources, std::string_view kind) {
  const auto* found = resources.find(kind);
  return found == resources.end() ? 0 : found->second;
}

std::string describe(std::string_view kind, std::int64_t amount) {
  if (kind == kMemory) {
    return amount % 1024 == 0 ? std::to_string(amount / 1024) + " GiB" : std::to_string(amount) + " MiB";
  }
  // A cluster may have a kind with one of these names, which would read as the singular of ours.
  if (kind == "core" || kind == "gpu" || kind == "fpga") {
    const std::string name(kind);
    return std::to_string(amount) + " of \"" + name + "\" (not the kind \"" + name + "s\")";
  }
  if (amount == 1 && (kind == kCores || kind == "gpus")) kind.remove_suffix(1);
  return std::to_string(amount) + " " + std::string(kind);
}

std::string describe(const Resources& resources) {
  std::string text;
  const auto append = [&](std::string_view kind) {
    if (const auto held = amount(resources, kind)) text += (text.empty() ? "" : ", ") + describe(kind, held);
  };
  append(kCores);
  append(kMemory);
  for (const auto& [kind, _] : resources) {
    if (kind != kCores && kind != kMemory) append(kind);
  }
  return text.empty() ? "nothing" : text;
}

}  // namespace raddle
