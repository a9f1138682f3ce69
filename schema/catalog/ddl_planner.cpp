#include "schema/catalog/ddl_planner.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "schema/catalog/column_planner.hpp"
#include "schema/catalog/dependency_graph.hpp"
#include "schema/catalog/key_tables.hpp"
#include "schema/catalog/online_schema_change.hpp"
#include "schema/catalog/rename_planner.hpp"
#include "schema/ddl/alter_parser.hpp"
#include "schema/overloaded.hpp"
#include "schema/text.hpp"

namespace penstock {
namespace {

// The binlog does not record a session's default engine, and most engines ignore foreign keys.
bool may_ignore_cascades(const source_table& table, const ddl_context& context) {
  if (!is_cascade_child(table)) return false;
  const auto engine = context.evaluate(fmt::format(
      "COALESCE((SELECT engine FROM information_schema.tables WHERE table_schema = {} AND table_name = {}), "
      "@@global.default_storage_engine)",
      quote_mysql_string(table.name.database), quote_mysql_string(table.name.table)));
  return engine && !equal_ignoring_case(*engine, table.engine);
}

// A changed table may change what its views return.
void invalidate_views(catalog_editor& editor) {
  if (!editor.get_record().views.empty()) editor.update_record().views_are_current = false;
}

// The renames that can be parsed without the table's definition.
column_renames find_column_renames(const source_statement& statement) {
  column_renames renames;
  try {
    for (const column_clause& clause : parse_alter(statement.logged, {}, statement.sql_dialect).columns) {
      if (!clause.old_name.empty() && clause.old_name != clause.new_name)
        renames[to_lower(clause.old_name)] = clause.new_name;
    }
  } catch (const user_error&) {
    return {};
  }
  return renames;
}

class statement_planner {
 public:
  statement_planner(table_planner& tables, const ddl_input& input)
      : tables_(tables), editor_(tables.editor), input_(input), statement_(input.statement) {}

  void operator()(const ddl::ignored_statement& /*statement*/) {}
  void operator()(const ddl::statement_format_write& /*statement*/) {}
  void operator()(const ddl::change_views& /*statement*/) { editor_.update_record().views_are_current = false; }
  void operator()(const ddl::rename_tables& rename) { plan_renames(tables_, input_, rename); }

  void operator()(const ddl::create_table& create) {
    const source_name name = normalize(create.name);
    if (record_shadow_table_creation(editor_, create, statement_.logged)) return;
    if (create.replaces) drop_table(name);
    const source_table_entry* known = editor_.find(name);
    if (known != nullptr && (!known->definition_known || !known->source.columns.empty())) {
      // A table that was found by listing the source is ahead of the binlog position.
      if (!create.if_not_exists || !known->definition_known)
        invalidate_definition(editor_, known->id, "the binlog has a CREATE TABLE for it");
      return;
    }
    auto settings = editor_.find_settings(name);
    if (settings && !settings->applies(ddl_kind::create_table)) settings.reset();
    if (!settings && known == nullptr) return;
    source_table_entry& entry = editor_.add_source(name, std::move(settings));
    auto definition = create.if_not_exists && may_be_view(name) ? std::nullopt : parse_definition(create, name);
    entry.definition_known = definition.has_value();
    if (!definition) return;
    entry.source = std::move(*definition);
    require_row_events(entry);
    if (entry.is_selected()) start_without_load(entry);
  }

  void operator()(const ddl::alter_table& alter) {
    record_shadow_table_alter(editor_, alter.name, statement_.logged);
    track_dropped_columns(editor_, alter.name);
    if (const source_table_entry* entry = editor_.find(alter.name)) {
      editor_.update_metadata(entry->id).shadow_table_alters.reset();
      if (entry->source.columns.empty())
        record_column_renames(editor_.update(entry->id), find_column_renames(statement_));
      plan_alter(tables_, input_, entry->id,
                 [&] { return apply_alter_table(statement_.logged, entry->source, input_.context); });
    }
    if (alter.partner) {
      if (const source_table_entry* partner = editor_.find(*alter.partner)) {
        invalidate_definition(editor_, partner->id, "it was exchanged with a partition");
      } else {
        track_new_name(editor_, normalize(*alter.partner));
      }
    }
    if (alter.new_name) plan_renames(tables_, input_, {{{alter.name, *alter.new_name}}});
  }

  void operator()(const ddl::drop_tables& drop) {
    for (const source_name& name : drop.names) {
      if (const source_table_entry* original = find_shadowed_entry(editor_, name))
        editor_.update_metadata(original->id).shadow_table_alters.reset();
      drop_table(name);
    }
  }

  void operator()(const ddl::truncate_table& truncate) {
    const source_table_entry* entry = editor_.find(truncate.name);
    if (entry != nullptr) truncate_key_table(tables_, entry->id);
    if (entry == nullptr || !entry->is_selected()) return;
    if (editor_.update(entry->id).table == table_id::none) return;
    const bool is_replayed = entry->settings.applies(ddl_kind::truncate_table) && !entry->settings.ignores_deletes();
    is_replayed ? tables_.delete_source_rows(*entry) : retain_rows(*entry);
  }

  void operator()(const ddl::repair_tables& repair) {
    for (const source_name& name : repair.names) {
      const source_table_entry* entry = editor_.find(name);
      if (entry != nullptr && !entry->source.supports_snapshots())
        editor_.apply_event(entry->id, table_event::invalidated, "REPAIR TABLE may have removed rows");
    }
  }

  void operator()(const ddl::define_database& database) {
    if (database.replaces) (*this)(ddl::drop_database{database.name});
    const std::string name = normalize({database.name, ""}).database;
    auto& collations = editor_.update_record().database_collations;
    if (database.is_new ? !database.if_not_exists || !collations.contains(name) : database.collation.has_value())
      collations[name] = database.collation.value_or(statement_.server_collation);
  }

  void operator()(const ddl::drop_database& database) {
    const std::string name = normalize({database.name, ""}).database;
    ddl::drop_tables drop;
    for (const auto& [id, entry] : editor_.get_catalog().objects) {
      if (normalize(entry.source.name).database == name) drop.names.push_back(entry.source.name);
    }
    (*this)(drop);
    editor_.update_record().database_collations.erase(name);
    editor_.update_record().views_are_current = false;
  }

 private:
  [[nodiscard]] source_name normalize(const source_name& name) const {
    return statement_.sql_dialect.normalize_name(name);
  }

  // MySQL logs CREATE TABLE IF NOT EXISTS even if a view has the name.
  [[nodiscard]] bool may_be_view(const source_name& name) const {
    // Without a copy phase, the rows of a table whose definition is read later would be missed.
    return (input_.are_views_ahead && editor_.get_task().has(phase::copy)) ||
           std::ranges::contains(editor_.get_record().views, name,
                                 [&](const auto& view) { return normalize(view.source); });
  }

  // Empty if the definition must be read from the source.
  std::optional<source_table> parse_definition(const ddl::create_table& create, const source_name& name) {
    if (create.like) {
      const source_table_entry* original = editor_.find(*create.like);
      const bool is_known = original != nullptr && original->definition_known && !original->source.columns.empty();
      return is_known ? std::optional(copy_table_definition(original->source, name)) : std::nullopt;
    }
    try {
      const auto& collations = editor_.get_record().database_collations;
      const std::string collation = collations.contains(name.database) ? collations.at(name.database) : "";
      source_table table = apply_create_table(statement_.logged, name, collation, input_.context);
      if (statement_.is_exact && !may_ignore_cascades(table, input_.context)) return table;
    } catch (const user_error& error) {
      editor_.get_edit().notices.push_back(
          {fmt::format("the definition of {} will be read from the source: {}", name.to_text(), error.what())});
    }
    return std::nullopt;
  }

  // A new table needs no load, unless its target table is being loaded or holds rows that are not another shard's.
  void start_without_load(const source_table_entry& entry) {
    if (const target_table_entry* table = tables_.find_table(entry.settings.target)) {
      const bool replaces_rows = editor_.list_sources(table->id).empty() && !entry.settings.ignores_deletes() &&
                                 !table->has_retained_rows && !tables_.is_shared(table->id);
      if (table->is_initial_load || !are_all_sources_streaming(editor_, table->id) || replaces_rows) return;
    }
    tables_.attach_source(entry.id);
    tables_.map_schema(entry.table);
    tables_.prepare_for_load(entry.table);
    editor_.apply_event(entry.id, table_event::load_skipped);
    tables_.complete_table(entry.table);
    editor_.get_edit().redefined_sources.insert(entry.id);
    invalidate_views(editor_);
  }

  void retain_rows(const source_table_entry& entry) {
    const target_table_entry& table = editor_.at(entry.table);
    if (entry.settings.ignores_deletes() || table.has_retained_rows || table.is_initial_load) return;
    editor_.update(table.id).has_retained_rows = true;
    tables_.alter_in_place(table.id);
  }

  void drop_table(const source_name& name) {
    const source_table_entry* entry = editor_.find(name);
    if (entry == nullptr) return;
    drop_key_table(tables_, entry->id);
    const bool is_replayed = entry->settings.applies(ddl_kind::drop_table) && !entry->settings.ignores_deletes();
    if (entry->table != table_id::none && !is_replayed) retain_rows(*entry);
    // An online schema change may drop the table and then rename its shadow table. Readers keep the old rows until
    // that is loaded.
    tables_.detach_source(entry->id,
                          is_replayed && !entry->shadow_table_alters ? row_retention::remove : row_retention::keep);
    deselect(editor_, entry->id);
    editor_.update(entry->id) = {.id = entry->id, .source = {.name = entry->source.name}, .state = entry->state};
  }

  table_planner& tables_;
  catalog_editor& editor_;
  const ddl_input& input_;
  const source_statement& statement_;
};

}  // namespace

bool proxies_other_tables(const source_table& table) { return is_one_of(table.engine, "mrg_myisam merge federated"); }

void require_row_events(const source_table_entry& entry) {
  if (!entry.is_selected() || !proxies_other_tables(entry.source)) return;
  throw user_error(
      {.message = fmt::format("{} is a MERGE or FEDERATED table: its rows change without binlog events for it",
                              entry.source.name.to_text()),
       .hint = "add it to exclude, and run apply"});
}

void plan_alter(table_planner& tables, const ddl_input& input, object_id id,
                const std::function<table_change()>& parse_change) {
  catalog_editor& editor = tables.editor;
  const source_table_entry& entry = editor.at(id);
  std::optional<table_change> change;
  std::string cause = "its ALTER TABLE failed part way, or has bytes that are not valid text";
  try {
    if (!entry.source.columns.empty()) change = parse_change();
  } catch (const user_error& error) {
    cause = fmt::format("its ALTER TABLE cannot be replayed: {}", error.what());
  }
  if (!change || !input.statement.is_exact) invalidate_definition(editor, id, cause);
  if (change && !is_cascade_child(entry.source) && may_ignore_cascades(change->table, input.context))
    invalidate_definition(editor, id, "the binlog does not show whether its engine enforces foreign keys");
  if (change) plan_table_change(tables, id, *change);
  require_row_events(entry);
  invalidate_views(editor);
}

std::vector<source_name> list_affected_tables(const ddl_statement& statement) {
  using name_list = std::vector<source_name>;
  return std::visit(overloaded{
                        [](const ddl::create_table& create) { return name_list{create.name}; },
                        [](const ddl::alter_table& alter) {
                          return name_list{alter.name, alter.new_name.value_or(alter.name),
                                           alter.partner.value_or(alter.name)};
                        },
                        [](const ddl::drop_tables& drop) { return drop.names; },
                        [](const ddl::truncate_table& truncate) { return name_list{truncate.name}; },
                        [](const ddl::repair_tables& repair) { return repair.names; },
                        [](const ddl::rename_tables& rename) {
                          name_list names;
                          for (const auto& [from, to] : rename.pairs) names.insert(names.end(), {from, to});
                          return names;
                        },
                        [](const auto&) { return name_list(); },
                    },
                    statement);
}

bool affects_tracked_tables(const catalog_editor& editor, const ddl_statement& statement) {
  if (std::holds_alternative<ddl::ignored_statement>(statement)) return false;
  const auto names = list_affected_tables(statement);
  return names.empty() || std::ranges::any_of(names, [&](const source_name& name) {
           return editor.find(name) != nullptr || editor.get_rules().selects(name) ||
                  find_shadowed_entry(editor, name) != nullptr;
         });
}

void plan_ddl(table_planner& tables, const ddl_input& input, const ddl_statement& statement) {
  std::visit(statement_planner(tables, input), statement);
}

}  // namespace penstock
