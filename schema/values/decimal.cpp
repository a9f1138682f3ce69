#include "schema/values/decimal.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>

namespace penstock {

std::optional<decimal_digits> decimal_digits::parse(std::string_view text) {
  decimal_digits number{.negative = text.starts_with('-')};
  if (number.negative || text.starts_with('+')) text.remove_prefix(1);
  const auto is_digit = [](char character) { return character >= '0' && character <= '9'; };
  number.whole = std::string_view(text.begin(), std::ranges::find_if_not(text, is_digit));
  text.remove_prefix(number.whole.size());
  if (text.starts_with('.')) number.fraction = text.substr(1);
  if (!text.empty() && (text[0] != '.' || !std::ranges::all_of(number.fraction, is_digit))) return std::nullopt;
  if (number.whole.empty() && number.fraction.empty()) return std::nullopt;
  while (number.whole.starts_with('0')) number.whole.remove_prefix(1);
  while (number.fraction.ends_with('0')) number.fraction.remove_suffix(1);
  if (number.whole.empty() && number.fraction.empty()) number.negative = false;
  return number;
}

std::strong_ordering decimal_digits::operator<=>(const decimal_digits& other) const {
  if (negative != other.negative) return negative ? std::strong_ordering::less : std::strong_ordering::greater;
  std::strong_ordering magnitude = whole.size() <=> other.whole.size();
  if (std::is_eq(magnitude)) magnitude = whole <=> other.whole;
  if (std::is_eq(magnitude)) magnitude = fraction <=> other.fraction;
  return negative ? 0 <=> magnitude : magnitude;
}

void decimal_digits::append_numeric(std::size_t scale, byte_buffer& out) const {
  constexpr std::int16_t negative_sign = 0x4000;
  constexpr std::size_t header_bytes = 8;
  const std::size_t start = out.size();
  out.extend(header_bytes);

  // Base-10000 digits, aligned at the decimal point. Leading and trailing zero groups are omitted, as PostgreSQL does.
  auto weight = static_cast<int>((whole.size() + 3) / 4) - 1;
  int group = 0;
  std::size_t digit_count = (4 - (whole.size() % 4)) % 4;
  std::size_t end = out.size();
  const auto append_digit = [&](char digit) {
    group = (group * 10) + (digit - '0');
    if (++digit_count % 4 != 0) return;
    if (group == 0 && end == start + header_bytes) {
      --weight;
      return;
    }
    out.append_big_endian(static_cast<std::int16_t>(group));
    if (std::exchange(group, 0) != 0) end = out.size();
  };
  std::ranges::for_each(whole, append_digit);
  std::ranges::for_each(fraction, append_digit);
  while (digit_count % 4 != 0) append_digit('0');
  out.truncate(end);

  const std::size_t group_count = (end - start - header_bytes) / 2;
  out.set_big_endian(start, static_cast<std::int16_t>(group_count));
  out.set_big_endian(start + 2, static_cast<std::int16_t>(group_count == 0 ? 0 : weight));
  out.set_big_endian<std::int16_t>(start + 4, negative && group_count != 0 ? negative_sign : 0);
  out.set_big_endian(start + 6, static_cast<std::int16_t>(scale));
}

std::string format_plain_notation(double number, bool single_precision) {
  std::array<char, 400> text{};
  char* const end = text.data() + text.size();
  const auto result = single_precision
                          ? std::to_chars(text.data(), end, static_cast<float>(number), std::chars_format::fixed)
                          : std::to_chars(text.data(), end, number, std::chars_format::fixed);
  return {text.data(), result.ptr};
}

}  // namespace penstock
