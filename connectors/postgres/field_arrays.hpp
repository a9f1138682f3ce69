#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "connectors/postgres/session.hpp"
#include "schema/plan/table_plan.hpp"

namespace penstock::postgres {

using encoded_list = std::span<const std::string_view>;
using field_list = std::vector<const field_plan*>;

field_list get_all_fields(const table_plan& plan);
field_list get_key_fields(const table_plan& plan);

// Transposes encoded rows into one binary array per field, as parameters of a set-based statement.
class field_arrays {
 public:
  // With `has_mask`, an additional text array has a '1' for each present field of a row and a '0' for each absent one.
  explicit field_arrays(const field_list& fields, bool has_mask = false);

  void add(std::string_view row);
  [[nodiscard]] std::size_t size() const { return row_count_; }
  // Moves the arrays to the end of `parameters`.
  void finish(std::vector<std::string>& parameters);

 private:
  std::vector<std::string> arrays_;
  std::size_t field_count_;
  std::uint32_t row_count_ = 0;
  std::string mask_;
};

// Appends one array parameter for each of `fields`, and with `has_mask` the mask array.
void append_array_parameters(statement& request, const field_list& fields, encoded_list rows, bool has_mask = false);
// The unnested columns of v that are named `prefix` and an index, each cast to its column's type.
std::vector<std::string> build_typed_values(const field_list& fields, char prefix);

// "unnest($1::integer[]) k0, ...": the array parameters from `first_parameter` on, as columns named `prefix` and an
// index.
std::string build_unnest_list(const field_list& fields, char prefix, std::size_t first_parameter = 1);
// Casts an unnested `value` to its column's type, if the parameter type differs.
std::string cast_to_column_type(const field_plan& field, const std::string& value);
// An indexable condition: `fields` of the table `alias` equal the columns of v that are named `prefix` and an index.
std::string build_key_condition(const table_plan& plan, const field_list& fields, std::string_view alias, char prefix);
std::string format_column_names(const field_list& fields, std::string_view qualifier = "");
// A bytea expression that is equal only for identical values: it distinguishes 1.0 from 1.00, and 0 from -0. `values`
// has an element for each of `fields`.
std::string build_row_image(const field_list& fields, const std::vector<std::string>& values);
std::vector<std::string> qualify_column_names(const field_list& fields, std::string_view qualifier);
// A condition that selects the rows of the plan's source table.
std::string build_shard_predicate(const table_plan& plan, std::string_view alias);

}  // namespace penstock::postgres
