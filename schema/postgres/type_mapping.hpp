#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "schema/model/source_table.hpp"
#include "schema/model/target_table.hpp"
#include "schema/rules/definition.hpp"

namespace penstock {

// A target type that can store every value of `source`.
target_type get_default_type(const column_type& source, const target_features& features);
// The target type that `rules` specify for `source`, if any. The most specific key takes precedence.
std::optional<target_type> find_configured_type(const column_type& source, const type_rules& rules);
// Normalizes a key of the `types` setting for find_configured_type. Throws usage_error unless `text` is a MySQL type.
std::string canonicalize_source_type(std::string_view text);

// Parses a type name from a task file or from format_type(). Throws usage_error if `text` is not only a type name.
target_type parse_target_type(std::string_view text);

// A type that can store the values of both types; text or bytea if they are unrelated.
target_type get_common_supertype(const target_type& left, const target_type& right);
// Whether PostgreSQL's cast of every `from` value equals the result of loading that value as `to`.
bool is_widening(const target_type& from, const target_type& to);

// Like is_widening, but only for the values that fit `to`.
bool is_castable(const target_type& from, const target_type& to);

bool is_integer(wire_format format);
// An integer, numeric or floating-point type.
bool is_number(wire_format format);
bool is_datetime(wire_format format);

// The parameter type with which values of a wire format are sent.
struct wire_type {
  std::string sql;
  std::uint32_t oid = 0;
  std::uint32_t array_oid = 0;
};
wire_type get_wire_type(wire_format format, const target_features& features);

}  // namespace penstock
