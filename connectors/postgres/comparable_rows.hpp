#pragma once

#include "connectors/postgres/field_arrays.hpp"
#include "connectors/postgres/row_statements.hpp"

namespace penstock::postgres {

// Normalizes target rows and encoded source rows so that equal rows have equal bytes. Fields that the server
// normalizes, such as jsonb, are replaced by their server-side text; all others are unchanged.
class comparable_rows {
 public:
  // `ignores_point_zero` makes JSON 1.0 equal to 1, because MySQL 5.7 returns both as 1.
  comparable_rows(field_list fields, bool ignores_point_zero);

  [[nodiscard]] bool needs_server() const { return !normalized_fields_.empty(); }

  // A select list that returns target rows in normalized form.
  [[nodiscard]] std::string build_select_list() const;

  // Calls `on_row` with the normalized form of each encoded row. Queries `target` only if needs_server().
  void convert(session& target, encoded_list rows, const std::function<void(std::string_view)>& on_row) const;

 private:
  [[nodiscard]] std::string format_as_text(const field_plan& field, const std::string& value) const;

  field_list fields_;
  field_list normalized_fields_;
  bool ignores_point_zero_;
};

// Whether the normalized form of `field` is its server-side text.
bool is_normalized_by_server(const field_plan& field);

}  // namespace penstock::postgres
