#include "sync/precheck/table_checks.hpp"

#include "connectors/mysql/privileges.hpp"
#include "connectors/mysql/server_product.hpp"
#include "schema/catalog/ddl_planner.hpp"
#include "schema/catalog/load_planner.hpp"

namespace penstock {
namespace {

using enum check_status;
using table_list = std::vector<const source_table_entry*>;

constexpr std::size_t tables_per_round_trip = 200;

template <class predicate>
std::vector<std::string> list_matching_names(const table_list& tables, const predicate& is_match) {
  std::vector<std::string> names;
  for (const source_table_entry* source_entry : tables) {
    if (is_match(source_entry->source)) names.push_back(source_entry->source.name.to_text());
  }
  return names;
}

// SELECT * also fails if the user has only column-level privileges.
void check_select_privileges(mysql::session& source, const table_list& tables, check_report& report) {
  std::set<std::string> denied_objects;
  for (std::size_t checked_count = 0; checked_count < tables.size();) {
    std::vector<std::string> batch;
    for (const source_table_entry* source_entry :
         std::span(tables).subspan(checked_count) | std::views::take(tables_per_round_trip)) {
      batch.push_back(fmt::format("SELECT * FROM {} LIMIT 0", source_entry->source.name.to_sql()));
    }
    const std::size_t success_count = source.query_each(batch).size();
    checked_count += success_count;
    if (success_count == batch.size()) continue;
    try {
      source.query(batch[success_count]);
    } catch (const mysql::server_error& error) {
      if (error.is_access_denied())
        denied_objects.insert(quote_mysql_identifier(tables[checked_count]->source.name.database) + ".*");
    }
    ++checked_count;
  }
  const auto format_grant = [&](const std::string& objects) {
    return fmt::format("GRANT SELECT ON {} TO {}", objects, mysql::read_current_account(source));
  };
  report.add("reading", fail,
             denied_objects.empty()
                 ? ""
                 : "the source user lacks SELECT on some tables; run: " + join(denied_objects, "; ", format_grant),
             fmt::format("{} tables", tables.size()));
}

void check_replication_support(const task_preview& preview, const table_list& tables, check_report& report) {
  report.add_list(
      "tables without a key", warn,
      list_matching_names(tables, [](const source_table& table) { return table.get_identity_index() == nullptr; }),
      "updates and deletes are slower, and an interrupted load restarts; add a primary key");
  std::vector<std::string> reloaded_tables;
  for (const auto& [name, database] : preview.databases) {
    for (const auto& [id, parent] : database.routes->get_routes()) {
      for (const cascade_link& link : parent.children) {
        const source_table_entry& child = database.tables.objects.at(link.child);
        const bool is_replayed = (!link.on_delete || link.replays_delete) && (!link.on_update || link.replays_update);
        if (!is_replayed && child.is_selected()) reloaded_tables.push_back(child.source.name.to_text());
      }
    }
  }
  std::ranges::sort(reloaded_tables);
  reloaded_tables.erase(std::ranges::unique(reloaded_tables).begin(), reloaded_tables.end());
  report.add_list(
      "cascades", warn, reloaded_tables,
      "each cascading change reloads them, and frequent cascades stop the task; do not drop their key or foreign key "
      "columns or filter on the foreign key columns, or exclude them");
  report.add_list(
      "tables over other tables", fail, list_matching_names(tables, proxies_other_tables),
      "changes to MERGE and FEDERATED tables are not logged under their names; exclude them, or use migrate");
}

// Whether a unique key has a case-insensitive text column with the given `collation` setting.
bool has_case_insensitive_key(const source_table_entry& entry, collation_policy policy) {
  const source_table& table = entry.source;
  return std::ranges::any_of(table.indexes, [&](const source_index& index) {
    return index.is_unique() && std::ranges::any_of(index.parts, [&](const key_part& part) {
             return !part.column.empty() && table.column(part.column).type.is_text() &&
                    table.column(part.column).type.collation.ends_with("_ci") &&
                    entry.settings.get_collation_policy(part.column) == policy;
           });
  });
}

void check_key_collations(const table_list& tables, check_report& report) {
  std::vector<std::string> binary_names;
  bool has_unique_policy = false;
  for (const source_table_entry* entry : tables) {
    if (has_case_insensitive_key(*entry, collation_policy::binary))
      binary_names.push_back(entry->source.name.to_text());
    has_unique_policy = has_unique_policy || has_case_insensitive_key(*entry, collation_policy::unique);
  }
  report.add_list("letter case in keys", warn, binary_names,
                  "with collation: binary, their unique keys accept both 'a' and 'A' on PostgreSQL; set collation: "
                  "unique to keep them case-insensitive");
  if (binary_names.empty() && has_unique_policy) {
    report.items.back().message =
        "unique keys ignore letter case after finalization; on PostgreSQL, = and LIKE do not, and accents and trailing "
        "spaces are significant";
  }
}

// information_schema omits, without an error, the stored programs on which the account has no privilege.
std::vector<std::string> list_hidden_program_kinds(const mysql::account_privileges& privileges,
                                                   const std::string& database) {
  const auto has_privilege = [&](const std::string& privilege) {
    return privileges.has_on_database(privilege, database);
  };
  std::vector<std::string> kinds;
  if (!has_privilege("TRIGGER")) kinds.emplace_back("triggers");
  if (!has_privilege("EVENT")) kinds.emplace_back("events");
  if (!privileges.has_global("SELECT") && !privileges.has_global("SHOW_ROUTINE") && !has_privilege("EXECUTE") &&
      !has_privilege("ALTER ROUTINE") && !has_privilege("CREATE ROUTINE")) {
    kinds.emplace_back("routines");
  }
  return kinds;
}

void check_stored_programs(mysql::session& source, const table_list& tables, check_report& report) {
  std::set<source_name> names;
  std::set<std::string> databases;
  for (const source_table_entry* entry : tables) {
    names.insert(entry->source.name);
    databases.insert(entry->source.name.database);
  }
  std::vector<std::string> programs;
  for (const mysql::stored_program& program : mysql::list_related_programs(source, names)) {
    programs.push_back(program.kind + ' ' + program.name.to_text());
  }
  report.add_list("stored programs", warn, programs,
                  "their row changes are replicated, but the programs are not migrated; recreate them on PostgreSQL "
                  "after the cutover");

  const mysql::account_privileges privileges(source);
  for (const std::string& database : databases) {
    const std::vector<std::string> kinds = list_hidden_program_kinds(privileges, database);
    if (kinds.empty()) continue;
    check_result& item = report.items.back();
    item.result = warn;
    item.message = fmt::format(
        "{}the source user cannot list the {} of database {}, and penstock does not migrate any; run check as an "
        "administrator, or run: GRANT TRIGGER, EVENT, EXECUTE ON {}.* TO {}",
        programs.empty() ? "unknown: " : item.message + "; there may be more: ", join(kinds, ", "), database,
        quote_mysql_identifier(database), mysql::read_current_account(source));
    return;
  }
}

// TiDB stores UTF-8 in latin1 columns without validating it, so their bytes have no reliable encoding.
void check_tidb_charsets(const table_list& tables, check_report& report) {
  const auto has_latin1_column = [](const source_table& table) {
    return std::ranges::any_of(table.columns,
                               [](const source_column& column) { return column.type.collation.starts_with("latin1"); });
  };
  report.add_list("character sets", fail, list_matching_names(tables, has_latin1_column),
                  "TiDB does not store latin1 as MySQL does; convert their latin1 columns to utf8mb4, or exclude them");
}

void check_differences(task_connections& connections, const task_preview& preview, const table_list& tables,
                       check_report& report) {
  check_key_collations(tables, report);
  std::vector<std::string> mixed_case_tables;
  std::vector<std::string> notes;
  for (const auto& [name, database] : preview.databases) {
    for (const auto& [id, table] : database.tables.tables) {
      const std::string identifiers =
          table.model.name.to_text() +
          join(table.model.columns, "", [](const target_column& column) { return column.name; });
      if (!table.is_created && !table.is_preexisting && identifiers != to_lower(identifiers))
        mixed_case_tables.push_back(table.model.name.to_text());
      if (!table.is_created) notes.insert(notes.end(), table.notes.begin(), table.notes.end());
    }
  }
  report.add_list("mixed-case names", warn, mixed_case_tables,
                  "queries must quote their identifiers; to avoid that, set names: lower");
  report.add_list("renamed or left out", warn, notes, "plan --sql shows the result");
  const auto has_zero_default = [](const source_column& column) {
    return column.type.is_datetime() && column.default_value.text.starts_with("0000-00-00");
  };
  report.add_list(
      "zero dates", warn,
      list_matching_names(
          tables, [&](const source_table& table) { return std::ranges::any_of(table.columns, has_zero_default); }),
      connections.spec.definition.zero_dates_as_null ? "0000-00-00 becomes NULL"
                                                     : "0000-00-00 becomes -infinity; or set zero_dates: set_null");
  check_stored_programs(connections.get_source(), tables, report);
}

}  // namespace

std::vector<std::string> list_consistent_snapshot_tables(const task_preview& preview) {
  std::vector<std::string> names;
  for (const database_preview& database : std::views::values(preview.databases)) {
    for (const source_table_entry& entry : std::views::values(database.tables.objects)) {
      if (!entry.is_selected() || !entry.definition_known) continue;
      const route& table = database.routes->at(entry.id);
      if (table.accepts_changes() &&
          needs_consistent_snapshot(table, database.tables, !database.tables.tables.at(entry.table).is_initial_load))
        names.push_back(entry.source.name.to_text());
    }
  }
  return names;
}

void check_consistent_snapshots(const mysql::server_info& source_info, const std::vector<std::string>& table_names,
                                check_report& report) {
  const std::string requirement =
      "a table without a primary key, or with a cascading foreign key, needs a snapshot at a known binlog position";
  if (source_info.has_async_binlog()) {
    report.add_list("exact copies", fail, table_names,
                    requirement + ", and this server writes its binlog asynchronously; exclude them, or use migrate");
  } else if (mysql::rejects_table_locks(source_info)) {
    report.add_list("exact copies", fail, table_names,
                    requirement +
                        ", and Percona XtraDB Cluster rejects the LOCK TABLES for it (error 1105); exclude them, or "
                        "run on this node: SET GLOBAL pxc_strict_mode = PERMISSIVE");
  }
}

void check_tables(task_connections& connections, const task_preview& preview, bool follows_binlog,
                  check_report& report) {
  table_list tables;
  table_list read_tables;
  for (const auto& [name, database] : preview.databases) {
    for (const auto& [id, source_entry] : database.tables.objects) {
      if (source_entry.is_selected() && source_entry.definition_known) tables.push_back(&source_entry);
      if (source_entry.has_key_table || (source_entry.is_selected() && source_entry.definition_known))
        read_tables.push_back(&source_entry);
    }
  }
  report.add("rules", warn, join(preview.warnings, "; "),
             fmt::format("{} objects, no name conflicts", preview.objects.size()));
  check_select_privileges(connections.get_source(), read_tables, report);
  report.add_list("storage engines", warn,
                  list_matching_names(tables, [](const source_table& table) { return !table.supports_snapshots(); }),
                  follows_binlog ? "their engine has no snapshots, so a table without a primary key is read-locked "
                                   "during its load; to avoid that, convert it to InnoDB"
                                 : "their engine has no snapshots, so writes during the load can be missed; stop "
                                   "those writes, or convert them to InnoDB");
  if (follows_binlog) check_replication_support(preview, tables, report);
  if (follows_binlog)
    check_consistent_snapshots(connections.get_server_info(), list_consistent_snapshot_tables(preview), report);
  if (mysql::identify_product(connections.get_server_info(), connections.spec.source.host) ==
      mysql::server_product::tidb) {
    check_tidb_charsets(tables, report);
  }
  check_differences(connections, preview, tables, report);
}

}  // namespace penstock
