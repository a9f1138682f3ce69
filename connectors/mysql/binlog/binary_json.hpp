#pragma once

#include <string>
#include <string_view>

// Converts MySQL's binary JSON to the text that a SELECT returns. Both functions append to `out`, and throw
// malformed_data_error.
namespace penstock::mysql {

void print_binary_json(std::string_view document, std::string& out);
// Prints `document` with the `changes` of a partial update applied.
void print_patched_json(std::string_view document, std::string_view changes, std::string& out);

}  // namespace penstock::mysql
