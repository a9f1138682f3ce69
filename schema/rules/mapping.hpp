#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "schema/model/names.hpp"

namespace penstock {

struct mapping_node;

// A compiled `mapping` expression, which computes a target name from a source name.
class mapping {
 public:
  // Throws usage_error that shows the position of a syntax error.
  explicit mapping(std::string_view text);

  // Returns {schema, table} or {database, schema, table}. Throws usage_error if the result is neither.
  [[nodiscard]] std::vector<std::string> get_target(const source_name& name) const;

 private:
  std::shared_ptr<const mapping_node> root_;
};

// Returns the line of `text` that contains `offset`, and a second line with a caret at that position.
std::string format_error_position(std::string_view text, std::size_t offset);

}  // namespace penstock
