#include "schema/postgres/index_mapper.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include <fmt/format.h>

#include "schema/text.hpp"
#include "schema/translate/table_expressions.hpp"

namespace penstock {
namespace {

constexpr std::uint64_t safe_entry_bytes = 2600;  // PostgreSQL's limit is 2,704 bytes, including overhead
constexpr std::uint64_t unbounded_bytes = 1'000'000;
constexpr std::uint32_t max_fulltext_characters = 100'000;  // keeps a tsvector below its limit of 1 MB

struct sized_part {
  index_part part;
  std::uint64_t max_bytes;
};

bool has_variable_size(const target_type& type) {
  return type.format == wire_format::text || type.format == wire_format::bytea;
}

class index_mapper {
 public:
  index_mapper(const source_table_entry& source_entry, const target_table& table, const mapping_context& context,
               index_options options)
      : source_entry_(source_entry),
        table_(table),
        context_(context),
        options_(options),
        column_names_(get_target_column_names(source_entry, context.task)) {}

  // Throws untranslatable_error or syntax_error. The result has no parts if all its columns are dropped.
  [[nodiscard]] target_index map_index(const source_index& source) const {
    const bool is_key = &source == source_entry_.source.get_identity_index();
    target_index index{.name = source.kind == index_kind::primary ? "pkey" : source.name,
                       .unique = source.is_unique() && (is_key || !options_.only_key_is_unique)};
    if (context_.task.lower_names) index.name = to_lower(index.name);
    std::vector<sized_part> parts;
    for (const key_part& part : source.parts) {
      if (part.column.empty()) {
        parts.push_back(map_functional_part(part, index));
      } else if (const target_column* column = find_target_column(part.column)) {
        index.columns.push_back(column->name);
        parts.push_back(map_column_part(part, *column, source, index.unique));
      } else {
        index.unique = false;
      }
    }
    if (parts.empty()) return {};
    if (source.kind == index_kind::vector) throw untranslatable_error("a VECTOR index");
    if (source.kind == index_kind::fulltext) return map_fulltext_index(index);
    if (source.kind == index_kind::spatial) {
      if (table_.find_column(index.columns[0])->type.format != wire_format::geometry)
        throw untranslatable_error("PostGIS on the target");
      return {.name = index.name, .method = "gist", .parts = {{.column = index.columns[0]}}, .columns = index.columns};
    }
    append_parts(parts, index);
    if (index.unique && !table_.shard_column.empty()) {
      index.parts.push_back({.column = table_.shard_column});
      index.columns.push_back(table_.shard_column);
    }
    const auto is_plain = [&](const index_part& entry_part) {
      return entry_part.sql.empty() && !table_.find_column(entry_part.column)->nullable;
    };
    index.primary = source.kind == index_kind::primary && index.unique && std::ranges::all_of(index.parts, is_plain);
    return index;
  }

  // The parts of the unique `index` that map_index() returned for `source`.
  [[nodiscard]] std::vector<case_insensitive_key::part> map_case_insensitive_parts(const source_index& source,
                                                                                   const target_index& index) const {
    std::vector<case_insensitive_key::part> parts;
    for (const auto& [source_part, target_part] : std::views::zip(source.parts, index.parts)) {
      target_index unused_index;
      const bool is_functional = source_part.column.empty();
      const target_column* column = is_functional ? nullptr : find_target_column(source_part.column);
      // Unlike the primary key itself, this index can be limited to the source's prefix.
      const auto map_unhashed_part = [&](index_kind kind) {
        return (is_functional ? map_functional_part(source_part, unused_index)
                              : map_column_part(source_part, *column, {.kind = kind}, true))
            .part.to_sql();
      };
      parts.push_back({.sql = map_unhashed_part(index_kind::unique),
                       .source_types = get_case_insensitive_types(source_part),
                       .is_hashed = target_part.to_sql() != map_unhashed_part(source.kind)});
    }
    if (!table_.shard_column.empty()) parts.push_back({.sql = quote_postgres_identifier(table_.shard_column)});
    return parts;
  }

 private:
  // One element, or none if the part is compared exactly.
  [[nodiscard]] std::vector<column_type> get_case_insensitive_types(const key_part& part) const {
    const auto has_unique_policy = [&](const std::string& column) {
      return source_entry_.settings.get_collation_policy(column) == collation_policy::unique;
    };
    const auto has_ci_collation = [&](const std::string& column) {
      const column_type& type = source_entry_.source.column(column).type;
      return type.is_text() && type.collation.ends_with("_ci");
    };
    const auto get_types = [&](const std::string& column) {
      const column_type& type = source_entry_.source.column(column).type;
      return std::vector<column_type>{{.charset = type.charset, .collation = type.collation}};
    };
    if (!part.column.empty()) {
      const bool is_text = find_target_column(part.column)->type.format == wire_format::text;
      return is_text && has_ci_collation(part.column) && has_unique_policy(part.column) ? get_types(part.column)
                                                                                        : std::vector<column_type>();
    }
    const expression root = parse_expression(part.expression, context_.server);
    const typed_sql result =
        translate_index_expression(root, create_column_scope(source_entry_, table_, context_.task), context_.server);
    const std::vector<std::string> columns = list_columns(root);
    if (result.kind != sql_class::text || !result.has_ci_collation() ||
        !std::ranges::all_of(columns, has_unique_policy))
      return {};
    const auto text_column = std::ranges::find_if(columns, has_ci_collation);
    if (text_column != columns.end()) return get_types(*text_column);
    return {{.charset = "utf8mb4", .collation = "utf8mb4_general_ci"}};
  }

  [[nodiscard]] const target_column* find_target_column(const std::string& column) const {
    return table_.find_column(column_names_[source_entry_.source.get_column_index(column)]);
  }

  [[nodiscard]] sized_part map_column_part(const key_part& part, const target_column& column,
                                           const source_index& source, bool unique) const {
    if (column.type.format == wire_format::json) throw untranslatable_error("an index on json");
    const bool is_primary = source.kind == index_kind::primary;
    // A primary key cannot have descending or expression parts. If a prefix is unique, so is the whole value.
    sized_part result{{.column = column.name, .descending = part.descending && !is_primary}, 32};
    if (!has_variable_size(column.type)) return result;
    const column_type& type = source_entry_.source.column(part.column).type;
    const std::uint64_t bytes_per_character = column.type.format == wire_format::text ? 4 : 1;
    const bool is_sized = is_one_of(type.name, "char varchar binary varbinary");
    result.max_bytes = is_sized ? type.length * bytes_per_character : unbounded_bytes;
    if (type.kind == type_kind::enumeration) result.max_bytes = 1024;
    if (part.prefix == 0 || is_primary || (!unique && result.max_bytes <= safe_entry_bytes / 2)) return result;
    const std::string name = quote_postgres_identifier(column.name);
    return {{.sql = fmt::format("{}({}, {}{})", bytes_per_character == 1 ? "substr" : "left", name,
                                bytes_per_character == 1 ? "1, " : "", part.prefix),
             .descending = part.descending},
            part.prefix * bytes_per_character};
  }

  sized_part map_functional_part(const key_part& part, target_index& index) const {
    const expression root = parse_expression(part.expression, context_.server);
    const typed_sql result =
        translate_index_expression(root, create_column_scope(source_entry_, table_, context_.task), context_.server);
    for (const std::string& column : list_columns(root)) index.columns.push_back(find_target_column(column)->name);
    const bool is_long = result.kind == sql_class::text || result.kind == sql_class::bytes;
    return {{.sql = '(' + result.sql + ')', .descending = part.descending}, is_long ? unbounded_bytes : 32};
  }

  void append_parts(std::vector<sized_part>& parts, target_index& index) const {
    std::uint64_t total_bytes = 0;
    for (const sized_part& entry_part : parts) total_bytes += entry_part.max_bytes;
    for (auto& [part, max_bytes] : parts) {
      if (options_.uses_hashed_indexes && total_bytes > safe_entry_bytes &&
          max_bytes * parts.size() > safe_entry_bytes) {
        part.sql = fmt::format("md5({})", part.to_sql());
      }
      index.parts.push_back(std::move(part));
    }
  }

  [[nodiscard]] target_index map_fulltext_index(target_index index) const {
    std::string document = join(index.columns, " || ' ' || ", [&](const std::string& column) {
      const std::string name = quote_postgres_identifier(column);
      return index.columns.size() == 1 ? name : fmt::format("coalesce({}, '')", name);
    });
    if (options_.uses_hashed_indexes) document = fmt::format("left({}, {})", document, max_fulltext_characters);
    index.method = "gin";
    index.parts = {{.sql = fmt::format("to_tsvector('simple', {})", document)}};
    return index;
  }

  const source_table_entry& source_entry_;
  const target_table& table_;
  const mapping_context& context_;
  index_options options_;
  std::vector<std::string> column_names_;
};

// The unique index of `table` that enforces `source`, or null.
const target_index* find_unique_index(const index_mapper& mapper, const source_index& source,
                                      const target_table& table) {
  if (!source.is_unique()) return nullptr;
  try {
    const target_index mapped = mapper.map_index(source);
    const auto found = std::ranges::find_if(table.indexes, [&](const target_index& index) {
      return mapped.unique && index.unique && index.parts == mapped.parts;
    });
    return found == table.indexes.end() ? nullptr : &*found;
  } catch (const std::runtime_error&) {
    return nullptr;  // map_indexes has listed it as skipped
  }
}

// Adds the collations of `shard_key` to `key`. Returns false if the two do not compare the same parts
// case-insensitively.
bool merge_shard_key(const case_insensitive_key& shard_key, case_insensitive_key& key) {
  for (const auto& [shard_part, part] : std::views::zip(shard_key.parts, key.parts)) {
    if (shard_part.sql != part.sql || shard_part.source_types.empty() != part.source_types.empty()) return false;
    for (const column_type& type : shard_part.source_types) {
      if (!std::ranges::contains(part.source_types, type)) part.source_types.push_back(type);
    }
  }
  return true;
}

}  // namespace

std::vector<target_index> map_indexes(std::span<const source_table_entry* const> source_entries,
                                      const target_table& table, const mapping_context& context, index_options options,
                                      std::vector<std::string>& skipped_objects) {
  std::vector<target_index> indexes;
  std::vector<std::size_t> shard_counts;
  for (const source_table_entry* source_entry : source_entries) {
    const index_mapper mapper(*source_entry, table, context, options);
    for (const source_index& source : source_entry->source.indexes) {
      try {
        target_index index = mapper.map_index(source);
        if (index.parts.empty()) continue;
        const auto duplicate = std::ranges::find_if(indexes, [&](const target_index& candidate) {
          return source_entry != source_entries[0] && candidate.parts == index.parts &&
                 candidate.unique == index.unique;
        });
        if (duplicate != indexes.end()) {
          ++shard_counts[static_cast<std::size_t>(duplicate - indexes.begin())];
          continue;
        }
        indexes.push_back(std::move(index));
        shard_counts.push_back(1);
      } catch (const std::runtime_error& reason) {
        const auto format_part = [](const key_part& part) { return part.column + part.expression; };
        skipped_objects.push_back(fmt::format("index {} ({}) of {}: it needs {}", source.name,
                                              join(source.parts, ", ", format_part),
                                              source_entry->source.name.to_text(), reason.what()));
      }
    }
  }
  for (std::size_t i = 0; i < indexes.size(); ++i) {
    if (shard_counts[i] < source_entries.size()) indexes[i].unique = indexes[i].primary = false;
  }
  return indexes;
}

std::vector<case_insensitive_key> map_case_insensitive_keys(std::span<const source_table_entry* const> source_entries,
                                                            const target_table_entry& table,
                                                            const mapping_context& context,
                                                            std::vector<std::string>& skipped_objects) {
  std::map<std::string, case_insensitive_key> keys;  // by the name of the base index
  std::set<std::string> inconsistent_keys;
  for (const source_table_entry* source_entry : source_entries) {
    const index_mapper mapper(*source_entry, table.model, context, {.uses_hashed_indexes = table.uses_hashed_indexes});
    for (const source_index& source : source_entry->source.indexes) {
      const target_index* base_index = find_unique_index(mapper, source, table.model);
      if (base_index == nullptr) continue;
      const auto is_functional = [](const key_part& part) { return part.column.empty(); };
      const case_insensitive_key shard_key{
          .base_index = *base_index,
          .parts = mapper.map_case_insensitive_parts(source, *base_index),
          .replaces_base_index = std::ranges::none_of(source.parts, is_functional) &&
                                 std::ranges::contains(base_index->parts, "", &index_part::column),
          .description = fmt::format("case-insensitive uniqueness of key {} of {}", source.name,
                                     source_entry->source.name.to_text())};
      const auto [position, is_new] = keys.try_emplace(base_index->name, shard_key);
      if (!is_new && !merge_shard_key(shard_key, position->second)) inconsistent_keys.insert(base_index->name);
    }
  }
  std::vector<case_insensitive_key> result;
  for (auto& [name, key] : keys) {
    if (inconsistent_keys.contains(name)) {
      skipped_objects.push_back(key.description + ": the key is not case-insensitive in every shard");
    } else if (std::ranges::any_of(key.parts, [](const auto& part) { return !part.source_types.empty(); })) {
      result.push_back(std::move(key));
    }
  }
  return result;
}

void keep_previous_indexes(const target_table& previous, target_table& table) {
  const std::vector<target_index> current_indexes = std::exchange(table.indexes, {});
  for (target_index index : previous.indexes) {
    const auto has_column = [&](const std::string& column) { return table.find_column(column) != nullptr; };
    if (index.primary || !std::ranges::all_of(index.columns, has_column)) continue;
    index.unique = index.unique && std::ranges::contains(current_indexes, index.columns, &target_index::columns);
    table.indexes.push_back(std::move(index));
  }
  for (const target_index& index : current_indexes) {
    if (index.primary) table.indexes.insert(table.indexes.begin(), index);
  }
}

}  // namespace penstock
