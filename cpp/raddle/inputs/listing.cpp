#include "raddle/inputs/listing.hpp"

#include "raddle/base/error.hpp"

namespace raddle::inputs {

void ListingBuilder::add_block(std::int32_t file, std::uint64_t offset, std::optional<std::uint64_t> length) {
  if (size() == kMaxBlocks)
    throw InputError("there are more blocks than the limit of " + with_commas(kMaxBlocks));
  if (offset >= kTooManyBytes || length >= kTooManyBytes)
    refuse_extent(std::to_string(offset), length ? std::optional(std::to_string(*length)) : std::nullopt);
  starts_.push_back(starts_.back());
  files_.push_back(file);
  offsets_.push_back(static_cast<std::int64_t>(offset));
  lengths_.push_back(length ? static_cast<std::int64_t>(*length) : kUnknown);
}

void ListingBuilder::add_part(std::int32_t location, std::uint64_t bytes) {
  held_.pad(replicas_.size(), kUnknown);
  held_.push_back(static_cast<std::int64_t>(bytes));
  add_replica(location);
}

Listing ListingBuilder::finish() {
  if (!held_.empty()) held_.pad(replicas_.size(), kUnknown);
  return {starts_.finish(),  replicas_.finish(), files_.finish(), offsets_.finish(),
          lengths_.finish(), held_.finish(),     paths_.finish()};
}

std::int32_t ListingBuilder::location_on_rack(Text place, Text rack) {
  spelling_.assign(place).append("\n").append(rack);  // No place holds a line end.
  const auto known = spellings_.find(spelling_);
  return known ? *known : learn(spelling_, place, rack);
}

std::int32_t ListingBuilder::learn(Text spelling, Text place, Text rack) {
  const auto number = vocabulary_.location(place, rack);
  spellings_.add(spelling, number);
  return number;
}

void refuse_extent(const std::string& offset, const std::optional<std::string>& length) {
  throw InputError("offset and length must be from 0 to 2**63, got " + offset + " and " +
                   length.value_or("None"));
}

}  // namespace raddle::inputs
