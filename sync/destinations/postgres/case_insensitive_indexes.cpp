#include "sync/destinations/postgres/case_insensitive_indexes.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "schema/postgres/ddl_statements.hpp"
#include "schema/postgres/naming.hpp"
#include "schema/sql/literals.hpp"
#include "schema/text.hpp"

namespace penstock {
namespace {

// Basic Latin to Latin Extended-A, and the capital letters of modern Greek and Cyrillic.
constexpr const char* common_letter_query =
    "SELECT chr(code) FROM generate_series(65, 1071) code WHERE code < 384 OR code BETWEEN 902 AND 939 OR code >= 1024";
constexpr std::size_t first_private_use_code_point = 0x100000;

std::string choose_collate_clause(postgres::session& target) {
  for (const std::string_view collation : {"", "pg_c_utf8", "und-x-icu", "C.utf8"}) {
    std::string clause = collation.empty() ? "" : " COLLATE pg_catalog." + quote_postgres_identifier(collation);
    try {
      if (target.query_value(fmt::format("SELECT lower('IÉЖ'{})", clause)) == "iéж") return clause;
    } catch (const postgres::server_error&) {
      continue;  // this server does not have the collation
    }
  }
  return R"( COLLATE "C")";
}

struct index_state {
  std::string name;
  bool exists = false;
  bool is_valid = false;  // false after an interrupted concurrent build
};

// The name is the first candidate that is unused, or that belongs to such an index from an earlier finalization.
index_state read_index_state(postgres::session& target, const target_table& table, const target_index& base_index) {
  index_state state;
  state.name = make_unique_identifier(base_index.name + "_ci", [&](const std::string& candidate) {
    if (has_name(table.indexes, candidate)) return true;
    const result_rows rows = target.query(
        "SELECT indrelid = $2::regclass AND indisunique AND indexprs IS NOT NULL, indisvalid FROM pg_class c "
        "LEFT JOIN pg_index ON indexrelid = c.oid WHERE c.oid = to_regclass($1)",
        {target_name{table.name.schema, candidate}.to_sql(), table.name.to_sql()});
    state.exists = !rows.empty();
    state.is_valid = state.exists && rows[0].get_bool(1);
    return state.exists && !rows[0].get_bool(0);
  });
  return state;
}

std::string format_drop_index(const target_table& table, const std::string& index, bool is_concurrent) {
  return fmt::format("DROP INDEX {}IF EXISTS {}", is_concurrent ? "CONCURRENTLY " : "",
                     target_name{table.name.schema, index}.to_sql());
}

// A MySQL condition: a column of `type` can store `letter`, and distinguishes it from `lowercase`.
std::string build_distinction_test(const std::string& letter, const std::string& lowercase, const column_type& type) {
  const std::string stored_letter = format_mysql_collated_text(letter, type);
  return fmt::format("({0} <> {1} AND CAST(CONVERT({0} USING utf8mb4) AS BINARY) = x'{2}')", stored_letter,
                     format_mysql_collated_text(lowercase, type), to_hex(letter));
}

}  // namespace

case_insensitive_index_builder::case_insensitive_index_builder(mysql::session& source, postgres::session& target)
    : source_(source), collate_clause_(choose_collate_clause(target)) {}

case_insensitive_index_builder::letter_set case_insensitive_index_builder::find_distinct_letters(
    postgres::session& target, const case_insensitive_key::part& part, const std::string& letter_query) {
  const result_rows pairs =
      target.query(fmt::format("SELECT letter, lower(letter{0}) FROM ({1}) l(letter) WHERE lower(letter{0}) <> letter",
                               collate_clause_, letter_query));
  letter_set letters;
  if (pairs.empty()) return letters;
  const std::scoped_lock lock(mutex_);
  for (const column_type& type : part.source_types) {
    const auto build_test = [&](const result_row& pair) { return build_distinction_test(pair[0], pair[1], type); };
    const result_row is_distinct = source_.query("SELECT " + join(pairs, ", ", build_test)).at(0);
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      if (is_distinct.get_bool(i)) letters.insert(pairs[i][0]);
    }
  }
  return letters;
}

case_insensitive_index_builder::letter_set case_insensitive_index_builder::get_common_distinct_letters(
    postgres::session& target, const case_insensitive_key::part& part) {
  if (part.source_types.empty()) return {};
  const std::string collations = join(part.source_types, " ", [](const column_type& type) { return type.collation; });
  const std::scoped_lock lock(mutex_);
  if (!common_letters_.contains(collations))
    common_letters_.emplace(collations, find_distinct_letters(target, part, common_letter_query));
  return common_letters_.at(collations);
}

std::string case_insensitive_index_builder::format_parts(const case_insensitive_key& key,
                                                         const std::vector<letter_set>& distinct_letters) const {
  std::vector<std::string> expressions;
  for (const auto& [part, letters] : std::views::zip(key.parts, distinct_letters)) {
    std::string sql = part.sql;
    if (!letters.empty()) {
      // Private-use characters have no lowercase form.
      const std::string replacements = join(std::views::iota(0UZ, letters.size()), "", [](std::size_t index) {
        return fmt::format("\\+{:06X}", first_private_use_code_point + index);
      });
      sql = fmt::format("translate({}, {}, U&'{}')", sql, quote_postgres_string(join(letters, "")), replacements);
    }
    if (!part.source_types.empty()) sql = fmt::format("lower({}{})", sql, collate_clause_);
    expressions.push_back(part.is_hashed ? fmt::format("md5({})", sql) : sql);
  }
  return join(expressions, ", ");
}

std::optional<std::string> case_insensitive_index_builder::build_index(postgres::session& target,
                                                                       const target_table& table,
                                                                       const case_insensitive_key& key,
                                                                       bool is_concurrent) {
  const index_state state = read_index_state(target, table, key.base_index);
  std::vector<letter_set> distinct_letters;
  const auto format_create_index = [&](bool concurrently) {
    return fmt::format("CREATE UNIQUE INDEX {}{} ON {} ({})", concurrently ? "CONCURRENTLY " : "",
                       quote_postgres_identifier(state.name), table.name.to_sql(), format_parts(key, distinct_letters));
  };
  // Returns false if rows have duplicate values.
  const auto try_create_index = [&] {
    try {
      target.query(format_create_index(is_concurrent));
      return true;
    } catch (const postgres::server_error& error) {
      // A failed concurrent build leaves an invalid index, which may still reject writes.
      target.query(format_drop_index(table, state.name, is_concurrent));
      if (!error.is_duplicate_key()) throw;
      return false;
    }
  };
  // The table may contain rarer letters that the source distinguishes, such as the Kelvin sign.
  const auto add_stored_letters = [&] {
    const std::vector<letter_set> previous_letters = distinct_letters;
    for (const auto& [part, letters] : std::views::zip(key.parts, distinct_letters)) {
      if (part.source_types.empty()) continue;
      letters.merge(find_distinct_letters(
          target, part,
          fmt::format("SELECT DISTINCT regexp_split_to_table({0}, '') FROM {1} WHERE lower({0}{2}) COLLATE \"C\" <> "
                      "lower({0} COLLATE \"C\")",
                      part.sql, table.name.to_sql(), collate_clause_)));
    }
    return distinct_letters != previous_letters;
  };
  try {
    if (!state.is_valid) {
      if (state.exists) target.query(format_drop_index(table, state.name, is_concurrent));
      for (const auto& part : key.parts) distinct_letters.push_back(get_common_distinct_letters(target, part));
      if (!try_create_index() && !(add_stored_letters() && try_create_index())) {
        return fmt::format("{}: some rows differ only in letter case; make them distinct, then run: {}",
                           key.description, format_create_index(true));
      }
    }
    if (key.replaces_base_index) target.query(format_drop_index(table, key.base_index.name, is_concurrent));
    return std::nullopt;
  } catch (const user_error& error) {
    return fmt::format("{}: {}", key.description, error.what());
  }
}

void revert_case_insensitive_indexes(postgres::session& target, const target_table& table) {
  for (const target_index& index : table.indexes) {
    if (!index.unique) continue;
    const index_state state = read_index_state(target, table, index);
    if (state.exists) target.execute({create_index(table.name, index), format_drop_index(table, state.name, false)});
  }
}

}  // namespace penstock
