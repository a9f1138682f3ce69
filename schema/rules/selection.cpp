#include "schema/rules/selection.hpp"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>
#include <re2/re2.h>

#include "schema/errors.hpp"
#include "schema/postgres/naming.hpp"
#include "schema/text.hpp"

namespace penstock {
namespace {

bool is_system_database(std::string_view name) {
  return is_one_of(name, "mysql sys information_schema performance_schema metrics_schema oceanbase __recycle_bin__");
}

void apply_inherited_settings(const inherited_settings& level, object_settings& settings) {
  if (level.dml) settings.dml = *level.dml;
  if (level.ddl) settings.ddl = *level.ddl;
  if (level.collation) settings.collation = *level.collation;
  for (const auto& [from, to] : level.types) settings.types[from] = to;
}

bool has_previous_entry(const task_definition* previous, const object_entry& entry) {
  return previous != nullptr && std::ranges::contains(previous->objects, entry.pattern, &object_entry::pattern);
}

}  // namespace

column_rule object_settings::get_column_rule(std::string_view column) const {
  if (columns.empty()) return {};
  auto found = columns.find(to_lower(column));
  if (found == columns.end()) found = columns.find("*");
  return found == columns.end() ? column_rule{} : found->second;
}

collation_policy object_settings::get_collation_policy(std::string_view column) const {
  return get_column_rule(column).collation.or_else([&] { return get_column_rule("*").collation; }).value_or(collation);
}

bool object_settings::is_equal_ignoring_collation(const object_settings& other) const {
  const auto remove_collations = [](object_settings settings) {
    settings.collation = collation_policy::unique;
    // Beside a rule for "*", even an empty rule has an effect: it exempts its column.
    const bool has_default_rule = settings.columns.contains("*");
    std::erase_if(settings.columns, [&](const auto& named_rule) {
      const column_rule& configured = named_rule.second;
      return !has_default_rule && configured.collation && configured == column_rule{.collation = configured.collation};
    });
    for (column_rule& configured : std::views::values(settings.columns)) configured.collation.reset();
    return settings;
  };
  return remove_collations(*this) == remove_collations(other);
}

selection::selection(task_definition definition, bool ignore_case)
    : definition_(std::move(definition)), ignore_case_(ignore_case) {
  for (const std::string& text : definition_.include) include_.push_back(rule::parse(text, ignore_case));
  for (const std::string& text : definition_.exclude) exclude_.push_back(rule::parse(text, ignore_case));
  if (include_.empty()) {
    const std::string& database = definition_.source_database;
    include_.push_back(rule::parse((database.empty() ? "*" : escape_pattern(database)) + ".*", ignore_case));
  }
  if (definition_.inherited.mapping) mapping_.emplace(*definition_.inherited.mapping);
  for (const object_entry& configured_entry : definition_.objects) {
    entry& compiled =
        entries_.emplace_back(rule::parse(configured_entry.pattern, ignore_case), std::nullopt, entries_.size());
    if (configured_entry.inherited.mapping) compiled.target_mapping.emplace(*configured_entry.inherited.mapping);
  }
  std::ranges::stable_partition(entries_, [](const entry& compiled_entry) { return !compiled_entry.pattern.table; });
}

bool selection::may_select_from(const std::string& database) const {
  return std::ranges::any_of(include_, [&](const rule& candidate) {
    return candidate.database.matches(database) && (candidate.database.is_literal() || !is_system_database(database));
  });
}

std::optional<source_name> selection::find_shadowed_table(const source_name& name) const {
  const auto original = find_online_ddl_original(name.table);
  const auto names_literally = [&](const rule& included) {
    return included.table && included.table->is_literal() && included.matches(name);
  };
  if (!original || std::ranges::any_of(include_, names_literally)) return std::nullopt;
  return source_name{name.database, *original};
}

bool selection::selects(const source_name& name) const {
  const auto matches = [&](const rule& candidate) { return candidate.matches(name); };
  const auto includes = [&](const rule& candidate) {
    return candidate.matches(name) && (candidate.database.is_literal() || !is_system_database(name.database));
  };
  return std::ranges::any_of(include_, includes) && std::ranges::none_of(exclude_, matches);
}

std::vector<std::string> selection::get_target_parts(const source_name& name) const {
  const auto find_mapping_entry = [&](bool table_level) -> const entry* {
    for (const entry& compiled_entry : std::views::reverse(entries_)) {
      if (compiled_entry.target_mapping && compiled_entry.pattern.table.has_value() == table_level &&
          compiled_entry.pattern.matches(name))
        return &compiled_entry;
    }
    return nullptr;
  };
  if (const entry* table_entry = find_mapping_entry(true)) return table_entry->target_mapping->get_target(name);
  for (const rule& candidate : std::views::reverse(include_)) {
    if (!candidate.target.empty() && candidate.matches(name)) return candidate.get_target(name);
  }
  if (const entry* database = find_mapping_entry(false)) return database->target_mapping->get_target(name);
  if (mapping_) return mapping_->get_target(name);
  if (definition_.target_database.empty()) return {name.database, "public", name.table};
  const bool is_source_database = ignore_case_ ? equal_ignoring_case(name.database, definition_.source_database)
                                               : name.database == definition_.source_database;
  return {is_source_database ? "public" : name.database, name.table};
}

object_settings selection::get_settings(const source_name& name, std::span<const source_name> former_names) const {
  object_settings settings;
  apply_inherited_settings(definition_.inherited, settings);
  const auto apply = [&](const source_name& alias, bool with_databases) {
    for (const entry& compiled_entry : entries_) {
      if ((!with_databases && !compiled_entry.pattern.table) || !compiled_entry.pattern.matches(alias)) continue;
      const object_entry& configured_entry = definition_.objects[compiled_entry.definition_index];
      apply_inherited_settings(configured_entry.inherited, settings);
      if (configured_entry.where) settings.where = *configured_entry.where;
      for (const auto& [column, rule] : configured_entry.columns) settings.columns[column] = rule;
    }
  };
  apply(name, true);
  for (const source_name& former : former_names) apply(former, false);
  if (!former_names.empty()) apply(name, false);

  std::vector<std::string> parts = get_target_parts(name);
  if (parts.size() == 2) {
    parts.insert(parts.begin(), definition_.target_database.empty() ? name.database : definition_.target_database);
  }
  const auto apply_name_case = [&](const std::string& part) { return definition_.lower_names ? to_lower(part) : part; };
  settings.database =
      parts[0] == definition_.target_database ? parts[0] : truncate_identifier(apply_name_case(parts[0]));
  settings.target = {.schema = make_schema_identifier(apply_name_case(parts[1])),
                     .table = truncate_identifier(apply_name_case(parts[2]))};
  return settings;
}

std::vector<std::string> selection::check_matches(std::span<const source_name> existing_names,
                                                  const task_definition* previous) const {
  std::vector<std::string> warnings;
  const auto check = [&](const rule& candidate, std::string_view key, bool is_previous) {
    if (is_previous ||
        std::ranges::any_of(existing_names, [&](const source_name& name) { return candidate.matches(name); }))
      return;
    const std::string message = fmt::format("{} in {} matches no table or view on the source", candidate.text, key);
    if (candidate.is_literal() && candidate.table)
      throw usage_error(message + "; check its spelling, and the source user's SELECT privilege");
    if (candidate.is_literal() && key == "objects") throw usage_error(message + "; check its spelling");
    warnings.push_back(message);
  };
  for (const rule& candidate : include_) {
    const bool is_previous = previous != nullptr && std::ranges::contains(previous->include, candidate.text);
    check(candidate, "include", is_previous || definition_.include.empty());
  }
  for (const rule& candidate : exclude_) {
    check(candidate, "exclude", previous != nullptr && std::ranges::contains(previous->exclude, candidate.text));
  }
  for (const entry& compiled_entry : entries_)
    check(compiled_entry.pattern, "objects",
          has_previous_entry(previous, definition_.objects[compiled_entry.definition_index]));
  return warnings;
}

void selection::check_columns(std::span<const source_table* const> tables, const task_definition* previous) const {
  for (const entry& compiled_entry : entries_) {
    const object_entry& configured_entry = definition_.objects[compiled_entry.definition_index];
    if (configured_entry.columns.empty()) continue;
    auto matched = tables | std::views::filter(
                                [&](const source_table* table) { return compiled_entry.pattern.matches(table->name); });
    for (const std::string& column : std::views::keys(configured_entry.columns)) {
      const auto had_column = [&](const object_entry& previous_entry) {
        return previous_entry.pattern == configured_entry.pattern && previous_entry.columns.contains(column);
      };
      const auto has_column = [&](const source_table* table) { return table->find_column(column).has_value(); };
      if (column == "*" || matched.empty() || std::ranges::any_of(matched, has_column)) continue;
      // An existing rule stays valid after its column is renamed, unless the table moves to another target database.
      const auto changes_database = [&](const source_table* table) {
        return selection(*previous, ignore_case_).get_settings(table->name).database !=
               get_settings(table->name).database;
      };
      if (previous != nullptr && std::ranges::any_of(previous->objects, had_column) &&
          std::ranges::none_of(matched, changes_database))
        continue;
      throw usage_error(
          fmt::format("{} has no column {}; check its spelling under columns", configured_entry.pattern, column));
    }
  }
}

std::string get_state_database(const task_definition& definition) {
  if (!definition.target_database.empty()) return definition.target_database;
  if (definition.source_database.empty()) return "postgres";
  return truncate_identifier(definition.lower_names ? to_lower(definition.source_database)
                                                    : definition.source_database);
}

std::optional<std::string> find_online_ddl_original(const std::string& table) {
  static const RE2 shadow_table_name(R"(_+(.+?)(?:_\d{14})?_(?:gho|ghc|ghk|del|new|old))");
  std::string original;
  return table.starts_with('_') && RE2::FullMatch(table, shadow_table_name, &original) ? std::optional(original)
                                                                                       : std::nullopt;
}

}  // namespace penstock
