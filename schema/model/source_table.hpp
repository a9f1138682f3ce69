#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "schema/model/names.hpp"
#include "schema/model/partitioning.hpp"

// The definition of a MySQL table. Expressions are stored as MySQL text for the default sql_mode.
namespace penstock {

enum class type_kind : std::uint8_t {
  integer,
  decimal,
  float32,
  float64,
  bit,
  year,
  date,
  datetime,
  timestamp,
  time,
  fixed_text,
  varchar,
  text,
  fixed_binary,
  varbinary,
  blob,
  enumeration,
  set,
  json,
  json_text,  // MariaDB's: a LONGTEXT with a json_valid check
  geometry,
  vector,
  uuid,
  inet4,
  inet6,
};

struct column_type {
  type_kind kind = type_kind::integer;
  std::string name;  // as in SHOW CREATE TABLE: "int", "mediumtext"
  // Integer: bytes. DECIMAL and FLOAT(m,d): precision. String or BIT: characters, bytes or bits. TEXT and BLOB: bytes
  // of the length prefix. YEAR: 2 for YEAR(2).
  std::uint32_t length = 0;
  std::uint32_t scale = 0;  // fractional digits of a number or of seconds
  bool is_unsigned = false;
  bool is_tinyint1 = false;  // tinyint(1)
  std::string charset;       // empty for non-character types
  std::string collation;
  std::vector<std::string> enum_values;
  // The width to which ZEROFILL pads the number as text. 0 without ZEROFILL.
  std::uint32_t zerofill_width = 0;
  bool is_zerofill_known = false;  // false in definitions from state format 1

  // Ignores ZEROFILL, which does not affect stored values, so that a format 1 definition equals a fresh one.
  bool operator==(const column_type& other) const;
  [[nodiscard]] bool is_text() const;
  [[nodiscard]] bool is_binary() const;
  [[nodiscard]] bool is_datetime() const;
  [[nodiscard]] bool is_number() const;
  [[nodiscard]] bool is_unsigned_bigint() const { return kind == type_kind::integer && length == 8 && is_unsigned; }
  [[nodiscard]] bool has_enum_values() const { return kind == type_kind::enumeration || kind == type_kind::set; }
};

enum class default_kind : std::uint8_t { none, text, number, hex, now, expression };

struct column_default {
  default_kind kind = default_kind::none;
  std::string text;

  bool operator==(const column_default&) const = default;
};

struct source_column {
  std::string name;
  column_type type;
  bool nullable = true;
  column_default default_value;
  bool auto_increment = false;
  bool on_update_now = false;
  std::string generated;  // the expression of a generated column; otherwise empty
  bool is_virtual = false;
  bool is_period_end = false;  // the ROW END of a system-versioned table
  std::string comment;

  bool operator==(const source_column&) const = default;
};

struct key_part {
  std::string column;  // empty in a functional part
  std::string expression;
  std::uint32_t prefix = 0;
  bool descending = false;

  bool operator==(const key_part&) const = default;
};

enum class index_kind : std::uint8_t { primary, unique, plain, fulltext, spatial, vector };

struct source_index {
  std::string name;
  index_kind kind = index_kind::plain;
  std::vector<key_part> parts;
  // Whether the server created it for a foreign key, and so drops it when another index covers its columns. Known
  // only from replayed DDL: SHOW CREATE TABLE does not report it.
  std::optional<bool> is_implicit;

  // Ignores `is_implicit`.
  bool operator==(const source_index& other) const;
  [[nodiscard]] bool is_unique() const { return kind == index_kind::primary || kind == index_kind::unique; }
};

enum class referential_action : std::uint8_t { none, cascade, set_null };

struct foreign_key {
  std::string name;
  std::vector<std::string> columns;
  source_name parent;
  std::vector<std::string> parent_columns;
  referential_action on_delete = referential_action::none;
  referential_action on_update = referential_action::none;

  bool operator==(const foreign_key&) const = default;
  [[nodiscard]] bool cascades() const {
    return on_delete != referential_action::none || on_update != referential_action::none;
  }
};

struct check_constraint {
  std::string name;
  std::string expression;
  bool enforced = true;

  bool operator==(const check_constraint&) const = default;
};

struct source_table {
  source_name name;
  std::vector<source_column> columns;
  std::vector<source_index> indexes;
  std::vector<foreign_key> foreign_keys;
  std::vector<check_constraint> checks;
  std::string engine;  // in lower case
  std::string collation;
  std::string comment;
  bool system_versioned = false;
  table_partitioning partitioning;

  bool operator==(const source_table&) const = default;

  // Column names are case-insensitive, as on the server.
  [[nodiscard]] std::optional<std::size_t> find_column(std::string_view column) const;
  // Throws user_error if there is no such column.
  [[nodiscard]] std::size_t get_column_index(std::string_view column) const;
  [[nodiscard]] const source_column& column(std::string_view column) const { return columns[get_column_index(column)]; }

  // The index that identifies a row: the primary key, else a unique index over whole NOT NULL columns, else nullptr.
  [[nodiscard]] const source_index* get_identity_index() const;
  [[nodiscard]] bool supports_snapshots() const;
};

}  // namespace penstock
