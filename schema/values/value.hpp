#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "schema/model/source_table.hpp"

namespace penstock {

// A DATE, DATETIME or TIMESTAMP (in UTC). MySQL allows zero in any part, and day 31 in any month.
struct datetime_value {
  std::uint16_t year = 0;
  std::uint8_t month = 0;
  std::uint8_t day = 0;
  std::int64_t microseconds = 0;  // since midnight

  auto operator<=>(const datetime_value&) const = default;
  [[nodiscard]] bool is_zero() const { return *this == datetime_value{}; }
  // Days since 1970-01-01; empty for an invalid date.
  [[nodiscard]] std::optional<std::int32_t> to_unix_days() const;
  static datetime_value from_unix_microseconds(std::int64_t microseconds);
};

struct time_value {
  std::int64_t microseconds = 0;

  auto operator<=>(const time_value&) const = default;
};

// One MySQL value, the same from a SELECT and from the binlog. The column's type determines the alternative:
//   int64_t      signed integers and YEAR
//   uint64_t     unsigned integers, BIT, an ENUM's number, a SET's mask
//   double       FLOAT and DOUBLE
//   string_view  DECIMAL as digits, text in the column's charset, JSON as text, bytes, UUID and INET in network order
// A string_view points into a buffer that the producer of the value owns.
using value =
    std::variant<std::monostate, std::int64_t, std::uint64_t, double, datetime_value, time_value, std::string_view>;

inline bool is_null(const value& input) { return std::holds_alternative<std::monostate>(input); }

constexpr std::int64_t to_microseconds(std::int64_t hours, std::int64_t minutes, std::int64_t seconds) {
  return ((((hours * 60) + minutes) * 60) + seconds) * 1'000'000;
}

// Both parse MySQL's output format, and throw malformed_data_error on other text.
datetime_value parse_datetime(std::string_view text);
time_value parse_time(std::string_view text);

// Both print `scale` digits of the fraction.
std::string to_text(const datetime_value& datetime, std::uint32_t scale, bool with_time);
std::string to_text(time_value duration, std::uint32_t scale);
// Formats a non-NULL value approximately as MySQL does. Text keeps its character set; binary values are unchanged.
std::string to_text(const value& input, const column_type& type);

}  // namespace penstock
