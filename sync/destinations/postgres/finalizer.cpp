#include "sync/destinations/postgres/finalizer.hpp"

#include <algorithm>
#include <chrono>
#include <deque>

#include "connectors/mysql/introspection.hpp"
#include "connectors/postgres/introspection.hpp"
#include "schema/postgres/naming.hpp"
#include "schema/postgres/post_data.hpp"
#include "schema/postgres/type_mapping.hpp"
#include "schema/values/charset.hpp"
#include "sync/destinations/postgres/case_insensitive_indexes.hpp"
#include "sync/destinations/postgres/suspended_constraints.hpp"
#include "sync/runtime/failpoint.hpp"
#include "sync/runtime/parallel.hpp"

namespace penstock {
namespace {

// Limits on the index builds that precede "the target is ready". Others run concurrently with the application.
constexpr std::uint64_t max_blocking_build_table_bytes = std::uint64_t{16} << 20;
constexpr std::chrono::seconds max_blocking_build_duration{2};

std::string format_alter_constraint(const std::string& table, std::string_view action, const std::string& constraint) {
  return fmt::format("ALTER TABLE {} {} CONSTRAINT {}", table, action, quote_postgres_identifier(constraint));
}

struct pending_index {
  const target_table* table = nullptr;
  case_insensitive_key key;
};

struct auto_increment_column {
  std::uint64_t next_value = 0;
  bool exceeds_bigint = false;
};

// By quoted table name. Two jobs on one table would only wait for each other's lock.
template <class job>
using jobs_by_table = std::map<std::string, std::vector<job>>;

class database_finalizer {
 public:
  database_finalizer(task_connections& connections, const std::string& database, finalization_report& report)
      : connections_(connections),
        target_(acquire_task_lock(connections, database)),
        stored_(state::pipeline_store(*target_, connections.spec.name).load().value()),
        server_(connections.get_server_info().sql_dialect),
        report_(report) {
    for (const auto& [id, source_entry] : stored_.tables.objects)
      entries_by_name_[server_.normalize_name(source_entry.source.name)] = &source_entry;
  }

  // The steps that must precede the application's first write.
  void prepare_for_application() {
    advance_sequences();
    failpoint("sequences-set");
    report_not_migrated(restore_constraints(*target_, stored_.tables));
    add_constraints();
    build_small_indexes();
    failpoint("constraints-added");
    for (const view_record& view : stored_.record.views) {
      if (view.sql.empty() && stored_.record.definition.has(phase::schema))
        report_not_migrated(
            {fmt::format("view {}: it needs {}: {}", view.source.to_text(), view.problem, view.definition)});
    }
  }

  void build_remaining_indexes() {
    run_jobs(pending_indexes_, [&](postgres::session& target, const std::string&, const pending_index& index) {
      build_index(target, index, true);
    });
  }

  void validate_constraints() {
    const auto current_constraints = read_constraints(*target_);
    for (auto& [table, constraints] : pending_validations_) {
      std::erase_if(constraints, [&](const post_data_constraint& constraint) {
        const auto found = current_constraints.find({table, constraint.name});
        return found == current_constraints.end() || found->second;
      });
    }
    run_jobs(pending_validations_,
             [&](postgres::session& target, const std::string& table, const post_data_constraint& constraint) {
               validate_constraint(target, table, constraint);
             });
  }

  void drop_key_tables() {
    postgres::transaction transaction(*target_);
    state::pipeline_store(*target_, connections_.spec.name).drop_key_tables();
    transaction.commit();
  }

  [[nodiscard]] std::set<source_name> list_selected_tables() const {
    std::set<source_name> names;
    for (const source_table_entry* source_entry : std::views::values(entries_by_name_)) {
      if (source_entry->is_selected()) names.insert(source_entry->source.name);
    }
    return names;
  }

 private:
  void report_not_migrated(const std::vector<std::string>& descriptions) {
    const std::scoped_lock lock(report_mutex_);
    for (const std::string& description : descriptions) report_.not_migrated.push_back(charset().convert(description));
  }

  template <class job, class function>
  void run_jobs(jobs_by_table<job>& jobs, const function& run_job) {
    std::erase_if(jobs, [](const auto& table_jobs) { return table_jobs.second.empty(); });
    std::vector<std::string> tables;
    std::ranges::copy(std::views::keys(jobs), std::back_inserter(tables));
    run_in_parallel(
        tables.size(), get_worker_count(connections_.spec.tuning), connections_.stop, [&](const std::stop_token& stop) {
          return [&, target = std::make_shared<postgres::session>(target_->get_server(), stop)](std::size_t index) {
            for (const job& table_job : jobs.at(tables[index])) run_job(*target, tables[index], table_job);
          };
        });
  }

  // By target column name, over all shards.
  [[nodiscard]] std::map<std::string, auto_increment_column> list_auto_increment_columns(
      std::span<const source_table_entry* const> source_entries,
      std::map<source_name, mysql::table_size>& sizes) const {
    std::map<std::string, auto_increment_column> columns;
    for (const source_table_entry* source_entry : source_entries) {
      const auto column_names = get_target_column_names(*source_entry, stored_.record.definition);
      for (const auto& [source, name] : std::views::zip(source_entry->source.columns, column_names)) {
        if (!source.auto_increment) continue;
        auto_increment_column& column = columns[name];
        column.next_value = std::max(column.next_value, sizes[source_entry->source.name].next_auto_increment);
        column.exceeds_bigint = column.exceeds_bigint || source_entry->widened_columns.contains(to_lower(source.name));
      }
    }
    return columns;
  }

  std::string reserve_sequence_name(const target_name& table, const std::string& column) {
    std::string name =
        make_unique_identifier(fmt::format("{}_{}_seq", table.table, column), [&](const std::string& candidate) {
          const target_name sequence{table.schema, candidate};
          return reserved_sequences_.contains(sequence) || postgres::read_table_oid(*target_, sequence) != 0;
        });
    reserved_sequences_.insert({table.schema, name});
    return name;
  }

  void advance_sequences() {
    const std::set<source_name> names = list_selected_tables();
    auto sizes = mysql::read_sizes(connections_.get_source(), std::vector(names.begin(), names.end()));
    std::vector<optional_step> steps;
    for (const auto& [id, source_entries] : stored_.tables.get_source_entries()) {
      const target_table_entry& table = stored_.tables.tables.at(id);
      const target_name& name = table.model.name;
      auto auto_increment_columns = list_auto_increment_columns(source_entries, sizes);
      for (const target_column& column : table.model.columns) {
        if (!is_number(column.type.format)) continue;
        optional_step step{.description =
                               fmt::format("the AUTO_INCREMENT value of {}.{}", name.to_text(), column.name)};
        if (column.sequence.empty() && !table.is_preexisting) {
          const auto found = auto_increment_columns.find(column.name);
          if (found == auto_increment_columns.end() || found->second.exceeds_bigint) continue;
          step.sql.push_back(create_owned_sequence(name, column.name, reserve_sequence_name(name, column.name)));
        }
        const bool is_shared = table.is_preexisting || !table.model.shard_column.empty();
        step.sql.push_back(
            advance_sequence(name, column.name, auto_increment_columns[column.name].next_value, is_shared, true));
        steps.push_back(std::move(step));
      }
    }
    report_not_migrated(run_optional_steps(*target_, steps));
  }

  void add_constraints() {
    const auto current_constraints = read_constraints(*target_);
    const target_features features;
    const mapping_context context{.task = stored_.record.definition,
                                  .server = server_,
                                  .features = features,
                                  .find_object = [&](const source_name& name) {
                                    const auto found = entries_by_name_.find(server_.normalize_name(name));
                                    return found == entries_by_name_.end() ? nullptr : found->second;
                                  }};
    std::vector<optional_step> steps;
    for (const auto& [id, source_entries] : stored_.tables.get_source_entries()) {
      const target_table_entry& table = stored_.tables.tables.at(id);
      const target_name& name = table.model.name;
      if (table.is_preexisting) {
        for (const suspended_constraint& key : table.suspended_constraints) {
          if (postgres::is_validated_foreign_key(key))
            pending_validations_[key.table].push_back(
                {.name = key.name, .description = key.definition + " of " + key.table});
        }
        continue;
      }
      if (!context.task.shard_prefix.empty() &&
          state::pipeline_store(*target_, connections_.spec.name).find_shared_table(name)) {
        report_not_migrated(
            {fmt::format("the constraints and triggers of {}: another task also writes to it", name.to_text())});
        continue;
      }
      report_not_migrated(table.skipped_objects);
      post_data_objects objects = build_post_data_objects(table, source_entries, stored_.tables, context);
      for (case_insensitive_key& key :
           map_case_insensitive_keys(source_entries, table, context, objects.skipped_objects))
        pending_indexes_[name.to_sql()].push_back({&table.model, std::move(key)});
      report_not_migrated(objects.skipped_objects);
      if (!objects.trigger_statements.empty())
        steps.push_back({objects.trigger_statements, "the generated and ON UPDATE columns of " + name.to_text()});
      for (const post_data_constraint& constraint : objects.constraints) {
        pending_validations_[name.to_sql()].push_back(constraint);
        if (current_constraints.contains({name.to_sql(), constraint.name})) continue;
        steps.push_back(
            {{fmt::format("{} {}{}", format_alter_constraint(name.to_sql(), "ADD", constraint.name),
                          constraint.definition, constraint.kind == constraint_kind::unique ? "" : " NOT VALID")},
             constraint.description});
      }
    }
    report_not_migrated(run_optional_steps(*target_, steps));
  }

  void build_index(postgres::session& target, const pending_index& index, bool is_concurrent) {
    if (const auto reason = index_builder_->build_index(target, *index.table, index.key, is_concurrent))
      report_not_migrated({*reason});
  }

  void build_small_indexes() {
    if (pending_indexes_.empty()) return;
    index_builder_.emplace(connections_.get_source(), *target_);
    const auto deadline = std::chrono::steady_clock::now() + max_blocking_build_duration;
    for (auto& [table, indexes] : pending_indexes_) {
      if (std::chrono::steady_clock::now() > deadline) return;
      if (target_->query("SELECT pg_table_size($1::regclass)", {table}).at(0).get_number(0) >
          max_blocking_build_table_bytes)
        continue;
      for (const pending_index& index : std::exchange(indexes, {})) build_index(*target_, index, false);
    }
  }

  void validate_constraint(postgres::session& target, const std::string& table,
                           const post_data_constraint& constraint) {
    const std::string validate = format_alter_constraint(table, "VALIDATE", constraint.name);
    const auto errors = run_optional_steps(target, {{{validate}, constraint.description}});
    failpoint("constraint-validated");
    if (errors.empty()) return;
    if (constraint.kind == constraint_kind::check) {
      // A NOT VALID CHECK would reject every update of the rows that violate it.
      const std::string drop = format_alter_constraint(table, "DROP", constraint.name);
      const optional_step fallback{
          {drop, format_alter_constraint(table, "ADD", constraint.name) + ' ' + constraint.fallback_definition}};
      if (!constraint.fallback_definition.empty() && run_optional_steps(target, {fallback}).empty()) return;
      target.query(drop);
      report_not_migrated(errors);
      return;
    }
    std::string cause = errors[0];
    if (!constraint.orphan_count_query.empty()) {
      cause = fmt::format("{}: {} rows have no parent row{}", constraint.description,
                          target.query_value(constraint.orphan_count_query),
                          constraint.ignores_case ? " (PostgreSQL compares the values case-sensitively)" : "");
    }
    const std::scoped_lock lock(report_mutex_);
    report_.not_valid.push_back(fmt::format("{}; fix these rows, then run: {}", cause, validate));
  }

  task_connections& connections_;
  std::unique_ptr<postgres::session> target_;
  state::stored_pipeline stored_;
  dialect server_;
  std::map<source_name, const source_table_entry*> entries_by_name_;
  std::set<target_name> reserved_sequences_;
  jobs_by_table<pending_index> pending_indexes_;
  jobs_by_table<post_data_constraint> pending_validations_;
  std::optional<case_insensitive_index_builder> index_builder_;
  std::mutex report_mutex_;
  finalization_report& report_;
};

}  // namespace

finalization_report finalize_target(task_connections& connections, const std::function<void()>& on_ready) {
  finalization_report report;
  std::deque<database_finalizer> databases;
  for (const std::string& database : connections.read_task_record().databases)
    databases.emplace_back(connections, database, report).prepare_for_application();
  connections.get_store().flush();
  on_ready();
  // First, because the application can insert a duplicate until its index exists.
  for (database_finalizer& database : databases) database.build_remaining_indexes();
  std::set<source_name> tables;
  for (database_finalizer& database : databases) {
    database.validate_constraints();
    database.drop_key_tables();
    tables.merge(database.list_selected_tables());
  }
  for (const mysql::stored_program& program : mysql::list_related_programs(connections.get_source(), tables)) {
    report.not_migrated.push_back(charset().convert(fmt::format("{} {}{}{}", program.kind, program.name.to_text(),
                                                                program.text.empty() ? "" : ": ", program.text)));
  }
  return report;
}

void suspend_target_constraints(task_connections& connections) {
  for (const std::string& database : connections.read_task_record().databases) {
    const auto target = acquire_task_lock(connections, database);
    state::pipeline_store store(*target, connections.spec.name);
    for (state::stored_pipeline stored = store.load().value();
         target_table_entry& table : std::views::values(stored.tables.tables)) {
      postgres::transaction transaction(*target);
      for (const suspended_constraint& constraint :
           postgres::list_constraints_and_triggers(*target, table.model.name)) {
        target->defer({postgres::build_suspend_statement(constraint)});
        if (!std::ranges::contains(table.suspended_constraints, constraint))
          table.suspended_constraints.push_back(constraint);
      }
      if (!table.is_preexisting) revert_case_insensitive_indexes(*target, table.model);
      store.save(table);
      transaction.commit();
    }
  }
}

}  // namespace penstock
