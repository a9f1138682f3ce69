#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "schema/catalog/catalog.hpp"
#include "schema/filter/row_filter.hpp"
#include "schema/postgres/type_mapping.hpp"
#include "schema/values/encoder.hpp"

namespace penstock {

// Which target values of a column can stand for more than one source value.
enum class value_ambiguity : std::uint8_t {
  none,
  datetime,           // -infinity
  nullable_datetime,  // -infinity, and NULL for a zero date
  text,               // text with U+2400 or U+FFFD
  legacy_text,        // also text with '?', which replaces a character that Unicode lacks
  non_ascii_text,     // also any non-ASCII text: the character set has several codes for one character
  all,                // the type conversion normalizes values: '01' and '1' both become the integer 1
};

// One target column that a source table writes.
struct field_plan {
  target_column column;
  wire_type parameter_type;
  std::size_t source = 0;
  std::optional<value_encoder> encoder;  // if empty, the field is `constant`: the encoded shard value or NULL
  std::string constant;
  value_ambiguity ambiguity = value_ambiguity::none;
};

struct plan_context {
  const task_definition& task;
  const dialect& server;
  const target_features& features;
  charset_source charsets;
};

// How the rows of one source table are converted to rows of its target table. Built once for each version of their
// definitions, and then shared read-only between threads. The plan of an unselected table has no fields.
struct table_plan {
  object_id id{};
  source_table source;
  object_settings settings;
  target_table table;
  std::vector<field_plan> fields;
  std::vector<target_column> target_only_columns;  // not written by this source; their values are kept
  std::string shard;                               // the value of the shard column, if there is one

  // The indexes of the fields that identify a row. Without `has_key`, these are all fields that can distinguish rows,
  // and they may match several rows.
  std::vector<std::size_t> key;
  bool has_key = false;
  bool has_ambiguous_keys = false;              // see source_table_entry
  std::vector<std::size_t> unique_key_columns;  // source columns in the other unique indexes
  std::vector<std::size_t> read_columns;        // source columns that the fields read

  std::optional<row_filter> filter;
  bool is_key_table = false;
  bool is_shared = false;
  bool has_other_writers = false;        // tasks with other shard prefixes may write to the table
  bool can_identify_source_rows = true;  // its rows can be distinguished from those of other sources
  bool retains_rows = false;             // a load deletes no rows
  bool allows_row_mismatch = false;      // the settings allow target rows to differ from source rows

  // See archive_planner.hpp.
  bool is_archive = false;
  bool restores_deleted_rows = false;  // a deleted row is written like an inserted one, since the target may lack it
  archive_gap gap;

  // Whether `applied_schema` has a column of the right type for each field.
  [[nodiscard]] bool can_write_to(const target_table& applied_schema) const;
  [[nodiscard]] std::optional<std::size_t> find_field(std::size_t source_column) const;
  // A copy of this plan that writes to `staging`, which has only the fields and the indexes that backlog replay needs.
  [[nodiscard]] table_plan create_staging_plan(target_name staging) const;
};

// `table` is null for an unselected table. Throws usage_error.
table_plan build_table_plan(const source_table_entry& source_entry, const target_table_entry* table, bool is_shared,
                            const plan_context& context);

}  // namespace penstock
