// Source crashes and failovers. Each test reuses one server for several histories, because starting a server is slow.
#include <csignal>
#include <fstream>

#include "connectors/mysql/charsets.hpp"
#include "connectors/state/pipeline_store.hpp"
#include "sync/verify/table_scan.hpp"
#include "tests/support/proxy.hpp"
#include "tests/support/task.hpp"

namespace penstock::testing {
namespace {

position read_binlog_end(const servers& pair) {
  return mysql::read_binlog_end_with_gtids(*pair.connect_source(), pair.get_server_info());
}

std::filesystem::path get_data_directory(const servers& pair) { return pair.run_on_source("SELECT @@datadir"); }

void require_sync_without_reload(const task& test_task) {
  test_task.run_command_checked("sync --until-caught-up");
  test_task.require_tables_equal();
  for (const auto status = test_task.run_json_command("status"); const auto& table : status.at("objects").as_array())
    CHECK(table.at("loads").as_int64() <= 1);
}

void require_lost_position(const task& test_task, const std::string& expected_cause) {
  const process_result result = test_task.run_command("sync --until-caught-up");
  CHECK(result.status == 1);
  CHECK_THAT(result.err, ContainsSubstring(expected_cause) && ContainsSubstring("reload with '*.*'"));
}

// Whether verify can list all keys of the task's only table that changed since `from`.
bool are_changed_keys_known(const task& test_task, const position& from) {
  const task_spec spec{"acc", mysql::endpoint::parse(test_task.source),
                       postgres::endpoint::parse(test_task.target_url)};
  const mysql::server_info source_info = test_task.get_server_info();
  task_metrics metrics;
  task_context context{spec, source_info, true, 0, metrics};
  apply_session session(context, spec.target, {});
  const auto stored = state::pipeline_store(session.get_target(), spec.name).load().value();
  const target_features features;
  const auto routes =
      std::make_shared<const routing_table>(stored.tables,
                                            plan_context{stored.record.definition, source_info.sql_dialect, features,
                                                         mysql::create_charset_source(session.get_source())},
                                            routing_table(), std::set<object_id>());
  return table_scan(context, {routes->get_routes().begin()->second.plan.get()})
      .read_changed_keys(session, routes, from, read_binlog_end(test_task).get_coordinate(), [](std::uint64_t) {});
}

// Inserts one row per space-separated MariaDB GTID. The row's value is the GTID.
std::string build_history_sql(std::string_view gtids) {
  return join(split(gtids, ' '), "", [](const std::string& gtid) {
    if (gtid == "rotate") return std::string("FLUSH BINARY LOGS;");
    const string_list parts = split(gtid, '-');
    return fmt::format("SET gtid_domain_id = {}, server_id = {}, gtid_seq_no = {}; INSERT INTO t VALUES ('{}');",
                       parts.at(0), parts.at(1), parts.at(2), gtid);
  });
}

// Makes the MariaDB source equivalent to a server with `server_id` whose binlog and table hold exactly `history`.
void replace_history(const task& test_task, int server_id, std::string_view history) {
  test_task.run_on_source(
      fmt::format("CREATE OR REPLACE TABLE t(gtid TEXT); RESET MASTER; SET GLOBAL server_id = {};{}", server_id,
                  build_history_sql(history)));
}

}  // namespace

TEST_CASE("a transaction that a MariaDB crash truncated is discarded", "[servers][own-servers][history]") {
  struct truncation {
    std::string sql;
    std::string undo_sql;
    int removed_bytes;  // from the end; a negative count is the number of bytes that remain
  };
  constexpr int commit_event_bytes = 31;
  constexpr int xa_prepare_event_bytes = 37;
  const std::string insert = "INSERT INTO t VALUES (0, 'x');";
  const std::string delete_rows = "DELETE FROM t WHERE id = 0";
  const std::string large_insert = "INSERT INTO t VALUES (0, REPEAT('x', 1500000)), (0, REPEAT('y', 1500000))";
  dedicated_server source("mariadb-10.11");
  task test_task({.source = source.url});
  test_task.run_on_source("CREATE TABLE t(id INT, body LONGTEXT)");
  test_task.run_command_checked("sync --until-caught-up");
  for (const auto& [sql, undo_sql, removed_bytes] : std::vector<truncation>{
           {insert, delete_rows, commit_event_bytes},
           {insert, delete_rows, -25},
           {large_insert, delete_rows, 1000},
           {"XA START 'a';" + insert + "XA END 'a'; XA PREPARE 'a'", "XA ROLLBACK 'a'", xa_prepare_event_bytes},
           {"CREATE TABLE created AS SELECT 1 n", "DROP TABLE created", commit_event_bytes},
       }) {
    CAPTURE(sql, removed_bytes);
    test_task.run_on_source("INSERT INTO t VALUES (1, 'before the crash')");
    const position start = read_binlog_end(test_task);
    const auto session = test_task.connect_source();
    run_script(*session, sql);
    const std::uint64_t origin = removed_bytes > 0 ? read_binlog_end(test_task).offset : start.offset;
    run_script(*session, undo_sql + "; FLUSH ENGINE LOGS");
    const std::filesystem::path file = get_data_directory(test_task) / start.file;
    source.crash();
    std::filesystem::resize_file(file, static_cast<std::uint64_t>(static_cast<std::int64_t>(origin) - removed_bytes));
    source.start();
    test_task.run_on_source(
        "XA START 'b'; INSERT INTO t VALUES (2, 'after'); XA END 'b'; XA PREPARE 'b'; XA COMMIT 'b'");
    require_sync_without_reload(test_task);
    CHECK(list_target_tables(test_task).size() == 1);
  }

  // A corrupt size field also looks like a truncated event, but committed transactions follow it.
  constexpr std::streamoff size_field_third_byte = 11;
  const position start = read_binlog_end(test_task);
  test_task.run_on_source(insert + "FLUSH BINARY LOGS;" + insert);
  std::fstream(get_data_directory(test_task) / start.file, std::ios::in | std::ios::out | std::ios::binary)
          .seekp(static_cast<std::streamoff>(start.offset) + size_field_third_byte)
      << '\x10';
  require_lost_position(test_task, "lacks committed transaction");
  CHECK(test_task.run_on_target("SELECT count(*) FROM t WHERE id = 0") == "0");
}

TEST_CASE("a MariaDB failover requires the exact GTID of each domain", "[servers][own-servers][history]") {
  struct failover {
    std::string applied_history;  // of server 1
    int server_id;
    std::string promoted_history;
    std::string expected_error;
  };
  const dedicated_server source("mariadb-10.11");
  for (const auto& [applied_history, server_id, promoted_history, expected_error] : std::vector<failover>{
           {"0-1-3 0-1-4 0-1-5", 2, "0-1-3 0-2-4 0-2-5 0-2-6", "GTID 0-1-5 is not in the source's binlog"},
           {"0-1-3 0-1-4 0-1-5", 2, "0-1-3 0-2-4 0-2-5 rotate 0-1-6", "GTID 0-1-5 is not in the source's binlog"},
           {"0-1-3 0-1-4 0-1-5", 1, "0-1-3 0-2-4 0-2-5 0-1-6", "binlog"},
           {"0-1-3 0-1-4", 2, "0-1-3 0-1-4 rotate 0-1-5 rotate 0-2-6", ""},
           {"0-1-100 0-1-5", 2, "0-1-100 rotate 0-1-5 0-2-6", ""},
           {"0-1-100", 2, "0-1-100 0-1-5 0-2-6", ""},
           {"0-1-1 1-1-1 1-1-2", 2, "0-1-1 0-1-2 1-1-1 rotate 7-2-1 1-1-2 1-2-3", ""},
       }) {
    CAPTURE(applied_history, server_id, promoted_history);
    task test_task({.source = source.url});
    replace_history(test_task, 1, applied_history);
    test_task.run_command_checked("sync --until-caught-up");
    // A binlog file is identified by its creation time, in seconds.
    if (server_id == 1) test_task.run_on_source("DO SLEEP(1)");
    replace_history(test_task, server_id, promoted_history);
    if (!expected_error.empty()) {
      require_lost_position(test_task, expected_error);
      continue;
    }
    require_sync_without_reload(test_task);
    // Failback, then a lower sequence number on the same server.
    test_task.run_on_source("SET GLOBAL server_id = 1;" + build_history_sql("0-1-200"));
    require_sync_without_reload(test_task);
    test_task.run_on_source(build_history_sql("0-1-150"));
    require_sync_without_reload(test_task);
  }
}

TEST_CASE("a failover before catch-up from a past start skips nothing", "[servers][own-servers][history]") {
  dedicated_server source(get_source_server_name() + "+gtid");
  for (const auto& [is_timestamp, failpoint] :
       {std::pair{false, "loads-requested"}, {true, "loads-requested"}, {false, "pipeline-opened"}}) {
    CAPTURE(is_timestamp, failpoint);
    task test_task({.source = source.url});
    test_task.run_on_source("CREATE TABLE t(id INT); INSERT INTO t VALUES (1)");
    const std::string start = is_timestamp ? test_task.run_on_source("DO SLEEP(1); SELECT UTC_TIMESTAMP()")
                                           : read_binlog_end(test_task).to_text();
    test_task.run_on_source("INSERT INTO t VALUES (2); FLUSH BINARY LOGS; INSERT INTO t VALUES (3)");
    test_task.define(fmt::format("phases: [schema, incremental]\nstart: '{}'", start));
    REQUIRE(test_task.run_command("sync", {fmt::format("PENSTOCK_FAILPOINT={}", failpoint)}).status == 128 + SIGKILL);
    // With another identity, the server is a promoted replica that has the same transactions.
    if (test_task.matches_source("mariadb")) {
      test_task.run_on_source("SET GLOBAL server_id = @@global.server_id + 1");
    } else {
      std::filesystem::remove(get_data_directory(test_task) / "auto.cnf");
      source.crash();
      source.start();
    }
    test_task.run_command_checked("sync --until-caught-up");
    CHECK(test_task.run_on_target("SELECT id FROM t ORDER BY id") == "2; 3");
  }
}

TEST_CASE_METHOD(task, "a one-phase XA transaction is never stored as prepared", "[servers][crashes]") {
  run_on_source(build_numbers_table_sql(40'000) + "CREATE TABLE t(n INT PRIMARY KEY)");
  run_command_checked("sync --until-caught-up");
  // While the DDL is replayed, the rest is prefetched. The changes of the XA transaction are too large to share a
  // target transaction with the first insert.
  run_on_source(
      "CREATE TABLE other(n INT); INSERT INTO t VALUES (0); XA START 'a'; INSERT INTO t SELECT n FROM acc2.numbers; "
      "XA END 'a'; XA COMMIT 'a' ONE PHASE");
  REQUIRE(run_command("sync", {"PENSTOCK_FAILPOINT=apply-committed"}).status == 128 + SIGKILL);
  require_sync_without_reload(*this);
  CHECK(run_on_target("SELECT details::json->'prepared' FROM _penstock.positions") == "[]");
  run_command_checked("cutover --yes");
}

TEST_CASE("cutover and verify detect a LOAD DATA that is logged as a statement", "[servers][own-servers][cutover]") {
  const dedicated_server source(get_source_server_name(), {"--secure-file-priv="});
  task test_task({.source = source.url});
  test_task.run_on_source("CREATE TABLE t(id INT)");
  test_task.run_command_checked("sync --until-caught-up");
  const std::string load_sql =
      fmt::format("SET binlog_format = STATEMENT; LOAD DATA INFILE '{}' INTO TABLE t; DO SLEEP(0.1)",
                  test_task.directory.write("rows.txt", "1\n"));
  const position start = read_binlog_end(test_task);
  test_task.run_on_source("INSERT INTO t VALUES (1)");
  CHECK(are_changed_keys_known(test_task, start));
  test_task.run_on_source(load_sql);
  CHECK(!are_changed_keys_known(test_task, start));

  process cutover(test_task.build_command("cutover --yes"));
  wait_until("cutover to exit", [&] {
    test_task.run_on_source(load_sql);
    return cutover.has_exited();
  });
  const process_result result = cutover.wait();
  CHECK(result.status == 3);
  CHECK_THAT(result.err, ContainsSubstring("still writing to acc.t"));
}

TEST_CASE_METHOD(task, "a source that rejects table locks with error 1105 gets a specific hint", "[servers][history]") {
  proxy cluster_node(source);
  cluster_node.replace_in_requests("LOCK TABLES `acc`.`table_without_snapshots` READ",
                                   "SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1105");
  source_url = cluster_node.url + "/acc?ssl-mode=disabled";
  define("");
  run_on_source(
      "CREATE TABLE table_without_snapshots(id INT) ENGINE = MyISAM; INSERT INTO table_without_snapshots VALUES (1)");
  const process_result result = run_command("sync --until-caught-up");
  CHECK(result.status == 1);
  CHECK_THAT(result.err, ContainsSubstring("acc.table_without_snapshots") && ContainsSubstring("1105") &&
                             ContainsSubstring("pxc_strict_mode"));
}

}  // namespace penstock::testing
