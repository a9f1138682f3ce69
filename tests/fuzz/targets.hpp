#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace penstock::testing {

// Each target accepts arbitrary bytes. It catches the exceptions that its parser documents, and propagates any other.
const std::map<std::string, void (*)(std::string_view)>& get_fuzz_targets();

// The lines of tests/fuzz/corpus/NAME.txt, or the bytes of those of NAME.hex.
std::vector<std::string> read_fuzz_seeds(const std::string& name);

}  // namespace penstock::testing
