#include "connectors/state/deferral_store.hpp"

#include <fmt/format.h>

#include "connectors/state/stored_format.hpp"
#include "schema/values/charset.hpp"

namespace penstock::state {
namespace {

std::uint64_t to_number(load_id load) { return std::to_underlying(load); }

result_rows query_binary(postgres::session& target, std::string sql, std::vector<std::string> parameters = {}) {
  return std::move(
      target.run({{.sql = std::move(sql), .parameters = std::move(parameters), .is_binary = true}})[0].rows);
}

}  // namespace

load_id create_deferral(postgres::session& target, const std::string& task) {
  const result_rows rows =
      target.query("INSERT INTO _penstock.loads (task, is_deferral) VALUES ($1, true) RETURNING id", {task});
  return static_cast<load_id>(rows.at(0).get_number(0));
}

void append_deferred_edit(postgres::session& target, load_id load, const deferred_edit& edit) {
  target.defer({.sql = fmt::format("INSERT INTO _penstock.backlog (load, changes, operation_count) VALUES ({}, $1, {})",
                                   to_number(load), edit.operations.size()),
                .parameters = {to_json(edit)},
                .is_binary = true});
}

void move_deferred_backlog(postgres::session& target, load_id from, load_id into) {
  target.defer(
      {fmt::format("UPDATE _penstock.backlog SET load = {} WHERE load = {}", to_number(into), to_number(from))});
  erase_load(target, from, false);
}

deferred_edit read_deferral_snapshot(postgres::session& target, load_id load) {
  const result_rows rows = query_binary(
      target, fmt::format("SELECT snapshot FROM _penstock.loads WHERE id = {} FOR NO KEY UPDATE", to_number(load)));
  return rows.at(0)[0].empty() ? deferred_edit() : from_json<deferred_edit>(rows[0][0]);
}

void save_deferral_snapshot(postgres::session& target, load_id load, const deferred_edit& snapshot) {
  target.defer({.sql = fmt::format("UPDATE _penstock.loads SET snapshot = $1 WHERE id = {}", to_number(load)),
                .parameters = {to_json(snapshot)},
                .is_binary = true});
}

std::optional<backlog_item> pop_deferred_item(postgres::session& target, load_id load, std::size_t max_bytes) {
  constexpr std::size_t max_block_count = 20'000;
  // The writer commits only complete source transactions, so those end where its transaction id changes.
  const result_rows blocks = target.query(fmt::format(
      "SELECT number, operation_count IS NOT NULL, length(changes), writer_transaction FROM _penstock.backlog "
      "WHERE load = {} ORDER BY number LIMIT {}",
      to_number(load), max_block_count + 1));
  if (blocks.empty()) return std::nullopt;
  const bool is_edit = blocks[0].get_bool(1);
  std::size_t count = 1;
  for (std::uint64_t bytes = blocks[0].get_number(2);
       !is_edit && bytes < max_bytes && count < std::min(blocks.size(), max_block_count) && !blocks[count].get_bool(1);
       ++count)
    bytes += blocks[count].get_number(2);
  const result_rows rows =
      query_binary(target, fmt::format("WITH popped AS (DELETE FROM _penstock.backlog WHERE load = {} AND number <= {} "
                                       "RETURNING number, changes) SELECT changes FROM popped ORDER BY number",
                                       to_number(load), blocks[count - 1][0]));
  if (is_edit) return backlog_item{.edit = from_json<deferred_edit>(rows.at(0)[0])};
  return backlog_item{.changes = join(rows, "", [](const result_row& row) -> const std::string& { return row[0]; }),
                      .ends_transaction = count == blocks.size() || blocks[count][3] != blocks[count - 1][3]};
}

backlog_size read_backlog_size(postgres::session& target, load_id load) {
  const result_rows rows = target.query(
      fmt::format("SELECT sum(length(changes)), count(operation_count) > 0 FROM _penstock.backlog WHERE load = {}",
                  to_number(load)));
  return {rows.at(0).get_number(0), rows[0].get_bool(1)};
}

bool has_deferred_operations(postgres::session& target, load_id load) {
  return !target
              .query(fmt::format("SELECT FROM _penstock.backlog WHERE load = {} AND operation_count > 0 LIMIT 1",
                                 to_number(load)))
              .empty();
}

void save_load_error(postgres::session& target, load_id load, const error_info& error, bool is_blocked,
                     std::chrono::duration<double> attempt_duration) {
  target.defer(
      {"UPDATE _penstock.loads SET error = $2, redacted_error = $3, is_blocked = $4, "
       "attempted_at = clock_timestamp() - make_interval(secs => $5) WHERE id = $1",
       {std::to_string(to_number(load)), charset().convert(error.to_text()),
        charset().convert(error.to_redacted_text()), is_blocked ? "t" : "f",
        std::to_string(attempt_duration.count())}});
}

void clear_load_error(postgres::session& target, load_id load) {
  target.defer(
      {fmt::format("UPDATE _penstock.loads SET error = NULL, redacted_error = NULL, is_blocked = false "
                   "WHERE id = {} AND error IS NOT NULL",
                   to_number(load))});
}

}  // namespace penstock::state
