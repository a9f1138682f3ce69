#pragma once

#include <algorithm>
#include <span>

#include "connectors/mysql/binlog/row_decoder.hpp"

// Tests on row images, which omit columns unless binlog_row_image is FULL.
namespace penstock {

inline constexpr const char* missing_values_cause =
    "its row images omit required columns (binlog_row_image is not FULL)";

inline bool has_columns(const mysql::row_image& row, std::span<const std::size_t> columns) {
  return row.is_complete || std::ranges::all_of(columns, [&](std::size_t i) { return row.present[i] != 0; });
}

inline bool may_differ(const mysql::row_image& before, const mysql::row_image& after, std::size_t column) {
  return after.present[column] != 0 && (before.present[column] == 0 || before.values[column] != after.values[column]);
}

inline bool any_may_differ(const mysql::row_image& before, const mysql::row_image& after,
                           std::span<const std::size_t> columns) {
  return std::ranges::any_of(columns, [&](std::size_t i) { return may_differ(before, after, i); });
}

}  // namespace penstock
