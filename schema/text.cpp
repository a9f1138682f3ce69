#include "schema/text.hpp"

#include <algorithm>
#include <iterator>
#include <ranges>

#include <boost/algorithm/hex.hpp>

#include "schema/bytes.hpp"

namespace penstock {
namespace {

char to_lower_ascii(char character) {
  return character >= 'A' && character <= 'Z' ? static_cast<char>(character - 'A' + 'a') : character;
}

}  // namespace

std::string to_lower(std::string_view text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), to_lower_ascii);
  return result;
}

bool equal_ignoring_case(std::string_view left, std::string_view right) {
  return std::ranges::equal(left, right, {}, to_lower_ascii, to_lower_ascii);
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view whitespace = " \t\r\n";
  const auto first = text.find_first_not_of(whitespace);
  return first == std::string_view::npos ? "" : text.substr(first, text.find_last_not_of(whitespace) - first + 1);
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (const auto part : std::views::split(text, separator)) parts.emplace_back(std::string_view(part));
  return parts;
}

std::string to_hex(std::string_view bytes) {
  std::string digits;
  boost::algorithm::hex_lower(bytes.begin(), bytes.end(), std::back_inserter(digits));
  return digits;
}

std::string format_uuid(std::string_view bytes) {
  return to_hex(bytes).insert(20, "-").insert(16, "-").insert(12, "-").insert(8, "-");
}

std::string from_hex(std::string_view digits) {
  try {
    return boost::algorithm::unhex(std::string(digits.size() % 2, '0').append(digits));
  } catch (const boost::algorithm::hex_decode_error&) {
    throw malformed_data_error("invalid hexadecimal digit");
  }
}

bool is_one_of(std::string_view word, std::string_view words) {
  return std::ranges::any_of(std::views::split(words, ' '),
                             [&](auto candidate) { return equal_ignoring_case(word, std::string_view(candidate)); });
}

}  // namespace penstock
