#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>

#include "schema/bytes.hpp"

namespace penstock {

// A decimal number without exponent, leading zeros or trailing zeros. It points into the parsed text.
struct decimal_digits {
  bool negative = false;
  std::string_view whole;
  std::string_view fraction;

  static std::optional<decimal_digits> parse(std::string_view text);

  bool operator==(const decimal_digits&) const = default;
  std::strong_ordering operator<=>(const decimal_digits& other) const;

  // Appends the number in the binary format of PostgreSQL's numeric, with display scale `scale`.
  void append_numeric(std::size_t scale, byte_buffer& out) const;
};

// The shortest text without an exponent that parses back to `number`.
std::string format_plain_notation(double number, bool single_precision);

}  // namespace penstock
