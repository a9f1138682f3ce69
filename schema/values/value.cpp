#include "schema/values/value.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>

#include <arpa/inet.h>
#include <fmt/format.h>

#include "schema/bytes.hpp"
#include "schema/overloaded.hpp"
#include "schema/text.hpp"

namespace penstock {
namespace {

constexpr std::int64_t microseconds_per_day = to_microseconds(24, 0, 0);

std::int64_t parse_digits(std::string_view text, std::size_t offset, std::size_t count) {
  if (offset + count > text.size()) throw malformed_data_error("invalid date or time");
  std::int64_t number = 0;
  for (const char digit : text.substr(offset, count)) {
    if (digit < '0' || digit > '9') throw malformed_data_error("invalid date or time");
    number = (number * 10) + (digit - '0');
  }
  return number;
}

std::string format_enum_or_set(std::uint64_t number, const column_type& type) {
  if (type.kind == type_kind::enumeration) {
    if (number > type.enum_values.size()) throw malformed_data_error("ENUM index out of range");
    return number == 0 ? "" : type.enum_values[number - 1];
  }
  // The server prints a comma only after text, so a leading empty member leaves no trace.
  std::string members;
  for (std::size_t bit = 0; bit < std::min<std::size_t>(type.enum_values.size(), 64); ++bit) {
    if ((number >> bit & 1) != 0) members.append(members.empty() ? "" : ",").append(type.enum_values[bit]);
  }
  return members;
}

std::string format_bytes(std::string_view bytes, const column_type& type) {
  if (type.kind == type_kind::uuid) return format_uuid(bytes);
  if (type.kind == type_kind::inet4 || type.kind == type_kind::inet6) {
    std::array<char, INET6_ADDRSTRLEN> text{};
    return inet_ntop(type.kind == type_kind::inet4 ? AF_INET : AF_INET6, std::string(bytes).c_str(), text.data(),
                     text.size());
  }
  return std::string(bytes);
}

}  // namespace

std::optional<std::int32_t> datetime_value::to_unix_days() const {
  const std::chrono::year_month_day date{std::chrono::year(year), std::chrono::month(month), std::chrono::day(day)};
  if (year == 0 || !date.ok()) return std::nullopt;
  return static_cast<std::int32_t>(std::chrono::sys_days(date).time_since_epoch().count());
}

datetime_value datetime_value::from_unix_microseconds(std::int64_t microseconds) {
  const std::chrono::sys_days days{std::chrono::days(microseconds / microseconds_per_day)};
  const std::chrono::year_month_day date(days);
  return {.year = static_cast<std::uint16_t>(static_cast<int>(date.year())),
          .month = static_cast<std::uint8_t>(static_cast<unsigned>(date.month())),
          .day = static_cast<std::uint8_t>(static_cast<unsigned>(date.day())),
          .microseconds = microseconds % microseconds_per_day};
}

time_value parse_time(std::string_view text) {
  const bool negative = text.starts_with('-');
  if (negative) text.remove_prefix(1);
  const std::size_t colon = text.size() > 2 && text[2] == ':' ? 2 : 3;
  std::int64_t total =
      to_microseconds(parse_digits(text, 0, colon), parse_digits(text, colon + 1, 2), parse_digits(text, colon + 4, 2));
  if (const std::size_t start = colon + 7; text.size() > start) {
    const std::size_t count = std::min<std::size_t>(text.size() - start, 6);
    std::int64_t fraction = parse_digits(text, start, count);
    for (std::size_t i = count; i < 6; ++i) fraction *= 10;
    total += fraction;
  }
  return {negative ? -total : total};
}

datetime_value parse_datetime(std::string_view text) {
  return {.year = static_cast<std::uint16_t>(parse_digits(text, 0, 4)),
          .month = static_cast<std::uint8_t>(parse_digits(text, 5, 2)),
          .day = static_cast<std::uint8_t>(parse_digits(text, 8, 2)),
          .microseconds = text.size() > 10 ? parse_time(text.substr(11)).microseconds : 0};
}

std::string to_text(time_value duration, std::uint32_t scale) {
  const std::int64_t magnitude = std::abs(duration.microseconds);
  const std::int64_t seconds = magnitude / 1'000'000;
  const std::string text = fmt::format("{}{:02}:{:02}:{:02}.{:06}", duration.microseconds < 0 ? "-" : "",
                                       seconds / 3600, seconds / 60 % 60, seconds % 60, magnitude % 1'000'000);
  return text.substr(0, text.find('.') + (scale == 0 ? 0 : 1 + scale));
}

std::string to_text(const datetime_value& datetime, std::uint32_t scale, bool with_time) {
  const std::string date = fmt::format("{:04}-{:02}-{:02}", datetime.year, datetime.month, datetime.day);
  return with_time ? date + ' ' + to_text(time_value{datetime.microseconds}, scale) : date;
}

std::string to_text(const value& input, const column_type& type) {
  return std::visit(
      overloaded{
          [](std::monostate) { return std::string("NULL"); },
          [](std::int64_t number) { return std::to_string(number); },
          [&](std::uint64_t number) {
            return type.has_enum_values() ? format_enum_or_set(number, type) : std::to_string(number);
          },
          [&](double number) {
            return type.kind == type_kind::float32 ? fmt::format("{}", static_cast<float>(number))
                                                   : fmt::format("{}", number);
          },
          [&](const datetime_value& datetime) { return to_text(datetime, type.scale, type.kind != type_kind::date); },
          [&](time_value duration) { return to_text(duration, type.scale); },
          [&](std::string_view bytes) { return format_bytes(bytes, type); },
      },
      input);
}

}  // namespace penstock
