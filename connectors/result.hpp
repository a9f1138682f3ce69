#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "schema/text.hpp"

namespace penstock {

// A row of a fully buffered result, in text format.
struct result_row {
  std::vector<std::optional<std::string>> cells;

  // These accessors return "", 0 and false for NULL.
  const std::string& operator[](std::size_t column) const {
    static const std::string empty;
    const auto& cell = cells.at(column);
    return cell ? *cell : empty;
  }
  [[nodiscard]] std::uint64_t get_number(std::size_t column) const {
    return parse_number<std::uint64_t>((*this)[column]).value_or(0);
  }
  [[nodiscard]] bool get_bool(std::size_t column) const { return is_one_of((*this)[column], "t 1 on"); }
};

using result_rows = std::vector<result_row>;

}  // namespace penstock
