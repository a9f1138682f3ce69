#include "schema/ddl/table_change.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "schema/ddl/alter_parser.hpp"
#include "schema/ddl/column_resolver.hpp"
#include "schema/ddl/index_builder.hpp"
#include "schema/ddl/session_settings.hpp"
#include "schema/ddl/statement.hpp"
#include "schema/ddl/value_preservation.hpp"
#include "schema/filter/row_filter.hpp"
#include "schema/text.hpp"

namespace penstock {
namespace {

class table_editor {
 public:
  table_editor(const logged_statement& statement, const source_table& before, const ddl_context& context)
      : statement_(statement),
        before_(before),
        context_(context),
        clauses_(parse_alter(statement, before, context.server)) {}

  table_change apply_clauses() {
    const table_options& options = clauses_.options;
    if (options.system_versioned || before_.system_versioned) throw user_error("the table is system-versioned");
    apply_table_options(table_, clauses_.conversion, statement_, context_.server);
    conversion_collation_ = table_.collation;
    apply_table_options(table_, options, statement_, context_.server);
    edit_columns();
    edit_indexes();
    edit_constraints();
    add_constraints(table_, std::move(clauses_.added), statement_, context_);
    partition_change partitions = edit_partitioning();
    const bool has_unknown_effect =
        has_unknown_mode(statement_, context_.server) ||
        (table_.engine != before_.engine && !is_one_of(table_.engine, "innodb myisam aria memory"));
    const bool may_change_rows = partitions.may_change_rows || clauses_.ignores_errors || has_unknown_effect;
    std::string unlogged_changes = may_change_rows ? "its rows" : record_backfill_values();
    return {.table = std::move(table_),
            .columns = std::move(history_),
            .unlogged_changes = std::move(unlogged_changes),
            .removed_partitions = has_unknown_effect ? std::nullopt : std::move(partitions.removal),
            .keeps_empty_table = !has_unknown_effect && !partitions.may_change_rows};
  }

 private:
  struct column_slot {
    std::string name;
    const source_column* old = nullptr;
    const column_clause* clause = nullptr;
  };

  // Existing columns keep their order. Clauses that add or move a column are then applied in statement order.
  std::vector<column_slot> arrange_columns() {
    std::vector<column_slot> slots;
    for (const source_column& old : before_.columns) {
      if (contains_name(clauses_.dropped_columns, old.name)) {
        history_.dropped.insert(to_lower(old.name));
        continue;
      }
      const auto clause = std::ranges::find_if(
          clauses_.columns, [&](auto& candidate) { return equal_ignoring_case(candidate.old_name, old.name); });
      slots.push_back(clause == clauses_.columns.end() ? column_slot{old.name, &old}
                                                       : column_slot{clause->new_name, &old, &*clause});
      if (slots.back().name != old.name) history_.renamed[to_lower(old.name)] = slots.back().name;
    }
    for (const column_clause& clause : clauses_.columns) {
      column_slot moved{.name = clause.new_name, .clause = &clause};
      if (!clause.old_name.empty()) {
        const auto existing = std::ranges::find(slots, &clause, &column_slot::clause);
        if (existing == slots.end())
          throw user_error(fmt::format("the tracked definition has no column {}", clause.old_name));
        if (!clause.first && clause.after.empty()) continue;
        moved = *existing;
        slots.erase(existing);
      }
      auto position = clause.first ? slots.begin() : slots.end();
      if (!clause.after.empty()) {
        position = std::ranges::find_if(
            slots, [&](const column_slot& candidate) { return equal_ignoring_case(candidate.name, clause.after); });
        if (position++ == slots.end())
          throw user_error(fmt::format("the tracked definition has no column {}", clause.after));
      }
      slots.insert(position, moved);
    }
    return slots;
  }

  void convert_charset(source_column& column) const {
    column_type& type = column.type;
    if (type.charset.empty() || type.charset == "binary") return;
    // Servers may relabel the bytes of ENUM and SET values, and of a TEXT's default, without converting them.
    const std::string new_charset = get_collation_charset(conversion_collation_);
    const auto has_same_bytes = [&](const std::string& utf8) {
      return type.charset == new_charset || (type.charset == "utf8mb3" && new_charset == "utf8mb4") ||
             (is_ascii(utf8) && is_ascii_compatible(type.charset) && is_ascii_compatible(new_charset));
    };
    const bool has_text_default = type.kind == type_kind::text && column.default_value.kind == default_kind::text;
    if (!std::ranges::all_of(type.enum_values, has_same_bytes) ||
        (has_text_default && !has_same_bytes(column.default_value.text)))
      throw user_error(fmt::format("CONVERT TO may have changed the values or default of column {}", column.name));
    // A TEXT type is widened to hold as many characters as before.
    if (type.kind == type_kind::text) {
      const std::uint64_t max_bytes = (std::uint64_t{1} << (8 * type.length)) - 1;
      type.name = std::to_string(max_bytes / get_max_character_bytes(type, context_.server));
    }
    type.charset.clear();
    type.collation.clear();
    resolve_type(type, conversion_collation_, statement_, context_.server);
  }

  void edit_columns() {
    slots_ = arrange_columns();
    table_.columns.clear();
    for (const column_slot& slot : slots_) {
      const bool is_first = std::ranges::none_of(
          table_.columns, [](auto& candidate) { return candidate.type.kind == type_kind::timestamp; });
      const bool is_defined = slot.clause != nullptr && slot.clause->definition;
      source_column column = is_defined ? resolve_column_definition(*slot.clause->definition, table_.collation,
                                                                    is_first, statement_, context_)
                                        : *slot.old;
      if (table_.find_column(slot.name))
        throw user_error(fmt::format("the tracked definition already has column {}", slot.name));
      column.name = slot.name;
      if (!is_defined) rename_columns_in_expression(column.generated);
      if (clauses_.conversion.has_collation()) {
        const column_type* declared = is_defined ? &slot.clause->definition->column.type : nullptr;
        // Servers differ in which of the two takes precedence.
        if (declared != nullptr && !(declared->charset.empty() && declared->collation.empty()))
          throw user_error("the statement has both CONVERT TO and a column with its own character set or collation");
        convert_charset(column);
      }
      table_.columns.push_back(std::move(column));
    }
    for (const auto& [name, default_value] : clauses_.defaults) {
      resolve_default(table_.columns[table_.get_column_index(name)], default_value, statement_, context_);
    }
  }

  void rename_columns_in_expression(std::string& expression) const {
    if (!expression.empty() && !history_.renamed.empty())
      expression = rename_filter_columns(expression, history_.renamed);
  }

  void rename_column_reference(std::string& column) const {
    if (const auto found = history_.renamed.find(to_lower(column)); found != history_.renamed.end())
      column = found->second;
  }

  void edit_indexes() {
    std::erase_if(table_.indexes,
                  [&](const source_index& index) { return contains_name(clauses_.dropped_indexes, index.name); });
    for (source_index& index : table_.indexes) {
      const auto renamed = std::ranges::find_if(clauses_.renamed_indexes, [&](auto& rename_pair) {
        return equal_ignoring_case(rename_pair.first, index.name);
      });
      if (renamed != clauses_.renamed_indexes.end()) {
        index.name = renamed->second;
        index.is_implicit = false;
      }
      // A column that is dropped and added again in one statement stays in its indexes.
      std::erase_if(index.parts, [&](const key_part& part) {
        return history_.dropped.contains(to_lower(part.column)) && !table_.find_column(part.column);
      });
      for (key_part& part : index.parts) {
        rename_column_reference(part.column);
        rename_columns_in_expression(part.expression);
        if (index.kind == index_kind::primary) table_.columns[table_.get_column_index(part.column)].nullable = false;
      }
    }
    std::erase_if(table_.indexes, [](const source_index& index) { return index.parts.empty(); });
  }

  void edit_constraints() {
    const auto is_dropped = [&](const foreign_key& key) {
      return contains_name(clauses_.dropped_foreign_keys, key.name);
    };
    for (foreign_key& key : table_.foreign_keys) {
      for (std::string& column : key.columns) rename_column_reference(column);
      if (is_dropped(key)) mark_implicit_index(table_, key);
    }
    std::erase_if(table_.foreign_keys, is_dropped);
    std::erase_if(table_.checks, [&](const check_constraint& check) {
      if (contains_name(clauses_.dropped_checks, check.name)) return true;
      // MariaDB's unnamed checks belong to a column, and go with its old definition.
      const bool is_column_check = check.name.empty();
      const auto is_removed = [&](const std::string& column) {
        return history_.dropped.contains(to_lower(column)) ||
               (is_column_check && std::ranges::any_of(clauses_.columns, [&](const column_clause& clause) {
                  return clause.definition && equal_ignoring_case(clause.old_name, column);
                }));
      };
      if (history_.dropped.empty() && (!is_column_check || clauses_.columns.empty())) return false;
      return std::ranges::any_of(list_columns(parse_expression(check.expression, context_.server)), is_removed);
    });
    for (check_constraint& check : table_.checks) {
      rename_columns_in_expression(check.expression);
      for (const auto& [name, enforced] : clauses_.enforced_checks) {
        if (equal_ignoring_case(name, check.name)) check.enforced = enforced;
      }
    }
  }

  partition_change edit_partitioning() {
    const auto reads_renamed_column = [&](std::string expression) {
      const std::string original = expression;
      rename_columns_in_expression(expression);
      return expression != original;
    };
    // Servers differ in whether the expression follows the rename.
    if (std::ranges::any_of(table_.partitioning.expressions, reads_renamed_column)) table_.partitioning = {};
    partition_change change = apply_partition_clause(clauses_.partition_clause, table_.partitioning,
                                                     {context_.server, context_.evaluate, statement_.time_zone});
    table_.partitioning = change.partitioning;
    return change;
  }

  // Records the backfill values of added columns. Returns the result for table_change::unlogged_changes.
  std::string record_backfill_values() {
    for (std::size_t i = 0; i < slots_.size(); ++i) {
      source_column& column = table_.columns[i];
      if (slots_[i].old != nullptr) {
        source_column old = *slots_[i].old;
        rename_columns_in_expression(old.generated);
        if (is_same_expression(old.generated, column.generated, context_.server)) column.generated = old.generated;
        if (may_change_generated_values(old, column, table_, statement_, context_.server) ||
            !preserves_values(old, column, statement_, context_))
          return "the values of column " + column.name;
      } else if (const auto backfill_value = get_backfill_value(column, statement_, context_)) {
        history_.added.emplace(column.name, *backfill_value);
      } else {
        return "the values of column " + column.name;
      }
    }
    return "";
  }

  const logged_statement& statement_;
  const source_table& before_;
  const ddl_context& context_;
  alter_clauses clauses_;
  source_table table_ = before_;
  std::vector<column_slot> slots_;
  column_history history_;
  std::string conversion_collation_;
};

}  // namespace

void column_history::append(const column_history& next) {
  const auto make_name_matcher = [](const std::string& name) {
    return [name](const auto& entry) { return to_lower(entry) == name; };
  };
  const column_history previous = *this;
  // Calls `on_added` with the entry of a column that this history added, or else `on_existing` with its original name.
  const auto trace_column = [&](const std::string& name, const auto& on_added, const auto& on_existing) {
    const auto added_entry =
        std::ranges::find_if(previous.added, make_name_matcher(name), [](const auto& pair) { return pair.first; });
    const auto moved =
        std::ranges::find_if(previous.renamed, make_name_matcher(name), [](const auto& pair) { return pair.second; });
    added_entry != previous.added.end() ? on_added(*added_entry)
                                        : on_existing(moved == previous.renamed.end() ? name : moved->first);
  };
  const auto erase_added = [&](const auto& added_entry) { added.erase(added_entry.first); };
  for (const std::string& name : next.dropped) {
    trace_column(name, erase_added, [&](const std::string& old) {
      renamed.erase(old);
      dropped.insert(old);
    });
  }
  for (const auto& [name, to] : next.renamed) trace_column(name, erase_added, [](const std::string&) {});
  for (const auto& [name, to] : next.renamed) {
    trace_column(
        name, [&](const auto& added_entry) { added.insert_or_assign(to, added_entry.second); },
        [&](const std::string& old) { renamed[old] = to; });
  }
  for (const auto& [name, backfill_value] : next.added) added.insert_or_assign(name, backfill_value);
}

table_change apply_alter_table(const logged_statement& statement, const source_table& before,
                               const ddl_context& context) {
  return table_editor(statement, before, context).apply_clauses();
}

}  // namespace penstock
