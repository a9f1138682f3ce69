#pragma once

#include <string>
#include <string_view>

namespace penstock {

// Whether PostgreSQL's json type accepts `text`. With `for_jsonb`, unpaired surrogates are rejected too.
bool is_json(std::string_view text, bool for_jsonb);
// Returns `text` as a JSON string literal.
std::string quote_json_string(std::string_view text);
// Replaces each \u0000, which jsonb rejects, with U+2400. Returns whether there was one.
bool replace_escaped_nul(std::string& json);

}  // namespace penstock
