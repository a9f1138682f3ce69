#include "schema/plan/value_ambiguity.hpp"

#include <algorithm>

#include "schema/text.hpp"

namespace penstock {
namespace {

using namespace std::string_view_literals;

constexpr std::uint32_t uuid_byte_count = 16;

value_ambiguity get_charset_ambiguity(const std::string& charset_name) {
  if (is_one_of(charset_name, "armscii8 big5 cp932 eucjpms sjis ujis")) return value_ambiguity::non_ascii_text;
  const bool is_subset_of_unicode = charset_name.starts_with("utf") || is_one_of(charset_name, "ucs2 latin1");
  return is_subset_of_unicode ? value_ambiguity::text : value_ambiguity::legacy_text;
}

value_ambiguity get_text_ambiguity(const column_type& source, const target_type& target) {
  switch (target.format) {
    case wire_format::bytea: return value_ambiguity::none;
    case wire_format::uuid: {
      // 32 characters have no room for hyphens, so two representations can differ only in letter case.
      const bool is_injective =
          source.kind != type_kind::text && source.length <= 2 * uuid_byte_count && source.collation.ends_with("_ci");
      return is_injective ? value_ambiguity::none : value_ambiguity::all;
    }
    case wire_format::text: {
      const bool has_significant_padding =
          source.kind != type_kind::fixed_text &&
          (source.collation.contains("_0900_") || source.collation.contains("_nopad_"));
      if (has_significant_padding && target.sql.starts_with("char(")) return value_ambiguity::all;
      return get_charset_ambiguity(source.charset);
    }
    default: return value_ambiguity::all;
  }
}

bool is_minus_infinity(std::string_view encoded_field) {
  return encoded_field == "\0\0\0\4\x80\0\0\0"sv || encoded_field == "\0\0\0\x08\x80\0\0\0\0\0\0\0"sv;
}

}  // namespace

value_ambiguity get_value_ambiguity(const column_type& source, const target_type& target, bool zero_date_as_null) {
  if (source.is_datetime()) {
    if (zero_date_as_null) return value_ambiguity::nullable_datetime;
    // The zero date is the only invalid TIMESTAMP.
    return is_datetime(target.format) && source.kind != type_kind::timestamp ? value_ambiguity::datetime
                                                                             : value_ambiguity::none;
  }
  if (source.is_text()) return get_text_ambiguity(source, target);
  if (source.is_binary()) {
    const bool is_raw_address = (target.format == wire_format::uuid || target.format == wire_format::inet) &&
                                source.kind != type_kind::blob && source.length <= uuid_byte_count;
    const bool is_injective =
        is_raw_address || target.format == wire_format::bytea || target.format == wire_format::text;
    return is_injective ? value_ambiguity::none : value_ambiguity::all;
  }
  // The server may round a fraction when it casts.
  const bool may_be_rounded =
      target.format == wire_format::cast && source.is_number() && source.kind != type_kind::integer;
  return may_be_rounded ? value_ambiguity::all : value_ambiguity::none;
}

bool is_ambiguous_field(const field_plan& field, std::string_view encoded_field) {
  if (is_null_field(encoded_field)) return field.ambiguity == value_ambiguity::nullable_datetime;
  const std::string_view content = encoded_field.substr(sizeof(std::int32_t));
  switch (field.ambiguity) {
    case value_ambiguity::none: return false;
    case value_ambiguity::datetime:
    case value_ambiguity::nullable_datetime: return is_minus_infinity(encoded_field);
    case value_ambiguity::text: return content.contains(nul_substitute) || content.contains("\uFFFD");
    case value_ambiguity::legacy_text:
      return content.contains('?') || content.contains(nul_substitute) || content.contains("\uFFFD");
    case value_ambiguity::non_ascii_text:
      // Some of these character sets also have a two-byte code for the backslash and the tilde.
      return std::ranges::any_of(content, [](char byte) { return (byte & 0x80) != 0 || "?\\~"sv.contains(byte); });
    case value_ambiguity::all: return true;
  }
  std::unreachable();
}

bool is_ambiguous_key(const table_plan& plan, std::string_view encoded_key) {
  byte_reader reader(encoded_key);
  return std::ranges::any_of(plan.key, [&](std::size_t field_index) {
    return is_ambiguous_field(plan.fields[field_index], read_field(reader));
  });
}

bool requires_snapshot_restart(const route& table, std::string_view changes) {
  if (!table.is_copying) return false;
  const table_plan& plan = *table.plan;
  const bool has_consistent_snapshot = !plan.has_key || plan.has_ambiguous_keys || !table.parents.empty();
  // Where deleted rows are kept, an insert overwrites the row that has its key in any case.
  if (has_consistent_snapshot || plan.retains_rows) return false;
  for (byte_reader reader(changes); !reader.empty();) {
    const change row_change = read_change(reader);
    const bool replaces_key = row_change.kind == change_kind::move && row_change.new_key != row_change.key;
    if (replaces_key && is_ambiguous_key(plan, row_change.new_key)) return true;
    const bool affects_key =
        replaces_key || row_change.kind == change_kind::insert || row_change.kind == change_kind::remove;
    if (affects_key && is_ambiguous_key(plan, row_change.key)) return true;
  }
  return false;
}

bool is_ambiguous_reference(const cascade_link& link, const table_plan& child, std::string_view encoded_key) {
  if (encoded_key.empty()) return false;
  byte_reader reader(encoded_key);
  return std::ranges::any_of(link.child_columns, [&](std::size_t column_index) {
    const field_plan& field = child.fields[child.find_field(column_index).value()];
    const std::string_view encoded_field = read_field(reader);
    if (!is_ambiguous_field(field, encoded_field)) return false;
    // NULL matches no row, and most collations ignore NUL but not its substitute.
    return !link.has_distinct_parent_keys || is_null_field(encoded_field) ||
           (field.column.type.format == wire_format::text && encoded_field.contains(nul_substitute));
  });
}

}  // namespace penstock
