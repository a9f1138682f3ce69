#pragma once

#include <cstdint>
#include <string>

#include "schema/bytes.hpp"
#include "schema/values/value.hpp"

// MySQL's storage formats for decimals, dates and times. Each read function consumes one value, or throws
// malformed_data_error.
namespace penstock::mysql {

// Appends the digits, with no leading zeros and `scale` decimals.
void read_decimal(byte_reader& in, std::uint32_t precision, std::uint32_t scale, std::string& out);

datetime_value read_date(byte_reader& in);
datetime_value read_datetime(byte_reader& in, std::uint32_t scale);
datetime_value read_timestamp(byte_reader& in, std::uint32_t scale);
time_value read_time(byte_reader& in, std::uint32_t scale);

// The formats of tables created before MySQL 5.6.
datetime_value read_old_datetime(byte_reader& in);
datetime_value read_old_timestamp(byte_reader& in);
time_value read_old_time(byte_reader& in);

// With fractional seconds, from before MariaDB 10.1 or with mysql56_temporal_format = OFF. `scale` is 1 to 6.
datetime_value read_mariadb_datetime(byte_reader& in, std::uint32_t scale);
datetime_value read_mariadb_timestamp(byte_reader& in, std::uint32_t scale);
time_value read_mariadb_time(byte_reader& in, std::uint32_t scale);

// The 64-bit formats that binary JSON uses.
datetime_value unpack_datetime(std::int64_t packed);
time_value unpack_time(std::int64_t packed);

}  // namespace penstock::mysql
