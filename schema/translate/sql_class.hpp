#pragma once

#include <cstdint>

namespace penstock {

// The type family of a translated expression. The numeric members are in MySQL's promotion order, and `instant` is
// timestamptz. Values are stored in view records, under the names in stored_format.cpp.
enum class sql_class : std::uint8_t {
  null,
  boolean,
  integer,
  decimal,
  real,
  text,
  bytes,
  date,
  datetime,
  instant,
  time,
  json,
  other,
};

}  // namespace penstock
