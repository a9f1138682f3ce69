#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "schema/model/source_table.hpp"
#include "schema/model/target_table.hpp"
#include "schema/values/encoder.hpp"

namespace penstock {

// A value that owns its bytes.
class constant_value {
 public:
  // The value that MySQL stores for a column's literal default; without a default, NULL or the type's zero value. Empty
  // for an expression, and for a literal that the server would round or normalize.
  static std::optional<constant_value> from_default(const source_column& column);
  static constant_value from_value(value scalar) { return {scalar, std::nullopt}; }

  [[nodiscard]] value get() const { return bytes_ ? value(std::string_view(*bytes_)) : scalar_; }
  // The type of the column's constants: their text is UTF-8, whatever the column's character set.
  [[nodiscard]] static column_type get_type(const source_column& column);

 private:
  constant_value(value scalar, std::optional<std::string> bytes) : scalar_(scalar), bytes_(std::move(bytes)) {}
  static constant_value from_bytes(std::string bytes) { return {{}, std::move(bytes)}; }
  static std::optional<constant_value> from_text(std::string literal, const column_type& type, bool is_number);
  static constant_value get_zero_value(const column_type& type);

  value scalar_;
  std::optional<std::string> bytes_;
};

// The PostgreSQL literal for the value that value_encoder writes for `constant`. Empty if `type` cannot store it.
std::optional<std::string> format_postgres_literal(const constant_value& constant, const source_column& column,
                                                   const target_type& type, bool zero_date_as_null);

}  // namespace penstock
