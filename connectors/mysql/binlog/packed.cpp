#include "connectors/mysql/binlog/packed.hpp"

#include <array>
#include <cstdlib>

namespace penstock::mysql {
namespace {

constexpr int fraction_bits = 24;
constexpr std::array<std::int64_t, 7> microseconds_by_scale{1'000'000, 100'000, 10'000, 1000, 100, 10, 1};

std::size_t get_fraction_byte_count(std::uint32_t scale) {
  if (scale > 6) throw malformed_data_error("fractional seconds precision above 6");
  return (scale + 1) / 2;
}

// The microseconds per unit of a fraction that is stored in `bytes` bytes.
std::int64_t get_fraction_unit(std::size_t bytes) {
  static constexpr std::array<std::int64_t, 4> units{0, 10'000, 100, 1};
  return units.at(bytes);
}

std::int64_t read_fraction(byte_reader& in, std::uint32_t scale) {
  const std::size_t bytes = get_fraction_byte_count(scale);
  return static_cast<std::int64_t>(in.read_big_endian(bytes)) * get_fraction_unit(bytes);
}

datetime_value make_datetime(std::uint64_t year, std::uint64_t month, std::uint64_t day, std::int64_t microseconds) {
  return {static_cast<std::uint16_t>(year), static_cast<std::uint8_t>(month), static_cast<std::uint8_t>(day),
          microseconds};
}

datetime_value convert_unix_time(std::uint64_t seconds, std::int64_t fraction) {
  if (seconds == 0 && fraction == 0) return {};
  return datetime_value::from_unix_microseconds((static_cast<std::int64_t>(seconds) * 1'000'000) + fraction);
}

std::int64_t convert_decimal_time(std::int64_t hhmmss) {
  return to_microseconds(hhmmss / 10000, hhmmss / 100 % 100, hhmmss % 100);
}

}  // namespace

// Each group of nine digits takes four bytes; the partial groups at either end take fewer. The first bit is set in a
// positive number. In a negative number, all bits are inverted.
void read_decimal(byte_reader& in, std::uint32_t precision, std::uint32_t scale, std::string& out) {
  static constexpr std::array<std::size_t, 10> bytes_for_digits{0, 1, 1, 2, 2, 3, 3, 4, 4, 4};
  if (precision == 0 || scale > precision || in.empty()) throw malformed_data_error("corrupt DECIMAL value");
  const bool is_negative = (in.get_remaining()[0] & 0x80) == 0;
  bool is_first = true;
  const auto read_group = [&](std::uint32_t digits) {
    if (digits == 0) return;
    const std::size_t bits = 8 * bytes_for_digits.at(digits);
    std::uint64_t group = in.read_big_endian(bits / 8);
    if (std::exchange(is_first, false)) group ^= std::uint64_t{1} << (bits - 1);
    if (is_negative) group ^= (std::uint64_t{1} << bits) - 1;
    out.resize(out.size() + digits);
    for (auto digit = out.rbegin(); digit != out.rbegin() + digits; ++digit, group /= 10)
      *digit = static_cast<char>('0' + (group % 10));
  };
  if (is_negative) out += '-';
  const std::size_t start = out.size();
  out += '0';
  const std::uint32_t integer_digit_count = precision - scale;
  read_group(integer_digit_count % 9);
  for (std::uint32_t i = 0; i < integer_digit_count / 9; ++i) read_group(9);
  out.erase(start, std::min(out.find_first_not_of('0', start), out.size() - 1) - start);
  if (scale > 0) out += '.';
  for (std::uint32_t i = 0; i < scale / 9; ++i) read_group(9);
  read_group(scale % 9);
}

datetime_value read_date(byte_reader& in) {
  const std::uint64_t bits = in.read_little_endian(3);
  return make_datetime(bits >> 9, bits >> 5 & 15, bits & 31, 0);
}

datetime_value unpack_datetime(std::int64_t packed) {
  const std::uint64_t day_bits = static_cast<std::uint64_t>(packed) >> (fraction_bits + 17);
  const std::uint64_t months = day_bits >> 5;
  const std::int64_t time_bits = packed & ((std::int64_t{1} << (fraction_bits + 17)) - 1);
  return make_datetime(months / 13, months % 13, day_bits & 31, unpack_time(time_bits).microseconds);
}

time_value unpack_time(std::int64_t packed) {
  const std::uint64_t magnitude =
      packed < 0 ? 0 - static_cast<std::uint64_t>(packed) : static_cast<std::uint64_t>(packed);
  const auto time_bits = static_cast<std::int64_t>(magnitude >> fraction_bits);
  const std::int64_t total = to_microseconds(time_bits >> 12 & 1023, time_bits >> 6 & 63, time_bits & 63) +
                             static_cast<std::int64_t>(magnitude & 0xFFFFFF);
  return {packed < 0 ? -total : total};
}

datetime_value read_datetime(byte_reader& in, std::uint32_t scale) {
  datetime_value result =
      unpack_datetime(static_cast<std::int64_t>((in.read_big_endian(5) & 0x7FFFFFFFFF) << fraction_bits));
  result.microseconds += read_fraction(in, scale);
  return result;
}

datetime_value read_timestamp(byte_reader& in, std::uint32_t scale) {
  const std::uint64_t seconds = in.read_big_endian(4);
  return convert_unix_time(seconds, read_fraction(in, scale));
}

// The time of day and the fraction form one signed number, stored with a bias.
time_value read_time(byte_reader& in, std::uint32_t scale) {
  const std::size_t bytes = get_fraction_byte_count(scale);
  const std::int64_t number =
      static_cast<std::int64_t>(in.read_big_endian(3 + bytes)) - (std::int64_t{0x800000} << (8 * bytes));
  const std::int64_t magnitude = std::abs(number);
  const std::int64_t fraction = (magnitude & ((std::int64_t{1} << (8 * bytes)) - 1)) * get_fraction_unit(bytes);
  const std::int64_t total = unpack_time(magnitude >> (8 * bytes) << fraction_bits).microseconds + fraction;
  return {number < 0 ? -total : total};
}

datetime_value read_old_datetime(byte_reader& in) {
  const std::uint64_t digits = in.read_little_endian(8);
  const std::uint64_t date = digits / 1'000'000;
  return make_datetime(date / 10000, date / 100 % 100, date % 100,
                       convert_decimal_time(static_cast<std::int64_t>(digits % 1'000'000)));
}

datetime_value read_old_timestamp(byte_reader& in) { return convert_unix_time(in.read_little_endian(4), 0); }

time_value read_old_time(byte_reader& in) { return {convert_decimal_time(in.read_signed_little_endian(3))}; }

// A count of fractional units, in a calendar of 13 months of 32 days.
datetime_value read_mariadb_datetime(byte_reader& in, std::uint32_t scale) {
  static constexpr std::array<std::size_t, 7> bytes_by_scale{5, 6, 6, 7, 7, 7, 8};
  constexpr auto microseconds_per_day = static_cast<std::uint64_t>(to_microseconds(24, 0, 0));
  const std::uint64_t microseconds =
      in.read_big_endian(bytes_by_scale.at(scale)) * static_cast<std::uint64_t>(microseconds_by_scale.at(scale));
  const std::uint64_t days = microseconds / microseconds_per_day;
  return {static_cast<std::uint16_t>(days / 32 / 13), static_cast<std::uint8_t>(days / 32 % 13),
          static_cast<std::uint8_t>(days % 32), static_cast<std::int64_t>(microseconds % microseconds_per_day)};
}

datetime_value read_mariadb_timestamp(byte_reader& in, std::uint32_t scale) {
  const std::uint64_t seconds = in.read_big_endian(4);
  const auto fraction = static_cast<std::int64_t>(in.read_big_endian((scale + 1) / 2));
  return convert_unix_time(seconds, fraction * microseconds_by_scale.at(scale));
}

// A count of fractional units since -839:00:00.
time_value read_mariadb_time(byte_reader& in, std::uint32_t scale) {
  static constexpr std::array<std::size_t, 7> bytes_by_scale{3, 4, 4, 5, 5, 5, 6};
  const auto unit_count = static_cast<std::int64_t>(in.read_big_endian(bytes_by_scale.at(scale)));
  return {(unit_count * microseconds_by_scale.at(scale)) - to_microseconds(839, 0, 0)};
}

}  // namespace penstock::mysql
