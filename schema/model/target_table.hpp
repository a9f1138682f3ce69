#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "schema/model/names.hpp"

namespace penstock {

// The binary format in which a value is sent to PostgreSQL. `cast` is sent as text and converted by the server.
enum class wire_format : std::uint8_t {
  boolean,
  int2,
  int4,
  int8,
  numeric,
  float4,
  float8,
  bit,
  text,
  bytea,
  date,
  timestamp,
  timestamptz,
  time,
  interval,
  json,
  jsonb,
  uuid,
  inet,
  geometry,
  vector,
  cast,
};

struct target_type {
  wire_format format = wire_format::text;
  std::string sql = "text";
  std::uint32_t length = 0;            // characters, bits or digits; 0 if there is no limit
  std::optional<std::uint32_t> scale;  // fractional digits, of a number or of seconds

  bool operator==(const target_type&) const = default;
};

struct target_column {
  std::string name;
  target_type type;
  bool nullable = true;
  std::string default_value;  // an SQL expression; empty for none
  std::string sequence;       // the sequence name, if it is an identity column
  std::string comment;
  bool computed = false;  // a generated column of a preexisting table, which is never written

  bool operator==(const target_column&) const = default;
};

struct index_part {
  std::string column;  // set if the part is a whole column or its hash
  std::string sql;     // set unless the part is a plain column
  bool descending = false;

  bool operator==(const index_part&) const = default;
  [[nodiscard]] std::string to_sql() const { return sql.empty() ? quote_postgres_identifier(column) : sql; }
};

struct target_index {
  std::string name;
  bool primary = false;
  bool unique = false;
  std::string method = "btree";
  std::vector<index_part> parts;
  std::vector<std::string> columns;  // every column that its parts reference

  bool operator==(const target_index&) const = default;
};

struct target_table {
  target_name name;
  std::vector<target_column> columns;
  std::vector<target_index> indexes;
  std::string comment;
  std::string shard_column;

  bool operator==(const target_table&) const = default;

  template <class self>
  [[nodiscard]] auto* find_column(this self& table, std::string_view column) {
    const auto found = std::ranges::find(table.columns, column, &target_column::name);
    return found == table.columns.end() ? nullptr : &*found;
  }
};

// The extension types that are installed in a target database.
struct target_features {
  struct extension_type {
    std::string sql;  // schema-qualified
    std::uint32_t oid = 0;
    std::uint32_t array_oid = 0;
  };

  std::optional<extension_type> geometry;
  std::optional<extension_type> vector;
};

}  // namespace penstock
