#include "connectors/state/runner_lock.hpp"

#include <cstdint>

#include <boost/crc.hpp>
#include <fmt/format.h>

namespace penstock::state {
namespace {

constexpr std::uint32_t lock_class = 1885695604;
constexpr std::uint32_t retry_lock_class = lock_class + 1;

std::uint32_t compute_lock_key(const std::string& task) {
  boost::crc_32_type checksum;
  checksum.process_bytes(task.data(), task.size());
  return checksum.checksum() >> 1;
}

std::string build_holder_query(std::uint32_t class_id, const std::string& task) {
  return fmt::format(
      "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted AND classid = {} AND objid = {} "
      "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())",
      class_id, compute_lock_key(task));
}

}  // namespace

bool try_lock(postgres::session& target, const std::string& task) {
  return target.query(fmt::format("SELECT pg_try_advisory_lock({}, {})", lock_class, compute_lock_key(task)))
      .at(0)
      .get_bool(0);
}

std::string build_lock_holder_query(const std::string& task) { return build_holder_query(lock_class, task); }

std::string build_retry_lock_request(const std::string& task) {
  return fmt::format("SELECT pg_advisory_lock_shared({}, {})", retry_lock_class, compute_lock_key(task));
}

std::string build_retry_lock_holder_query(const std::string& task) {
  return build_holder_query(retry_lock_class, task) + " LIMIT 1";
}

std::string build_idle_lock_holder_query(const std::string& task, std::chrono::seconds idle_timeout) {
  // An active backend gets a longer timeout, because a large statement or result takes time to transfer.
  return fmt::format(
      "SELECT pid FROM pg_stat_activity WHERE pid IN ({}) AND wait_event_type = 'Client' "
      "AND state_change < clock_timestamp() - interval '{} s' * CASE state WHEN 'active' THEN 8 ELSE 1 END",
      build_lock_holder_query(task), idle_timeout.count());
}

bool terminate_stale_lock_holder(postgres::session& target, const std::string& task) {
  constexpr std::chrono::seconds idle_timeout(8);  // a responsive runner sends a query every second
  try {
    return !target
                .query(fmt::format("SELECT pg_terminate_backend(pid) FROM ({}) idle_holder",
                                   build_idle_lock_holder_query(task, idle_timeout)))
                .empty();
  } catch (const postgres::server_error&) {
    return false;  // the backend belongs to another role
  }
}

}  // namespace penstock::state
