#include "schema/ddl/index_builder.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "schema/ddl/column_parser.hpp"
#include "schema/text.hpp"

namespace penstock {
namespace {

// Whether `index` can replace `implicit_index`, which has to be a plain index over its leading columns.
bool covers_index(const source_index& index, const source_index& implicit_index, const dialect& server) {
  const bool compares_direction = !server.is_mariadb && server.version >= 80000;
  const auto is_same_part = [&](const key_part& left, const key_part& right) {
    if (compares_direction && left.descending != right.descending) return false;
    return !left.column.empty() && left.prefix == right.prefix && equal_ignoring_case(left.column, right.column);
  };
  return implicit_index.kind == index_kind::plain && index.kind <= index_kind::plain &&
         std::ranges::mismatch(implicit_index.parts, index.parts, is_same_part).in1 == implicit_index.parts.end();
}

// Whether `index` has the columns and the name that the server would give the implicit index of `key`.
bool resembles_implicit_index(const source_index& index, const foreign_key& key) {
  const auto is_whole_column = [](const key_part& part, const std::string& column) {
    return part.prefix == 0 && equal_ignoring_case(part.column, column);
  };
  return index.kind == index_kind::plain && std::ranges::equal(index.parts, key.columns, is_whole_column) &&
         (index.name == key.name || equal_ignoring_case(index.name, key.columns[0]));
}

// Whether the server dropped `existing` in favor of `added`, which covers it. A definition that was read from the
// server lacks the origin of its indexes, so this also consults the source's current indexes.
bool is_replaced_by(const source_index& existing, const source_index& added, const source_table& table,
                    const ddl_context& context) {
  if (existing.is_implicit == false) return false;
  if (equal_ignoring_case(existing.name, added.name)) return true;
  const auto format_signature = [](const source_index& index) {
    return fmt::format("{}/{}", index.parts.size(), index.is_unique() ? 0 : 1);
  };
  // DDL reaches the binlog before information_schema shows it. Opening the table waits for its metadata lock.
  context.evaluate(fmt::format("(SELECT 1 FROM {}.{} LIMIT 0)", quote_mysql_identifier(table.name.database),
                               quote_mysql_identifier(table.name.table)));
  const std::optional<std::string> current_signature = context.evaluate(fmt::format(
      "(SELECT CONCAT(COUNT(*), '/', MIN(non_unique)) FROM information_schema.statistics WHERE table_schema = {} AND "
      "table_name = {} AND index_name = {})",
      quote_mysql_string(table.name.database), quote_mysql_string(table.name.table),
      quote_mysql_string(existing.name)));
  const bool may_be_existing = current_signature == format_signature(existing);
  const bool may_be_added = added.name.empty() && equal_ignoring_case(added.parts[0].column, existing.name) &&
                            current_signature == format_signature(added);
  if (may_be_existing != may_be_added) return may_be_added;
  return existing.is_implicit.value_or(std::ranges::any_of(
      table.foreign_keys, [&](const foreign_key& key) { return resembles_implicit_index(existing, key); }));
}

// The server compares each index with those before it, and drops one of the first redundant pair that it finds.
// The first `existing_count` indexes precede the statement.
void remove_redundant_indexes(std::vector<source_index>& indexes, std::size_t existing_count, const source_table& table,
                              const ddl_context& context) {
  std::vector<source_index> kept;
  std::size_t kept_existing_count = 0;
  for (std::size_t i = 0; i < indexes.size(); ++i) {
    const source_index& index = indexes[i];
    bool is_redundant = false;
    for (std::size_t j = 0; j < kept.size() && !is_redundant; ++j) {
      const bool is_existing = j < kept_existing_count;
      if (covers_index(index, kept[j], context.server) &&
          (is_existing && i >= existing_count ? is_replaced_by(kept[j], index, table, context)
                                              : kept[j].is_implicit == true)) {
        kept.erase(kept.begin() + static_cast<std::ptrdiff_t>(j));
        if (is_existing) --kept_existing_count;
        break;
      }
      is_redundant = index.is_implicit == true && covers_index(kept[j], index, context.server);
    }
    if (is_redundant) continue;
    kept.push_back(index);
    if (i < existing_count) ++kept_existing_count;
  }
  indexes = std::move(kept);
}

void append_index(source_table& table, source_index index) {
  for (key_part& part : index.parts) {
    if (part.column.empty()) continue;
    source_column& column = table.columns[table.get_column_index(part.column)];
    part.column = column.name;
    if (index.kind == index_kind::primary) column.nullable = false;
  }
  if (index.name.empty()) {
    const std::string stem = index.parts[0].column.empty() ? "functional_index" : index.parts[0].column;
    index.name = stem;
    for (int suffix = 2; has_name(table.indexes, index.name) || is_one_of(index.name, "primary"); ++suffix) {
      index.name = fmt::format("{}_{}", stem, suffix);
    }
  }
  if (has_name(table.indexes, index.name))
    throw user_error(fmt::format("the tracked definition already has index {}", quote_mysql_identifier(index.name)));
  table.indexes.push_back(std::move(index));
}

// The prefix length that the server stores for `part`; 0 for the whole column.
std::uint32_t resolve_prefix(const key_part& part, index_kind kind, const source_table& table, const dialect& server) {
  constexpr std::uint32_t innodb_max_key_bytes = 3072;
  const column_type& type = table.column(part.column).type;
  if ((!type.is_text() && !type.is_binary()) || kind == index_kind::fulltext) return 0;
  const bool is_sized = is_one_of(type.name, "char varchar binary varbinary");
  const std::uint32_t prefix = is_sized && part.prefix >= type.length ? 0 : part.prefix;
  if (kind != index_kind::plain || table.engine != "innodb") return prefix;
  // Where it does not reject the statement, the server shortens a non-unique part that is too long.
  const std::uint32_t max_bytes = !is_sized && type.length == 1 ? 255 : innodb_max_key_bytes;
  const std::uint32_t max_prefix = max_bytes / get_max_character_bytes(type, server);
  const std::uint32_t column_length = is_sized ? type.length : max_prefix + 1;
  return (prefix == 0 ? column_length : prefix) > max_prefix ? max_prefix : prefix;
}

void normalize_indexes(source_table& table, const dialect& server) {
  const bool has_descending = server.version >= (server.is_mariadb ? 100800 : 80000);
  for (source_index& index : table.indexes) {
    // MariaDB keeps a unique key over a whole TEXT or BLOB as a hash, which has no order.
    const bool is_hashed = index.is_unique() && std::ranges::any_of(index.parts, [&](const key_part& part) {
                             if (part.column.empty() || part.prefix != 0) return false;
                             const type_kind kind = table.column(part.column).type.kind;
                             return kind == type_kind::text || kind == type_kind::blob;
                           });
    for (key_part& part : index.parts) {
      part.descending = part.descending && has_descending && !is_hashed;
      if (part.column.empty()) continue;
      part.prefix = resolve_prefix(part, index.kind, table, server);
      if (table.column(part.column).type.kind == type_kind::geometry && index.kind == index_kind::plain)
        index.kind = index_kind::spatial;
    }
  }
  std::ranges::stable_sort(table.indexes, {}, [&](const source_index& index) {
    const bool is_nullable =
        index.kind == index_kind::unique && std::ranges::any_of(index.parts, [&](const key_part& part) {
          return part.column.empty() || table.column(part.column).nullable;
        });
    return std::pair(index.kind == index_kind::spatial ? index_kind::plain : index.kind, is_nullable);
  });
}

}  // namespace

void add_indexes(source_table& table, std::vector<source_index> added, const ddl_context& context) {
  std::vector<source_index> indexes = std::exchange(table.indexes, {});
  const std::size_t existing_count = indexes.size();
  for (source_index& index : added) {
    index.is_implicit = index.is_implicit.value_or(false);
    indexes.push_back(std::move(index));
  }
  remove_redundant_indexes(indexes, existing_count, table, context);
  for (source_index& index : indexes) append_index(table, std::move(index));
  normalize_indexes(table, context.server);
}

void mark_implicit_index(source_table& table, const foreign_key& key) {
  for (source_index& index : table.indexes) {
    if (!index.is_implicit && resembles_implicit_index(index, key)) index.is_implicit = true;
  }
}

}  // namespace penstock
