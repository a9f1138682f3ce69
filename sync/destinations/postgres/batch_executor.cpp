#include "sync/destinations/postgres/batch_executor.hpp"

#include <algorithm>

#include <spdlog/spdlog.h>

#include "connectors/postgres/field_arrays.hpp"
#include "connectors/postgres/keyless_statements.hpp"
#include "connectors/postgres/row_sink.hpp"
#include "connectors/postgres/row_statements.hpp"
#include "schema/plan/value_ambiguity.hpp"
#include "sync/destination.hpp"
#include "sync/destinations/postgres/unique_conflicts.hpp"

// Executes a batch optimistically, in one round trip under a savepoint. On a row count mismatch or SQLSTATE 23505,
// rolls back, queries which keys exist, and retries once.
namespace penstock {
namespace {

using postgres::statement;

constexpr std::size_t min_rows_to_copy = 500;
constexpr std::size_t copy_chunk_bytes = std::size_t{256} * 1024;

struct table_write {
  const table_plan& plan;
  table_batch& batch;
  net_changes net;
  std::uint64_t drift_count = 0;
  bool is_probed = false;

  // Binary COPY does not check types, so it is unsafe if another task can alter a column.
  [[nodiscard]] bool uses_copy() const { return net.inserted.size() >= min_rows_to_copy && !plan.has_other_writers; }
  [[nodiscard]] bool allows_row_mismatch() const {
    return batch.destination.requires_idempotent_apply || plan.allows_row_mismatch;
  }
  // An insert and a delete that cancel each other may belong to two source rows with the same target key.
  [[nodiscard]] bool may_hide_key_conflict() const {
    const auto may_be_ambiguous = [&](std::size_t field) {
      return plan.fields[field].ambiguity != value_ambiguity::none;
    };
    return std::ranges::any_of(plan.key, may_be_ambiguous) &&
           std::ranges::any_of(batch.changes.list_transient_keys(),
                               [&](std::string_view key) { return is_ambiguous_key(plan, key); });
  }
};

class batch_executor {
 public:
  batch_executor(apply_session& session, const routing_table& routes, std::span<table_batch*> batches)
      : session_(session), target_(session.get_target()), routes_(routes) {
    for (table_batch* batch : batches) tables_.push_back({.plan = *batch->destination.plan, .batch = *batch});
  }

  std::uint64_t run() {
    for (table_write& table : tables_) assign_keyless_rows(table);
    target_.defer(postgres::force_index_plans(true));
    probe_existing_keys(
        [](const table_write& table) { return table.allows_row_mismatch() || table.may_hide_key_conflict(); });
    if (try_write_batches(false)) return report_drift();
    target_.defer(postgres::force_index_plans(true));
    probe_existing_keys([](const table_write& table) { return !table.is_probed; });
    for (table_write& table : tables_) clear_unique_conflicts(table);
    // Another session is writing the same rows.
    if (!try_write_batches(true))
      throw transient_error("another session changed rows on the target while penstock was writing them");
    return report_drift();
  }

 private:
  void check_unique_conflict(const table_write& table, const std::vector<std::string>& columns,
                             postgres::encoded_list key) {
    std::vector<std::string> values;
    if (!key.empty()) {
      const result_row key_values = target_.run({postgres::format_keys_as_text(table.plan, key)})[0].rows.at(0);
      for (const auto& cell : key_values.cells) values.push_back(cell.value_or(""));
    }
    if (const auto error = diagnose_unique_conflict(session_, routes_, table.plan, columns, values)) throw *error;
  }

  void assign_keyless_rows(table_write& table) {
    change_compactor& changes = table.batch.changes;
    if (!changes.needs_row_counts()) return;
    const auto replies = target_.run(
        {postgres::force_index_plans(false), postgres::count_keyless_rows(table.plan, changes.list_keys())});
    std::vector<change_compactor::stored_row_count> counts;
    for (const result_row& row : replies[1].rows)
      counts.push_back({.group = row.get_number(0), .row_count = row.get_number(1)});
    changes.assign_stored_rows(counts);
  }

  template <class predicate>
  void probe_existing_keys(const predicate& needs_probe) {
    std::vector<table_write*> probed_tables;
    std::vector<statement> queries;
    for (table_write& table : tables_) {
      if (!table.plan.has_key || !needs_probe(table)) continue;
      table.is_probed = true;
      probed_tables.push_back(&table);
      queries.push_back(postgres::find_keys(table.plan, table.batch.changes.list_keys()));
    }
    const auto replies =
        probed_tables.empty() ? std::vector<postgres::statement_result>() : target_.run(std::move(queries));
    for (std::size_t i = 0; i < probed_tables.size(); ++i) {
      table_write& table = *probed_tables[i];
      const change_compactor::row_mismatches mismatches =
          table.batch.changes.reconcile_with_target(replies[i].rows.at(0)[0]);
      if (!table.allows_row_mismatch()) table.drift_count += mismatches.missing_count + mismatches.occupied_keys.size();
      if (mismatches.occupied_keys.empty() || table.batch.destination.requires_idempotent_apply ||
          (table.plan.retains_rows && table.plan.can_identify_source_rows))
        continue;
      // Only shards and ambiguous keys can conflict with another source row. Any other stored row is drift.
      const auto conflict = std::ranges::find_if(mismatches.occupied_keys, [&](std::string_view key) {
        return (table.plan.is_shared && table.plan.shard.empty()) || is_ambiguous_key(table.plan, key);
      });
      if (conflict == mismatches.occupied_keys.end()) continue;
      std::vector<std::string> columns;
      for (const field_plan* field : postgres::get_key_fields(table.plan)) columns.push_back(field->column.name);
      check_unique_conflict(table, columns, std::span(conflict, 1));
    }
    for (table_write& table : tables_) table.net = table.batch.changes.get_net_changes();
  }

  // Deletes the stored rows that conflict with the batch in a unique index other than the key.
  void clear_unique_conflicts(table_write& table) {
    if (table.plan.unique_key_columns.empty()) return;
    if (!table.plan.has_key) {
      // No key can exempt the rows that the batch deletes or updates, so these changes are applied first.
      net_changes& net = table.net;
      target_.run(
          {postgres::force_index_plans(false),
           postgres::delete_keyless_rows(table.plan, std::exchange(net.deleted, {})),
           postgres::move_keyless_rows(table.plan, std::exchange(net.moved_from, {}), std::exchange(net.moved, {}))});
    }
    std::vector<std::string_view> rows = table.net.inserted;
    rows.insert(rows.end(), table.net.moved.begin(), table.net.moved.end());
    std::vector<statement> deletions =
        postgres::delete_conflicting_rows(table.plan, rows, table.batch.changes.list_keys());
    target_.defer(postgres::force_index_plans(false));
    std::uint64_t deleted_count = 0;
    for (const postgres::statement_result& reply : target_.run(std::move(deletions))) deleted_count += reply.count;
    target_.defer(postgres::force_index_plans(true));
    if (deleted_count == 0) return;
    std::vector<std::string> columns;
    for (const std::size_t source : table.plan.unique_key_columns)
      columns.push_back(table.plan.fields[table.plan.find_field(source).value()].column.name);
    check_unique_conflict(table, columns, {});
    if (!table.batch.destination.requires_idempotent_apply) table.drift_count += deleted_count;
  }

  void copy_rows(const table_write& table) {
    postgres::row_sink sink(target_, table.plan);
    for (const std::string_view row : table.net.inserted) {
      sink.begin_row().append(row);
      if (sink.get_buffered_bytes() >= copy_chunk_bytes) sink.send();
    }
    sink.finish();
  }

  // Returns whether every statement on a table with a key matched the expected count of rows.
  bool write_batches() {
    struct expected_count {
      table_write* table = nullptr;
      std::size_t rows = 0;
    };
    std::vector<statement> statements;
    std::vector<expected_count> expected;
    const auto add = [&](statement request, expected_count count) {
      statements.push_back(std::move(request));
      expected.push_back(count);
    };
    // The deletes of all batches run first, because shards may share a table.
    for (table_write& table : tables_) {
      if (table.net.deleted.empty()) continue;
      if (!table.plan.has_key) add(postgres::force_index_plans(false), {});
      add((table.plan.has_key ? postgres::delete_keys : postgres::delete_keyless_rows)(table.plan, table.net.deleted),
          {&table, table.net.deleted.size()});
      if (!table.plan.has_key) add(postgres::force_index_plans(true), {});
    }
    for (table_write& table : tables_) {
      if (!table.net.moved.empty()) {
        if (!table.plan.has_key) add(postgres::force_index_plans(false), {});
        add((table.plan.has_key ? postgres::move_rows : postgres::move_keyless_rows)(table.plan, table.net.moved_from,
                                                                                     table.net.moved),
            {&table, table.net.moved.size()});
        if (!table.plan.has_key) add(postgres::force_index_plans(true), {});
      }
      if (!table.net.updated.empty())
        add(postgres::update_rows(table.plan, table.net.updated, table.net.has_partial_updates),
            {&table, table.net.updated.size()});
      if (!table.net.inserted.empty() && !table.uses_copy())
        add(postgres::insert_rows(table.plan, table.net.inserted), {});
    }
    const auto replies = target_.run(std::move(statements));
    for (std::size_t i = 0; i < replies.size(); ++i) {
      if (expected[i].table != nullptr && expected[i].table->plan.has_key && replies[i].count != expected[i].rows)
        return false;
    }
    for (const table_write& table : tables_) {
      if (table.uses_copy()) copy_rows(table);
    }
    for (std::size_t i = 0; i < replies.size(); ++i) {
      table_write* table = expected[i].table;
      if (table != nullptr && !table->allows_row_mismatch()) table->drift_count += expected[i].rows - replies[i].count;
    }
    return true;
  }

  bool try_write_batches(bool is_last_attempt) {
    target_.defer({.sql = "SAVEPOINT batch", .is_reused = true});
    try {
      if (write_batches()) {
        target_.defer({.sql = "RELEASE batch", .is_reused = true});
        return true;
      }
    } catch (const postgres::server_error& error) {
      if (is_last_attempt || !error.is_duplicate_key()) throw_table_error(error);
    }
    target_.execute({"ROLLBACK TO batch", "RELEASE batch"});
    return false;
  }

  bool has_changed_types(const table_plan& plan) {
    const target_table applied_schema = session_.get_store().read_applied_schema(plan.table.name).value_or(plan.table);
    return std::ranges::any_of(plan.fields, [&](const field_plan& field) {
      const target_column* column = applied_schema.find_column(field.column.name);
      return column != nullptr && column->type != field.column.type;
    });
  }

  // Writes the batches one at a time to identify the table that caused `error`.
  [[noreturn]] void throw_table_error(const postgres::server_error& error) {
    try {
      target_.execute({"ROLLBACK TO batch"});
    } catch (const postgres::server_error&) {
      throw error;  // the error preceded the savepoint
    }
    if (tables_.size() > 1) {
      for (table_write& table : tables_) {
        table_batch* single_batch = &table.batch;
        batch_executor(session_, routes_, {&single_batch, 1}).run();
      }
      throw error;
    }
    const table_write& table = tables_.at(0);
    if (table.plan.has_other_writers && has_changed_types(table.plan))
      throw transient_error(fmt::format("another task has altered {}", table.plan.table.name.to_text()));
    const error_info details =
        error.add_context(fmt::format("cannot write the changes of {} to {}", table.plan.source.name.to_text(),
                                      table.plan.table.name.to_text()),
                          "fix the target table, or drop it and run reload, or add the table to exclude");
    if (error.is_program_limit_exceeded())
      throw index_entry_too_large_error(details, routes_.at(table.plan.id).plan->table.name);
    for (const auto* rows : {&table.net.inserted, &table.net.updated, &table.net.moved}) {
      if (error.is_invalid_value()) postgres::throw_uncastable_value(target_, table.plan, *rows);
    }
    throw table_write_error(details, table.plan.id);
  }

  std::uint64_t report_drift() {
    std::uint64_t total_drift = 0;
    for (const table_write& table : tables_) {
      if (table.drift_count == 0) continue;
      total_drift += table.drift_count;
      spdlog::warn("drift: {} rows of {} had been changed on the target; they are overwritten with the source's rows",
                   table.drift_count, table.plan.table.name.to_text());
    }
    return total_drift;
  }

  apply_session& session_;
  postgres::session& target_;
  const routing_table& routes_;
  std::vector<table_write> tables_;
};

}  // namespace

table_batch::table_batch(apply_target target)
    : destination(target),
      changes({.has_key = target.plan->has_key,
               .replaces_in_place = target.plan->unique_key_columns.empty() && target.plan->target_only_columns.empty(),
               .has_target_only_columns = !target.plan->target_only_columns.empty(),
               .may_insert = target.plan->settings.applies(dml_kind::insert)}) {}

std::uint64_t execute_batches(apply_session& session, const routing_table& routes, std::span<table_batch*> batches) {
  return batches.empty() ? 0 : batch_executor(session, routes, batches).run();
}

}  // namespace penstock
