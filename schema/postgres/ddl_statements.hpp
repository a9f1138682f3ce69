#pragma once

#include <map>
#include <string>
#include <vector>

#include "schema/model/target_table.hpp"

// Generates PostgreSQL DDL from target table models and from the differences between them.
namespace penstock {

using statements = std::vector<std::string>;

// Does not create indexes. The replica identity is FULL whenever the table has no primary key.
statements create_table(const target_table& table);
// For a preexisting table: sets REPLICA IDENTITY FULL if it is published and has no replica identity.
std::string ensure_replica_identity(const target_name& table);
// Idempotent. A primary key is first built as a unique index, so that all indexes of a table can be built in parallel.
std::string create_index(const target_name& table, const target_index& index);
std::string attach_primary_key(const target_name& table, const target_index& index);
// Creates every index of `table`, and attaches the primary key.
statements create_indexes(const target_table& table);

// Renames columns and updates `table`. `renames` maps old names to new names, and may contain cycles.
statements rename_columns(target_table& table, const std::map<std::string, std::string>& renames);
// Drops `column` and the indexes that reference it, and updates `table`.
statements drop_column(target_table& table, const std::string& column);

// Converts a text column that holds values in MySQL's output format to `type`, and updates `table`. Returns no
// statements if PostgreSQL cannot do that conversion.
statements cast_text_column(target_table& table, const std::string& column, const target_type& type);

// Returns `table` with the shard column `name`, which is appended to each unique index.
target_table add_shard_column(target_table table, const std::string& name);

struct existing_row_info {
  std::map<std::string, std::string> initial_values;  // by new column, the literal for existing rows; NULL by default
  bool fits_new_types = false;                        // existing values are known to fit the new column types
};

// Alters `from` into `to`, which has the same name. Columns are matched by name. A column that cannot be cast is set to
// NULL, unless its new type is text or bytea.
statements build_alter_statements(const target_table& from, const target_table& to, const existing_row_info& rows = {});

// Returns `to` with only the constraints and indexes that the rows of `from` are known to satisfy.
target_table relax_constraints(const target_table& from, const target_table& to, const existing_row_info& rows = {});

}  // namespace penstock
