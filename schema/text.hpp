#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// String operations for names, keywords and literals. Case conversion applies to ASCII letters only.
namespace penstock {

std::string to_lower(std::string_view text);
bool equal_ignoring_case(std::string_view left, std::string_view right);
std::string_view trim(std::string_view text);
std::vector<std::string> split(std::string_view text, char separator);
std::string to_hex(std::string_view bytes);
// `bytes` must have 16 bytes.
std::string format_uuid(std::string_view bytes);
// An odd number of digits is padded with a leading zero. Throws malformed_data_error on a non-hexadecimal character.
std::string from_hex(std::string_view digits);
// Whether `word` is one of the space-separated `words`, ignoring case.
bool is_one_of(std::string_view word, std::string_view words);

// Both ignore case.
template <class range>
bool has_name(const range& items, const std::string& name) {
  return std::ranges::any_of(items, [&](const auto& item) { return equal_ignoring_case(item.name, name); });
}

inline bool contains_name(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::any_of(names, [&](const std::string& other) { return equal_ignoring_case(other, name); });
}

// Parses all of `text`. Empty if it is not a number or is out of range.
template <class number>
std::optional<number> parse_number(std::string_view text) {
  number result{};
  const char* end = text.data() + text.size();
  const auto [parsed_end, error] = std::from_chars(text.data(), end, result);
  return error == std::errc{} && parsed_end == end ? std::optional(result) : std::nullopt;
}

// The results of `format_item` for each item, with `separator` between them.
template <class range, class function>
std::string join(const range& items, std::string_view separator, function format_item) {
  std::string result;
  std::string_view prefix;
  for (const auto& item : items) {
    result.append(prefix).append(format_item(item));
    prefix = separator;
  }
  return result;
}

template <class range>
std::string join(const range& items, std::string_view separator) {
  return join(items, separator, [](std::string_view item) { return item; });
}

}  // namespace penstock
