#include "sync/destinations/postgres/load_writer.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "connectors/postgres/row_sink.hpp"
#include "connectors/postgres/row_statements.hpp"
#include "schema/postgres/post_data.hpp"
#include "sync/destinations/postgres/backlog_replay.hpp"
#include "sync/destinations/postgres/staging_merge.hpp"
#include "sync/runtime/failpoint.hpp"

namespace penstock {
namespace {

constexpr std::size_t send_threshold_bytes = std::size_t{128} * 1024;
constexpr std::size_t max_buffered_bytes = std::size_t{8} << 20;
constexpr std::size_t max_buffered_substitutions = 1000;
// The backlog of a shorter load is left to drain_backlog, which saves a transaction.
constexpr std::chrono::milliseconds short_load_duration{200};

using shard_list = std::vector<const table_load*>;

// The source tables that write to each target or staging table.
std::vector<shard_list> group_by_target(const load& active_load) {
  std::map<target_name, shard_list> shards_by_target;
  for (const table_load& table : active_load.tables)
    shards_by_target[table.get_write_plan().table.name].push_back(&table);
  const auto groups = shards_by_target | std::views::values;
  return {groups.begin(), groups.end()};
}

// Chunks are read at different times, so they may violate a unique index until the backlog has been replayed.
bool needs_backlog_first(const target_index& index, const shard_list& shards) {
  const table_plan& plan = shards[0]->get_write_plan();
  const auto is_consistent = [](const table_load* table) {
    return table->needs_consistent_snapshot || table->record.high_watermark == binlog_coordinate{};
  };
  const auto is_indexed = [&](std::size_t field) {
    return std::ranges::contains(index.parts, plan.fields[field].column.name, &index_part::column);
  };
  return index.unique && !std::ranges::all_of(shards, is_consistent) &&
         !(plan.has_key && std::ranges::all_of(plan.key, is_indexed));
}

// Runs that fit the processor's cache sort fastest, as long as one pass can merge them.
postgres::statement choose_sort_memory(std::uint64_t row_count) {
  constexpr std::uint64_t max_small_table_rows = 2'000'000;
  if (row_count <= max_small_table_rows) return {"SET LOCAL maintenance_work_mem = '16MB'"};
  return {
      "SELECT set_config('maintenance_work_mem', '256MB', true) WHERE "
      "pg_size_bytes(current_setting('maintenance_work_mem')) < 256 << 20"};
}

class postgres_load_writer final : public load_writer {
 public:
  postgres_load_writer(const task_context& task, apply_session& session, load& active_load)
      : task_(task), session_(session), load_(active_load) {}

  void begin_copy(const table_load& table) override {
    if (!table.staging_plan) return;
    session_.get_target().defer({"DROP TABLE IF EXISTS " + table.staging_plan->table.name.to_sql()});
    for (const std::string& sql : create_table(table.staging_plan->table)) session_.get_target().defer({sql});
  }

  void begin_chunk(const table_load& table, bool holds_rows) override {
    plan_ = &table.get_write_plan();
    sink_.emplace(session_.get_target(), *plan_);
    options_ = {.stop_at_unfit_values = task_.stop_at_unfit_values};
    send_threshold_bytes_ = holds_rows ? max_buffered_bytes : send_threshold_bytes;
  }

  std::size_t write_row(std::span<const value> row) override {
    const std::size_t previous_bytes = sink_->get_buffered_bytes();
    const std::size_t previous_substitution_count = substitutions_.size();
    encode_row(*plan_, row, options_, sink_->begin_row(), substitutions_);
    const std::size_t row_bytes = sink_->get_buffered_bytes() - previous_bytes;
    if (substitutions_.size() > previous_substitution_count) substitution_bytes_ += row_bytes;
    // Substitutions cannot be recorded during a COPY, so the COPY is ended to bound their memory.
    if (substitutions_.size() >= max_buffered_substitutions || substitution_bytes_ >= max_buffered_bytes) {
      end_chunk();
      session_.get_target().run({});
    } else if (sink_->get_buffered_bytes() >= send_threshold_bytes_) {
      sink_->send();
    }
    return row_bytes;
  }

  void flush_rows() override { sink_->send(); }

  void end_chunk() override {
    sink_->finish_deferred();
    session_.get_store().record_substituted_values(plan_->source.name, std::exchange(substitutions_, {}));
    substitution_bytes_ = 0;
  }

  [[nodiscard]] std::vector<load_index> list_indexes() const override { return select_indexes(false); }

  void build_index(load_index built, bool allows_parallel_build) override {
    postgres::session& target = session_.get_target();
    const table_plan& plan = *built.table->plan;
    const target_name& table = built.table->get_write_plan().table.name;
    try {
      postgres::transaction transaction(target);
      state::lock_lease(target, load_.lease);
      target.defer(choose_sort_memory(built.table->record.rows_expected));
      if (!allows_parallel_build) target.defer({"SET LOCAL max_parallel_maintenance_workers = 0"});
      target.defer({create_index(table, *built.index)});
      transaction.commit();
    } catch (const postgres::server_error& error) {
      const error_info details =
          error.add_context(fmt::format("cannot build index {} of {}", built.index->name, plan.table.name.to_text()));
      if (error.is_program_limit_exceeded()) throw index_entry_too_large_error(details, plan.table.name);
      if (!error.is_duplicate_key()) throw user_error(details);
      throw_duplicate_key(session_, load_, plan, built.index->columns,
                          fmt::format("SELECT {0} FROM {1} WHERE ROW({0}) IS NOT NULL GROUP BY {0} HAVING count(*) > 1",
                                      join(built.index->columns, ", ", quote_postgres_identifier), table.to_sql()),
                          error);
    }
    failpoint("index-built");
  }

  void finish_load() override {
    const std::vector<load_index> unique_indexes = select_indexes(true);
    const auto is_staged = [](const table_load& table) { return table.staging_plan.has_value(); };
    if (task_.follows_binlog && (!unique_indexes.empty() || std::ranges::any_of(load_.tables, is_staged)))
      replay_backlog(session_, load_);
    for (const load_index index : unique_indexes) build_index(index, true);
    merge_staging_tables(task_, session_, load_);
    for (const shard_list& shards : group_by_target(load_)) complete_table(*shards[0]);
    if (task_.follows_binlog && std::chrono::steady_clock::now() > load_.start_time + short_load_duration)
      replay_backlog(session_, load_);
  }

  std::uint64_t drain_backlog() override { return replay_remaining_backlog(session_, load_); }

 private:
  [[nodiscard]] std::vector<load_index> select_indexes(bool after_backlog) const {
    std::vector<load_index> indexes;
    for (const shard_list& shards : group_by_target(load_)) {
      const table_load& table = *shards[0];
      if (table.record.step == state::load_step::merged || (table.is_preexisting && !table.staging_plan)) continue;
      for (const target_index& index : table.get_write_plan().table.indexes) {
        if (needs_backlog_first(index, shards) == after_backlog) indexes.push_back({&table, &index});
      }
    }
    return indexes;
  }

  // Attaches the primary key, sets the sequences, and collects statistics.
  void complete_table(const table_load& loaded) {
    const target_table& table = loaded.plan->table;
    postgres::session& target = session_.get_target();
    postgres::transaction transaction(target);
    state::lock_lease(target, load_.lease);
    const auto primary_key = std::ranges::find_if(table.indexes, &target_index::primary);
    if (!loaded.staging_plan && !loaded.is_preexisting && primary_key != table.indexes.end()) {
      const std::string block = fmt::format(
          "BEGIN IF NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = {}::regclass AND contype = 'p') THEN {}; "
          "END IF; END",
          quote_postgres_string(table.name.to_sql()), attach_primary_key(table.name, *primary_key));
      target.defer({"DO " + quote_postgres_string(block)});
    }
    for (const target_column& column : table.columns) {
      if (!column.sequence.empty())
        target.defer({advance_sequence(table.name, column.name, loaded.next_auto_increment, loaded.plan->is_shared)});
    }
    // A table that other shards stream into has statistics already, and is too large to analyze for each shard.
    if (!loaded.staging_plan || !loaded.plan->is_shared) analyze_sample(target, table);
    transaction.commit();
  }

  const task_context& task_;
  apply_session& session_;
  load& load_;

  // The current chunk.
  const table_plan* plan_ = nullptr;
  std::optional<postgres::row_sink> sink_;
  encoding_options options_;
  std::size_t send_threshold_bytes_ = 0;
  std::vector<substituted_value> substitutions_;
  std::size_t substitution_bytes_ = 0;
};

}  // namespace

std::unique_ptr<load_writer> open_postgres_load_writer(const task_context& task, apply_session& session,
                                                       load& active_load) {
  return std::make_unique<postgres_load_writer>(task, session, active_load);
}

}  // namespace penstock
