#pragma once

#include <string_view>

#include "schema/plan/routing_table.hpp"

// Substitution and type conversion can map two source values to one target value. Rows and cascades are matched by
// target values, so these functions identify the values for which a match may be the wrong row.
namespace penstock {

value_ambiguity get_value_ambiguity(const column_type& source, const target_type& target, bool zero_date_as_null);

// Whether another source value can have the same encoding. `encoded_field` includes its length prefix.
bool is_ambiguous_field(const field_plan& field, std::string_view encoded_field);
// Whether any field of `encoded_key` is ambiguous.
bool is_ambiguous_key(const table_plan& plan, std::string_view encoded_key);

// Whether `changes` insert, delete or replace an ambiguous key of a table that is loaded by key ranges. Idempotent
// replay cannot distinguish the copy of that row from another row with the same target key, so the load must restart
// from a consistent snapshot.
bool requires_snapshot_restart(const route& table, std::string_view changes);

// Whether a cascade by `encoded_key`, the encoding of non-NULL parent values in the columns of `child`, may match other
// rows on the target than it did on the source. False for an empty `encoded_key`.
bool is_ambiguous_reference(const cascade_link& link, const table_plan& child, std::string_view encoded_key);

// U+2400, the substitute for NUL.
inline constexpr std::string_view nul_substitute = "\u2400";

}  // namespace penstock
