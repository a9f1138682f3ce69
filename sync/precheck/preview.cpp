#include "sync/precheck/preview.hpp"

#include "connectors/mysql/charsets.hpp"
#include "connectors/postgres/introspection.hpp"
#include "schema/catalog/definition_tracker.hpp"
#include "schema/catalog/dependency_graph.hpp"
#include "schema/catalog/selection_planner.hpp"
#include "sync/destinations/postgres/ddl_executor.hpp"

namespace penstock {
namespace {

constexpr std::uint64_t max_counted_rows = 100'000;

std::string format_target(const object_settings& settings) {
  return settings.database + '.' + settings.target.to_text();
}

// Empty if the new filter excludes no row that the old one included.
std::string describe_filtered_rows(mysql::session& source, const source_table_entry& before,
                                   const source_table_entry& after, const dialect& server) {
  if (after.settings.where.empty() || after.settings.where == before.settings.where || after.settings.ignores_deletes())
    return "";
  const auto build_condition = [&](const object_settings& settings) {
    return settings.where.empty() ? "TRUE" : row_filter(settings.where, after.source, server).to_sql();
  };
  try {
    const std::string sql =
        fmt::format("SELECT COUNT(*) FROM (SELECT 1 FROM {} WHERE ({}) AND ({}) IS NOT TRUE LIMIT {}) excluded",
                    after.source.name.to_sql(), build_condition(before.settings), build_condition(after.settings),
                    max_counted_rows);
    const std::uint64_t row_count = source.query(sql).at(0).get_number(0);
    if (row_count == 0) return "";
    return fmt::format("{}{} row{}", row_count == max_counted_rows ? "at least " : "", row_count,
                       row_count == 1 ? "" : "s");
  } catch (const user_error&) {
    return "rows that no longer match";  // the old filter reads a column that has been dropped
  }
}

std::string describe_deletions(mysql::session& source, const source_table_entry& before,
                               const source_table_entry& after, const dialect& server) {
  if (after.settings.ignores_deletes()) return "";
  std::vector<std::string> deletions;
  if (std::string rows = describe_filtered_rows(source, before, after, server); !rows.empty())
    deletions.push_back(std::move(rows));
  if (before.settings.ignores_deletes()) deletions.emplace_back("rows that the source has deleted");
  for (const source_column& column : after.source.columns) {
    if (after.settings.get_column_rule(column.name).drop && !before.settings.get_column_rule(column.name).drop)
      deletions.push_back("column " + column.name);
  }
  return join(deletions, ", ");
}

// Whether the table's load deletes rows that came from elsewhere.
bool replaces_existing_rows(const catalog_editor& editor, const catalog& before, const source_table_entry& entry) {
  const target_table_entry& table = editor.at(entry.table);
  if (editor.get_task().existing_rows != existing_rows_policy::replace || table.has_foreign_rows) return false;
  const auto previous = before.tables.find(table.id);
  const auto had_other_source = [&] {
    if (previous->second.last_source) return previous->second.last_source->source != entry.source.name;
    return !before.objects.contains(entry.id) || before.objects.at(entry.id).table != table.id;
  };
  const bool changes_source =
      previous != before.tables.end() && table.last_source && table.model.shard_column.empty() && had_other_source();
  const bool is_adopted = table.is_preexisting && !table.is_created && editor.get_task().shard_prefix.empty();
  return (changes_source || is_adopted) && editor.context.lookups.has_rows(table.model.name, "true");
}

// These take no locks. A table that the user does not own counts as empty, so that the precheck can report it.
catalog_lookups create_preview_lookups(postgres::session& target, const std::string& task) {
  catalog_lookups lookups = create_postgres_lookups(target, task);
  const catalog_lookups defaults;
  lookups.read_applied_schema = defaults.read_applied_schema;
  lookups.lock_table_creation = defaults.lock_table_creation;
  lookups.has_rows = [&target](const target_name& name, const std::string& condition) {
    return postgres::is_owned(target, name) && postgres::has_rows(target, name, condition);
  };
  return lookups;
}

class preview_builder {
 public:
  preview_builder(task_connections& connections, bool follows_binlog)
      : connections_(connections),
        server_(connections.get_server_info().sql_dialect),
        rules_(connections.spec.definition, server_.folds_table_names),
        follows_binlog_(follows_binlog) {}

  task_preview build_preview() {
    const auto stored = connections_.get_store().find();
    preview_.source_schema =
        introspect_source(connections_.get_source(), connections_.get_server_info(), rules_, follows_binlog_);
    std::set<std::string> databases = stored ? stored->databases : std::set{connections_.get_state_database()};
    std::vector<source_name> source_names;
    std::vector<const source_table*> definitions;
    for (const auto& [name, is_view] : preview_.source_schema.listing.objects) {
      source_names.push_back(name);
      if (rules_.selects(name)) databases.insert(rules_.get_settings(name).database);
    }
    for (const auto& [name, definition] : preview_.source_schema.definitions) {
      if (definition) definitions.push_back(&*definition);
    }
    const task_definition* stored_definition = stored ? &stored->definition : nullptr;
    preview_.warnings = rules_.check_matches(source_names, stored_definition);
    rules_.check_columns(definitions, stored_definition);
    const auto table_names = std::views::keys(preview_.source_schema.definitions);
    sizes_ = mysql::read_sizes(connections_.get_source(), std::vector(table_names.begin(), table_names.end()));
    for (const std::string& database : databases) plan_database(database);
    std::ranges::stable_sort(preview_.objects, {}, &planned_object::source);
    return std::move(preview_);
  }

 private:
  void plan_database(const std::string& database) {
    const task_spec& spec = connections_.spec;
    const auto target = connections_.connect(database);
    catalog_context context{
        .database = database, .server = server_, .charsets = charsets_, .follows_binlog = follows_binlog_};
    std::optional<state::stored_pipeline> stored;
    if (target) {
      stored = state::pipeline_store(*target, spec.name).load();
      context.features = postgres::read_features(*target);
      context.lookups = create_preview_lookups(*target, spec.name);
    }
    const state::stored_pipeline before =
        std::move(stored).value_or(state::stored_pipeline{.record = {.definition = spec.definition}});
    context.lookups.has_source_table = std::bind_front(has_source_table, std::ref(connections_.get_source()));
    catalog_editor editor(std::move(context), before.record, before.tables);
    table_planner tables(editor);
    plan_selection(tables, spec.definition, false, preview_.source_schema.listing.objects);
    definition_tracker definitions(editor);
    definitions.add_definitions(preview_.source_schema.definitions, {});
    const std::set<object_id> loaded = definitions.accept_definitions(tables, {}, {});
    // As if the loads had completed, so that the routes have plans.
    for (const object_id id : loaded) editor.apply_event(id, table_event::load_skipped);
    reconcile_dependencies(editor);
    preview_.databases[database] = {.tables = editor.get_catalog(), .routes = editor.rebuild_routing()};
    require_valid_types(database, editor.get_catalog());
    list_tables(editor, before.tables, loaded);
    list_views(editor, before.record.views);
  }

  void require_valid_types(const std::string& database, const catalog& tables) const {
    std::map<std::string, std::string> columns_by_type;
    for (const auto& [id, table] : tables.tables) {
      for (const target_column& column : table.model.columns) {
        if (column.type.format == wire_format::cast && !table.is_preexisting)
          columns_by_type.emplace(column.type.sql, table.model.name.to_text() + '.' + column.name);
      }
    }
    if (columns_by_type.empty()) return;
    const auto target =
        postgres::connect_to_any_database(connections_.spec.target.with_database(database), connections_.stop);
    for (const auto& [type, column] : columns_by_type) {
      try {
        target->query("SELECT $1::regtype", {type});
      } catch (const postgres::server_error& error) {
        throw usage_error(error.add_context(fmt::format("{} cannot be {}", column, type),
                                            "check its spelling under types or columns"));
      }
    }
  }

  void list_tables(const catalog_editor& editor, const catalog& before, const std::set<object_id>& loaded) {
    const catalog& after = editor.get_catalog();
    for (const auto& [id, entry] : before.objects) {
      if (!entry.is_selected() || (after.objects.contains(id) && editor.at(id).is_selected())) continue;
      preview_.objects.push_back(
          {entry.source.name.to_text(), format_target(entry.settings), entry.settings.where, object_change::removed});
    }
    const auto sources_by_target = after.get_source_entries();
    for (const auto& [id, entry] : after.objects) {
      if (!entry.is_selected()) continue;
      const mysql::table_size size = sizes_[entry.source.name];
      planned_object planned{.source = entry.source.name.to_text(),
                             .target = format_target(entry.settings),
                             .filter = entry.settings.where,
                             .is_merged = entry.table != table_id::none && sources_by_target.at(entry.table).size() > 1,
                             .is_loaded = (loaded.contains(id) ||
                                           (is_pending(entry.state) && editor.get_record().modified.contains(id))) &&
                                          editor.get_task().has(phase::copy),
                             .rows = size.rows,
                             .bytes = size.bytes};
      const auto previous = before.objects.find(id);
      if (previous == before.objects.end() || !previous->second.is_selected()) {
        planned.change = object_change::added;
      } else if (previous->second.settings != entry.settings || editor.get_record().modified.contains(id)) {
        planned.change = object_change::changed;
        if (previous->second.was_streaming)
          planned.deletes = describe_deletions(connections_.get_source(), previous->second, entry, server_);
      }
      if (planned.is_loaded && replaces_existing_rows(editor, before, entry)) planned.deletes = "the existing rows";
      if (planned.change != object_change::kept && !planned.filter.empty() && entry.definition_known)
        require_valid_filter(entry);
      preview_.objects.push_back(std::move(planned));
    }
  }

  void require_valid_filter(const source_table_entry& entry) {
    try {
      connections_.get_source().query(fmt::format("SELECT 1 FROM {} WHERE {} LIMIT 0", entry.source.name.to_sql(),
                                                  row_filter(entry.settings.where, entry.source, server_).to_sql()));
    } catch (const mysql::server_error& error) {
      // The precheck reports missing privileges.
      if (!error.is_access_denied())
        throw usage_error(error.add_context("cannot use the filter of " + entry.source.name.to_text()));
    }
  }

  void list_views(catalog_editor& editor, const std::vector<view_record>& before) {
    for (const view_record& view : editor.get_record().views) {
      const auto settings = editor.find_settings(view.source);
      const auto previous = std::ranges::find(before, view.source, &view_record::source);
      planned_object planned{
          .source = view.source.to_text(),
          .target = settings ? format_target(*settings) : editor.context.database + '.' + view.target.to_text(),
          .is_view = true};
      if (!settings || previous == before.end()) {
        planned.change = settings ? object_change::added : object_change::removed;
      } else if (previous->target != settings->target) {
        planned.change = object_change::changed;
      }
      preview_.objects.push_back(std::move(planned));
    }
  }

  task_connections& connections_;
  const dialect& server_;
  selection rules_;
  bool follows_binlog_;
  charset_source charsets_ = mysql::create_charset_source(connections_.get_source());
  std::map<source_name, mysql::table_size> sizes_;
  task_preview preview_;
};

}  // namespace

std::set<std::string> task_preview::list_database_names() const {
  const auto names = std::views::keys(databases);
  return {names.begin(), names.end()};
}

std::vector<std::string> task_preview::to_sql() const {
  std::vector<std::string> script;
  for (const auto& [name, database] : databases) {
    if (databases.size() > 1) script.push_back("\\connect " + quote_postgres_identifier(name));
    std::set<std::string> schemas{"public"};
    for (const auto& [id, table] : database.tables.tables) {
      if (table.is_preexisting) continue;
      if (schemas.insert(table.model.name.schema).second)
        script.push_back("CREATE SCHEMA IF NOT EXISTS " + quote_postgres_identifier(table.model.name.schema) + ';');
      for (const statements& step : {create_table(table.model), create_indexes(table.model)}) {
        for (const std::string& statement : step) script.push_back(statement + ';');
      }
    }
  }
  return script;
}

task_preview preview_task(task_connections& connections, bool follows_binlog) {
  return preview_builder(connections, follows_binlog).build_preview();
}

}  // namespace penstock
