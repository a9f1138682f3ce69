#include "connectors/mysql/snapshot.hpp"

#include <algorithm>
#include <random>
#include <set>
#include <thread>

#include <fmt/format.h>
#include <mysqld_error.h>

namespace penstock::mysql {
namespace {

using namespace std::chrono_literals;
using clock = std::chrono::steady_clock;

constexpr int max_lock_attempts = 20;

binlog_coordinate read_snapshot_coordinate(session& reader) {
  position at;
  for (const result_row& row : reader.query("SHOW STATUS LIKE 'binlog\\_snapshot\\_%'")) {
    if (is_one_of(row[0], "binlog_snapshot_file")) at.file = row[1];
    if (is_one_of(row[0], "binlog_snapshot_position")) at.offset = row.get_number(1);
  }
  return at.get_coordinate();
}

// A transaction owns its GTID, or is counted as anonymous, from before it is logged until it is visible.
bool has_no_commit_in_progress(session& source, const server_info& source_info) {
  if (source_info.get_variable("gtid_mode") != "OFF" && !source.query_value("SELECT @@global.gtid_owned").empty())
    return false;
  const result_rows count = source.query("SHOW GLOBAL STATUS LIKE 'Ongoing\\_anonymous\\_transaction\\_count'");
  return !count.empty() && count[0][1] == "0";
}

// Returns the ids of the write transactions that are executing a statement, and so may be committing. Returns nullopt
// if the cached innodb_trx table is stale, which shows as the absence of this query from it.
std::optional<std::set<std::string>> list_active_writers(session& source) {
  const std::string query_marker = fmt::format("penstock {}", std::random_device()());
  open_snapshot(source);
  const result_rows rows =
      source.query(fmt::format("SELECT LOCATE('{}', trx_query) > 0, trx_id FROM information_schema.innodb_trx t "
                               "JOIN information_schema.processlist p ON p.id = t.trx_mysql_thread_id "
                               "WHERE p.id = CONNECTION_ID() OR (trx_rows_modified > 0 AND p.command <> 'Sleep')",
                               query_marker));
  release_snapshot(source);
  std::set<std::string> writers;
  for (const result_row& row : rows) {
    if (!row.get_bool(0)) writers.insert(row[1]);
  }
  return writers.size() < rows.size() ? std::optional(writers) : std::nullopt;
}

void wait_for_writers(session& source, const server_info& source_info, const std::stop_token& stop) {
  const auto deadline = clock::now() + 60s;
  std::optional<std::set<std::string>> pending_writers;
  for (int attempt = 1; !has_no_commit_in_progress(source, source_info) && !stop.stop_requested(); ++attempt) {
    std::this_thread::sleep_for(3ms);
    // The server refreshes innodb_trx only if it has not been read for 0.1 s.
    if (attempt % 50 != 0) continue;
    try {
      const auto active_writers = list_active_writers(source);
      if (!active_writers) continue;
      if (!pending_writers) pending_writers = active_writers;
      std::erase_if(*pending_writers, [&](const std::string& id) { return !active_writers->contains(id); });
      if (pending_writers->empty()) return;
    } catch (const server_error& error) {
      if (!error.is_access_denied()) throw;
      release_snapshot(source);
      if (clock::now() < deadline) continue;
      throw user_error({.message = "cannot confirm that logged transactions are visible: the source had a commit in "
                                   "progress at every check for 60 s",
                        .hint = "run: GRANT PROCESS ON *.* TO " + read_current_account(source)});
    }
  }
}

bool try_lock(session& lock_session, const std::string& statement) {
  // With autocommit off, InnoDB takes a table lock too, which blocks cascades from other tables.
  lock_session.query("SET autocommit = 0, lock_wait_timeout = 1, innodb_lock_wait_timeout = 1");
  try {
    lock_session.query(statement);
    return true;
  } catch (const server_error& error) {
    release_snapshot(lock_session);
    if (!error.is_lock_timeout()) throw;
    return false;
  }
}

// Throws user_error for a lock statement that the source does not permit, and rethrows any other `error`.
[[noreturn]] void throw_lock_error(const server_error& error, const source_name& table, session& source) {
  const std::string context =
      fmt::format("cannot acquire a read lock on {} for a consistent snapshot", table.to_text());
  if (error.is_access_denied()) {
    throw user_error(
        error.add_context(context, fmt::format("run: GRANT LOCK TABLES ON {}.* TO {}",
                                               quote_mysql_identifier(table.database), read_current_account(source))));
  }
  if (error.code != ER_UNKNOWN_ERROR) throw error;
  throw user_error({.message = fmt::format("{} (MySQL error {})", context, error.code),
                    .row_data = error.what(),
                    .hint = "Percona XtraDB Cluster rejects table locks under pxc_strict_mode = ENFORCING or MASTER; "
                            "set it to PERMISSIVE on this node during the load, or use an asynchronous replica as the "
                            "source"});
}

// Locks each table on a separate session: a session that waits for a second lock can deadlock with the application.
class table_locks {
 public:
  table_locks(std::span<const source_table* const> tables, const server_info& source_info,
              const session_factory& connect)
      : tables_(tables), server_info_(source_info) {
    for (std::size_t i = 0; i < tables.size(); ++i) sessions_.push_back(connect());
  }

  // LOCK TABLES has lower priority than writers and can starve. FLUSH TABLES cannot, but blocks cascades only in
  // MySQL 8.
  bool try_lock_all(bool prefers_flush) {
    for (std::size_t i = 0; i < tables_.size(); ++i) {
      const source_table& table = *tables_[i];
      const bool can_use_flush = (!server_info_.sql_dialect.is_mariadb && server_info_.sql_dialect.version >= 80000) ||
                                 std::ranges::none_of(table.foreign_keys, &foreign_key::cascades);
      const bool uses_flush = prefers_flush && can_use_flush && has_flush_privilege_;
      try {
        if (try_lock(*sessions_[i],
                     fmt::format(fmt::runtime(uses_flush ? "FLUSH TABLES {} WITH READ LOCK" : "LOCK TABLES {} READ"),
                                 table.name.to_sql())))
          continue;
      } catch (const server_error& error) {
        if (!uses_flush || !error.is_access_denied()) throw_lock_error(error, table.name, *sessions_[i]);
        has_flush_privilege_ = false;
      }
      release_all();
      return false;
    }
    return true;
  }

  void release_all() {
    for (const auto& lock_session : sessions_) release_snapshot(*lock_session);
  }
  std::vector<std::unique_ptr<session>>& get_sessions() { return sessions_; }

 private:
  std::span<const source_table* const> tables_;
  const server_info& server_info_;
  std::vector<std::unique_ptr<session>> sessions_;
  bool has_flush_privilege_ = true;
};

// MariaDB reports each snapshot's position. On MySQL, the position is known if nothing was logged while the snapshots
// were opened.
bool try_open_without_lock(consistent_snapshot& snapshot, const server_info& source_info) {
  session& first = *snapshot.readers[0];
  if (source_info.sql_dialect.is_mariadb) {
    for (const auto& reader : snapshot.readers) open_snapshot(*reader);
    snapshot.at = read_snapshot_coordinate(first);
    return std::ranges::all_of(snapshot.readers,
                               [&](const auto& reader) { return read_snapshot_coordinate(*reader) == snapshot.at; });
  }
  snapshot.at = read_binlog_end(first, source_info);
  if (!has_no_commit_in_progress(first, source_info)) return false;
  for (const auto& reader : snapshot.readers) open_snapshot(*reader);
  return read_binlog_end(first, source_info) == snapshot.at;
}

}  // namespace

void open_snapshot(session& source) { source.query("START TRANSACTION WITH CONSISTENT SNAPSHOT"); }

void release_snapshot(session& reader) {
  reader.query("ROLLBACK");
  reader.query("UNLOCK TABLES");
  reader.query("SET autocommit = 1, lock_wait_timeout = 3600");
}

void wait_until_visible(session& source, const server_info& source_info, const std::stop_token& stop) {
  if (!source_info.has_gtids()) {
    wait_for_writers(source, source_info, stop);
    return;
  }
  const position end_position = read_binlog_end_with_gtids(source, source_info);
  const auto is_visible = [&] {
    if (!source_info.sql_dialect.is_mariadb)
      return read_executed_gtids(source, source_info).contains(end_position.gtids) ||
             has_no_commit_in_progress(source, source_info);
    open_snapshot(source);
    const binlog_coordinate visible_coordinate = read_snapshot_coordinate(source);
    release_snapshot(source);
    return visible_coordinate >= end_position.get_coordinate();
  };
  while (!is_visible() && !stop.stop_requested()) std::this_thread::sleep_for(3ms);
}

consistent_snapshot open_consistent_snapshot(std::span<const source_table* const> tables, std::size_t max_readers,
                                             const server_info& source_info, const session_factory& connect,
                                             const std::stop_token& stop) {
  consistent_snapshot snapshot;
  const bool supports_snapshots = tables[0]->supports_snapshots();
  if (supports_snapshots) {
    while (snapshot.readers.size() < max_readers) snapshot.readers.push_back(connect());
    if (try_open_without_lock(snapshot, source_info)) return snapshot;
    if (source_info.sql_dialect.is_mariadb) {
      snapshot.readers.resize(1);
      return snapshot;
    }
    // An open snapshot would delay undo log purge during the lock wait.
    for (const auto& reader : snapshot.readers) release_snapshot(*reader);
  }
  table_locks locks(tables, source_info, connect);
  for (int attempt = 1; !locks.try_lock_all(attempt > 1); ++attempt) {
    if (stop.stop_requested()) throw transient_error("the snapshot was canceled");
    if (attempt == max_lock_attempts) {
      throw user_error(
          {.message = fmt::format("cannot acquire a read lock on {} for a consistent snapshot after {} attempts "
                                  "(lock_wait_timeout = 1 s)",
                                  tables[0]->name.to_text(), max_lock_attempts),
           .hint = fmt::format("end its long transactions, run GRANT RELOAD ON *.* TO {}, or add a primary key",
                               read_current_account(*locks.get_sessions()[0]))});
    }
    std::this_thread::sleep_for(250ms);  // lets the writers that were blocked by the lock request run
  }
  snapshot.at = read_binlog_end(*locks.get_sessions()[0], source_info);
  if (!supports_snapshots) {
    snapshot.readers = std::move(locks.get_sessions());
    return snapshot;
  }
  for (const auto& reader : snapshot.readers) open_snapshot(*reader);
  locks.release_all();
  return snapshot;
}

}  // namespace penstock::mysql
