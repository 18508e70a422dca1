// Any bytes are refused at a line, or else give a sound listing. docs/development.md has the command.

#include "raddle/inputs/fsck.hpp"
#include "reader_checks.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace raddle::inputs;
  read_both_ways({data, size}, [](Vocabulary& vocabulary) { return FsckReader(vocabulary, kFuzzedGap); });
  return 0;
}
