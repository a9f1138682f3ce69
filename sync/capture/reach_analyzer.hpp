#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <stop_token>

#include "connectors/mysql/binlog/transaction_reader.hpp"
#include "connectors/mysql/program_directory.hpp"
#include "connectors/mysql/server_info.hpp"
#include "schema/plan/routing_table.hpp"
#include "schema/reach/definition_change.hpp"

namespace penstock {

// The tables that a statement event may have written, directly or through triggers, routines, views and MERGE tables.
struct statement_reach {
  std::map<source_name, write_kinds> tables;  // by normalized name; without cascades
  std::set<std::string> assigned_columns;     // in lower case; "*" if their names are unknown
  bool may_write_myisam_tables = false;       // through a MERGE table whose base tables are unknown
  std::optional<error_info> unknown_cause;    // if set, it may have written any table
  bool may_be_ddl = false;                    // its type is unknown, so it may also have changed any definition
};

// The tracked tables in `reach`, and those that their cascades can change.
std::map<object_id, write_kinds> find_reached_objects(const statement_reach& reach, const routing_table& routes);

// Computes the reach of statements at their binlog position. It reads the source's current definitions, caches them,
// and scans the later binlog once for DDL that makes them differ from those at that position. Not thread-safe.
class reach_analyzer {
 public:
  // `is_base_table` tells whether a normalized name is known to be neither a view nor a MERGE table.
  reach_analyzer(mysql::endpoint server, const mysql::server_info& source, charset_source charsets,
                 std::function<bool(const source_name&)> is_base_table, std::stop_token stop);

  // Must be called for every statement event, in binlog order. `start` is the position of its transaction. The reach of
  // DDL is empty, apart from the functions that CREATE TABLE ... SELECT calls.
  statement_reach analyze_statement(const source_statement& text, const ddl_statement& statement,
                                    const position& start);

 private:
  class traversal;
  struct cached_database {
    mysql::program_directory directory;
    std::map<mysql::program_name, std::optional<sql_references>> programs;  // nullopt if it cannot be analyzed
    std::optional<binlog_coordinate> read_end;  // the binlog's end after the last read; nullopt until that is known
    std::chrono::steady_clock::time_point read_time = std::chrono::steady_clock::now();
  };

  void apply_change(const definition_change& change);
  statement_reach compute_reach(const sql_references& references, const position& start);
  mysql::session& get_session();
  cached_database& get_database(const std::string& name);
  const std::optional<sql_references>& get_program(const mysql::program_name& program);
  void scan_later_changes(const position& start, binlog_coordinate end);

  mysql::endpoint server_;
  const mysql::server_info& source_;
  charset_source charsets_;
  std::function<bool(const source_name&)> is_base_table_;
  std::stop_token stop_;

  std::unique_ptr<mysql::session> session_;  // open only during an analysis that misses the cache
  std::string account_;
  std::map<std::string, cached_database> databases_;
  std::set<source_name> new_tables_;  // created since construction, and known to have no triggers
  // The definition changes from `scan_start_` to the position of `scanner_`, by the start of their group.
  std::multimap<binlog_coordinate, definition_change> later_changes_;
  binlog_coordinate scan_start_;
  std::optional<mysql::transaction_reader> scanner_;
};

}  // namespace penstock
