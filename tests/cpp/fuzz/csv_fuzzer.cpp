// Any bytes are refused at a line, or else give a sound listing. docs/development.md has the command.
// A table of nodes has the same rows and numbers, so this covers those too.

#include "raddle/inputs/blocks_csv.hpp"
#include "reader_checks.hpp"

namespace raddle::inputs {
namespace {

/// The header is the separator, and then a letter for each column: Block, Path, Offset, Length, length in
/// Kibibytes, Racks, a Single host, or Hosts. Others are ignored. There is a column of hosts in any case.
std::pair<TableShape, BlockColumns> layout_of(Text header) {
  constexpr Text kSeparators = ",;\t|";
  TableShape shape{.separator =
                       header.empty() || !has(kSeparators, header.substr(0, 1)) ? ',' : header.front()};
  BlockColumns columns;
  take(header, 1);
  for (const char letter : std::string(header) + (header.find_first_of("HS") == kNowhere ? "H" : "")) {
    const auto at = shape.headings.size();
    shape.headings.emplace_back(1, letter);
    columns.units.emplace_back(letter == 'K' ? "k" : "");
    if (letter == 'B') columns.block = at;
    if (letter == 'P') columns.path = at;
    if (letter == 'O') columns.offset = at;
    if (letter == 'L' || letter == 'K') columns.length = at;
    if (letter == 'R') columns.racks.push_back(at);
    if (letter == 'H' || letter == 'S') columns.hosts.push_back(at);
  }
  columns.row_is_replica = has(header, "S");
  shape.least = columns.hosts.front() + 1;
  shape.last_is_list = shape.headings.back() == "H";
  return {shape, columns};
}

}  // namespace
}  // namespace raddle::inputs

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace raddle::inputs;
  constexpr std::size_t kLongestHeader = 9;
  const Text text(data, size);
  const auto layout = layout_of(text.substr(0, std::min(text.find('\n'), kLongestHeader)));
  read_both_ways(text, [&](Vocabulary& vocabulary) {
    return BlocksCsvReader(layout.first, layout.second, vocabulary, kFuzzedGap);
  });
  return 0;
}
