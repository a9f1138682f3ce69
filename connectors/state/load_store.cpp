#include "connectors/state/load_store.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "connectors/state/migrations.hpp"
#include "connectors/state/records.hpp"
#include "connectors/state/stored_format.hpp"
#include "schema/bytes.hpp"

namespace penstock::state {
namespace {

constexpr std::array<std::string_view, 4> step_names{"waiting", "copying", "copied", "merged"};

template <class id>
std::string format_id(id identifier) {
  return std::to_string(std::to_underlying(identifier));
}

void defer(postgres::session& target, std::string sql, std::vector<std::string> parameters) {
  target.defer({.sql = std::move(sql), .parameters = std::move(parameters), .is_reused = true});
}

}  // namespace

target_name get_staging_table_name(load_id load, object_id object) {
  return {schema_name, fmt::format("staging_{}_{}", format_id(load), format_id(object))};
}

std::vector<load_lease> create_loads(postgres::session& target, const std::string& task, std::size_t count) {
  std::vector<load_lease> leases;
  for (const result_row& row :
       target.query("INSERT INTO _penstock.loads (task) SELECT $1 FROM generate_series(1, $2) RETURNING id",
                    {task, std::to_string(count)})) {
    leases.push_back({.load = static_cast<load_id>(row.get_number(0))});
  }
  return leases;
}

void add_member(postgres::session& target, const std::string& task, load_id load, const load_member& member) {
  defer(
      target, "INSERT INTO _penstock.load_members VALUES ($1, $2, 'waiting', $3, $4)",
      {format_id(load), format_id(member.object), member.is_staged ? "t" : "f", std::to_string(member.rows_expected)});
  defer(target, "UPDATE _penstock.objects SET loads = loads + 1 WHERE task = $1 AND id = $2",
        {task, format_id(member.object)});
}

std::vector<load_record> renew_leases(postgres::session& target, const std::set<load_id>& renewed) {
  const std::string ids = '{' + join(renewed, ",", format_id<load_id>) + '}';
  std::map<std::uint64_t, load_record> loads;
  for (const result_row& row :
       target.query("UPDATE _penstock.loads SET lease = lease + 1 WHERE id = ANY ($1) RETURNING id, lease", {ids})) {
    loads[row.get_number(0)].lease = {.load = static_cast<load_id>(row.get_number(0)), .number = row.get_number(1)};
  }
  for (const result_row& row :
       target.query("SELECT load, object, step, staged, rows_expected, horizon_file, "
                    "horizon_offset, number, lower_bound, upper_bound, row_count "
                    "FROM _penstock.load_members LEFT JOIN _penstock.ranges USING (load, object) "
                    "WHERE load = ANY ($1) ORDER BY load, object, number",
                    {ids})) {
    auto& members = loads.at(row.get_number(0)).members;
    const auto object = static_cast<object_id>(row.get_number(1));
    if (members.empty() || members.back().object != object) {
      members.push_back({.object = object,
                         .step = static_cast<load_step>(std::ranges::find(step_names, row[2]) - step_names.begin()),
                         .is_staged = row.get_bool(3),
                         .rows_expected = row.get_number(4),
                         .high_watermark = {static_cast<std::uint32_t>(row.get_number(5)), row.get_number(6)}});
    }
    if (row[7].empty()) continue;
    members.back().ranges.push_back(
        {row.get_number(7), from_json<mysql::key_bound>(row[8]), from_json<mysql::key_bound>(row[9])});
    members.back().rows_copied += row.get_number(10);
  }
  std::vector<load_record> records;
  records.reserve(loads.size());
  for (auto& [id, record] : loads) records.push_back(std::move(record));
  return records;
}

void lock_lease(postgres::session& target, const load_lease& lease) {
  defer(target, "CALL _penstock.hold($1, $2)", {format_id(lease.load), std::to_string(lease.number)});
}

void save_step(postgres::session& target, load_id load, object_id object, load_step step,
               binlog_coordinate high_watermark) {
  defer(target,
        "UPDATE _penstock.load_members SET step = $3, horizon_file = $4, horizon_offset = $5 WHERE load = $1 AND "
        "object = $2",
        {format_id(load), format_id(object), std::string(step_names.at(std::to_underlying(step))),
         std::to_string(high_watermark.file_number), std::to_string(high_watermark.offset)});
}

void save_range(postgres::session& target, load_id load, object_id object, const mysql::key_range& range,
                std::uint64_t row_count) {
  defer(target, "INSERT INTO _penstock.ranges VALUES ($1, $2, $3, $4, $5, $6)",
        {format_id(load), format_id(object), std::to_string(range.number), to_json(range.lower), to_json(range.upper),
         std::to_string(row_count)});
}

void restart_table_load(postgres::session& target, const std::string& task, load_id load, object_id object) {
  save_step(target, load, object, load_step::waiting);
  defer(target, "UPDATE _penstock.load_members SET rows_read = 0 WHERE load = $1 AND object = $2",
        {format_id(load), format_id(object)});
  defer(target, "DELETE FROM _penstock.ranges WHERE load = $1 AND object = $2", {format_id(load), format_id(object)});
  defer(target, "UPDATE _penstock.objects SET loads = loads + 1 WHERE task = $1 AND id = $2",
        {task, format_id(object)});
}

void erase_load(postgres::session& target, load_id load, bool succeeded) {
  if (succeeded) {
    defer(target,
          "UPDATE _penstock.objects o SET rows_copied = (SELECT coalesce(sum(row_count), 0) FROM _penstock.ranges r "
          "WHERE r.load = m.load AND r.object = m.object) "
          "FROM _penstock.load_members m JOIN _penstock.loads l ON l.id = m.load WHERE m.load = $1 AND o.task = l.task "
          "AND o.id = m.object",
          {format_id(load)});
  } else {
    // Waits for any worker that has locked the lease.
    defer(target, "SELECT FROM _penstock.loads WHERE id = $1 FOR UPDATE", {format_id(load)});
    for (const result_row& row :
         target.query("SELECT object FROM _penstock.load_members WHERE load = $1 AND staged", {format_id(load)})) {
      target.defer(
          {"DROP TABLE IF EXISTS " + get_staging_table_name(load, static_cast<object_id>(row.get_number(0))).to_sql()});
    }
  }
  defer(target, "DELETE FROM _penstock.backlog WHERE load = $1", {format_id(load)});
  defer(target, "DELETE FROM _penstock.loads WHERE id = $1", {format_id(load)});
}

void erase_loads(postgres::session& target, const std::string& task) {
  for (const result_row& row : target.query("SELECT id FROM _penstock.loads WHERE task = $1", {task})) {
    erase_load(target, static_cast<load_id>(row.get_number(0)), false);
  }
}

void append_backlog(postgres::session& target, load_id load, std::string_view changes) {
  byte_buffer id;
  id.append_big_endian(std::to_underlying(load));
  target.defer({.sql = "INSERT INTO _penstock.backlog (load, changes) VALUES ($1, $2)",
                .parameters = {std::string(id.view()), std::string(changes)},
                .is_binary = true,
                .is_reused = true});
}

std::set<load_id> list_loads_with_backlog(postgres::session& target) {
  std::set<load_id> loads;
  for (const result_row& row : target.query("SELECT DISTINCT load FROM _penstock.backlog"))
    loads.insert(static_cast<load_id>(row.get_number(0)));
  return loads;
}

std::string pop_backlog(postgres::session& target, load_id load, std::size_t max_bytes) {
  const auto replies = target.run({{
      .sql = fmt::format(
          "WITH taken AS (DELETE FROM _penstock.backlog WHERE load = {0} AND number <= ("
          "  SELECT max(number) FROM (SELECT number, sum(bytes) OVER (ORDER BY number) - bytes AS before FROM ("
          "    SELECT number, length(changes) bytes FROM _penstock.backlog WHERE load = {0} ORDER BY number LIMIT "
          "20000) oldest) summed"
          "  WHERE before < {1}) RETURNING number, changes) SELECT changes FROM taken ORDER BY number",
          format_id(load), max_bytes),
      .is_binary = true,
  }});
  return join(replies[0].rows, "", [](const result_row& row) -> const std::string& { return row[0]; });
}

}  // namespace penstock::state
