#include "sync/destinations/postgres/ddl_executor.hpp"

#include <spdlog/spdlog.h>

#include "connectors/postgres/dependent_views.hpp"
#include "connectors/postgres/introspection.hpp"
#include "connectors/postgres/table_compaction.hpp"
#include "connectors/state/name_references.hpp"
#include "connectors/state/pipeline_store.hpp"
#include "connectors/state/protected_tables.hpp"

namespace penstock {
namespace {

class operation_executor {
 public:
  explicit operation_executor(postgres::session& target) : target_(target) {}

  void operator()(const operation::create_schema& create) const {
    defer_statements({"CREATE SCHEMA IF NOT EXISTS " + quote_postgres_identifier(create.name)});
  }
  void operator()(const operation::create_table& create) const { defer_statements(create_table(create.table)); }
  void operator()(const operation::drop_table& drop) const {
    postgres::require_no_reading_views(target_, drop.table, {});
    defer_statements({"DROP TABLE IF EXISTS " + drop.table.to_sql()});
  }
  void operator()(const operation::alter_table& alter) const {
    postgres::alter_under_views(target_, alter.from, alter.to,
                                [&] { defer_statements(build_alter_statements(alter.from, alter.to, alter.rows)); });
  }
  void operator()(operation::rename_columns rename) const {
    defer_statements(rename_columns(rename.table, rename.renames));
  }
  void operator()(operation::drop_column drop) const {
    postgres::require_no_reading_views(target_, drop.table.name, {drop.column});
    defer_statements(drop_column(drop.table, drop.column));
  }
  void operator()(operation::cast_text_column cast) const {
    postgres::recreate_views(target_, postgres::list_reading_views(target_, cast.table.name, {cast.column}),
                             [&] { defer_statements(cast_text_column(cast.table, cast.column, cast.type)); });
  }
  void operator()(const operation::rename_relation& rename) const {
    defer_statements({fmt::format("ALTER TABLE {}{} RENAME TO {}", rename.if_exists ? "IF EXISTS " : "",
                                  rename.relation.to_sql(), quote_postgres_identifier(rename.new_name))});
  }
  void operator()(const operation::set_schema& move) const {
    defer_statements(
        {fmt::format("ALTER TABLE {} SET SCHEMA {}", move.table.to_sql(), quote_postgres_identifier(move.schema))});
  }
  void operator()(const operation::compact_table& compact) const {
    spdlog::info("{} is rewritten, because its dropped columns count towards PostgreSQL's limit of 1600",
                 compact.table.name.to_text());
    postgres::recreate_views(target_, postgres::list_reading_views(target_, compact.table.name),
                             [&] { defer_statements(postgres::build_compaction_statements(target_, compact.table)); });
  }
  void operator()(const operation::delete_rows& removal) const {
    const std::string table = removal.table.to_sql();
    if (removal.filter.matches_all_rows() && removal.condition.empty()) return defer_statements({"TRUNCATE " + table});
    const std::string condition = removal.condition.empty() ? "" : fmt::format(" AND ({})", removal.condition);
    defer_statements({fmt::format("DELETE FROM {} WHERE {}{}", table, removal.filter.to_sql(), condition)});
  }
  void operator()(const operation::update_rows& update) const {
    const auto format_assignment = [](const auto& assignment) {
      return quote_postgres_identifier(assignment.first) + " = " + assignment.second;
    };
    defer_statements({fmt::format("UPDATE {} SET {} WHERE {}", update.table.to_sql(),
                                  join(update.values, ", ", format_assignment), update.filter.to_sql())});
  }
  void operator()(const operation::drop_views& drop) const { postgres::drop_replicated_views(target_, drop.views); }
  void operator()(const operation::create_index& create) const {
    defer_statements({create_index(create.table, create.index)});
  }
  void operator()(const operation::adopt_table& adopt) const {
    state::require_not_protected(target_, adopt.table);
    for (const suspended_constraint& constraint : adopt.constraints)
      defer_statements({postgres::build_suspend_statement(constraint)});
    defer_statements({ensure_replica_identity(adopt.table)});
  }
  void operator()(const operation::record_name_references& record) const {
    state::record_name_references(target_, record.table);
  }
  void operator()(const operation::restore_name_references& restore) const {
    state::restore_name_references(target_, restore.table);
  }

 private:
  void defer_statements(const statements& batch) const {
    for (const std::string& sql : batch) {
      spdlog::debug("{}", sql);
      target_.defer({sql});
    }
  }

  postgres::session& target_;
};

}  // namespace

void execute_operation(postgres::session& target, const target_operation& planned) {
  std::visit(operation_executor(target), planned);
}

catalog_lookups create_postgres_lookups(postgres::session& target, const std::string& task) {
  const auto bind_target = [&target](auto* function) { return std::bind_front(function, std::ref(target)); };
  return {
      .list_relations = bind_target(postgres::read_relation_names),
      .read_table = bind_target(postgres::read_table),
      .read_applied_schema =
          [&target, task](const target_name& name) {
            return state::pipeline_store(target, task).read_applied_schema(name);
          },
      .find_shared_table =
          [&target, task](const target_name& name) {
            return state::pipeline_store(target, task).find_shared_table(name);
          },
      .get_oid = bind_target(postgres::read_table_oid),
      .count_attributes = bind_target(postgres::count_attributes),
      .has_rows = bind_target(postgres::has_rows),
      .has_substituted_values =
          [&target, task](const source_name& name, const std::vector<std::string>& columns) {
            return state::pipeline_store(target, task).has_substituted_values(name, columns);
          },
      .list_constraints_and_triggers = bind_target(postgres::list_constraints_and_triggers),
      .list_grants = bind_target(postgres::list_grants),
      .lock_table_creation = [&target] { target.query("SELECT pg_advisory_xact_lock(1885695603, 1)"); },
  };
}

}  // namespace penstock
