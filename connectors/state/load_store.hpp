#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "connectors/mysql/key_ranges.hpp"
#include "connectors/postgres/session.hpp"
#include "schema/catalog/catalog.hpp"
#include "schema/model/position.hpp"

// The records of loads in progress. Writes are deferred into the session's open transaction.
namespace penstock::state {

// sync/load/load.hpp describes the steps.
enum class load_step : std::uint8_t { waiting, copying, copied, merged };

struct load_member {
  object_id object{};
  load_step step = load_step::waiting;
  bool is_staged = false;
  std::uint64_t rows_expected = 0;
  std::uint64_t rows_copied = 0;
  binlog_coordinate high_watermark;  // its snapshot's position, or the binlog's end after its last row was read
  std::vector<mysql::key_range> ranges;
};

// A fencing token for a load. Resuming the load increments it, so that earlier workers can no longer commit.
struct load_lease {
  load_id load{};
  std::uint64_t number = 0;
};

struct load_record {
  load_lease lease;
  std::vector<load_member> members;
};

target_name get_staging_table_name(load_id load, object_id object);

std::vector<load_lease> create_loads(postgres::session& target, const std::string& task, std::size_t count);
void add_member(postgres::session& target, const std::string& task, load_id load, const load_member& member);
// Increments the leases, after waiting for the transactions that have locked them, and reads the loads.
std::vector<load_record> renew_leases(postgres::session& target, const std::set<load_id>& renewed);
// Locks the lease until the transaction ends. If it has been renewed, the transaction fails with transient_error.
void lock_lease(postgres::session& target, const load_lease& lease);

void save_step(postgres::session& target, load_id load, object_id object, load_step step,
               binlog_coordinate high_watermark = {});
void save_range(postgres::session& target, load_id load, object_id object, const mysql::key_range& range,
                std::uint64_t row_count);
// Deletes the member's ranges, and increments its load count.
void restart_table_load(postgres::session& target, const std::string& task, load_id load, object_id object);
// Also deletes the backlog and the staging tables. If `succeeded`, the copied row counts are stored with the objects.
void erase_load(postgres::session& target, load_id load, bool succeeded);
void erase_loads(postgres::session& target, const std::string& task);

void append_backlog(postgres::session& target, load_id load, std::string_view changes);
std::set<load_id> list_loads_with_backlog(postgres::session& target);
// Removes and returns the oldest blocks, about `max_bytes` of them.
std::string pop_backlog(postgres::session& target, load_id load, std::size_t max_bytes);

}  // namespace penstock::state
