#include "sync/precheck/server_checks.hpp"

#include <re2/re2.h>

#include "connectors/mysql/binlog/dump.hpp"
#include "connectors/mysql/introspection.hpp"
#include "connectors/mysql/privileges.hpp"
#include "connectors/mysql/server_product.hpp"
#include "connectors/postgres/introspection.hpp"

namespace penstock {
namespace {

using enum check_status;

constexpr std::uint32_t min_mysql_version = 50700;
constexpr std::uint32_t min_mariadb_version = 100300;
constexpr int min_postgres_version = 130000;
constexpr double min_retention_hours = 24;

bool is_local(const std::string& host) {
  return host.empty() || host.starts_with('/') || is_one_of(host, "localhost ::1") ||
         RE2::FullMatch(host, R"(127(\.\d+){3})");
}

void check_encryption(std::string item, const std::string& host, const std::string& cipher,
                      std::string_view url_options, check_report& report) {
  report.add(std::move(item), warn,
             cipher.empty() && !is_local(host)
                 ? fmt::format("the connection is not encrypted; enable TLS on the server, and add {} to the URL, "
                               "where CA_FILE is the certificate of the CA that signed the server's certificate",
                               url_options)
                 : "",
             cipher.empty() ? "not encrypted, on a local connection" : cipher);
}

mysql::server_product identify_source(task_connections& connections) {
  return mysql::identify_product(connections.get_server_info(), connections.spec.source.host);
}

// Returns no rows if the server lacks the object or the user lacks the privilege.
result_rows query_if_allowed(mysql::session& source, const std::string& sql) {
  try {
    return source.query(sql);
  } catch (const mysql::server_error&) {
    return {};
  }
}

std::string find_binlog_problem(task_connections& connections) {
  const mysql::server_info& source_info = connections.get_server_info();
  if (identify_source(connections) == mysql::server_product::tidb) return "TiDB has no binlog protocol";
  if (!source_info.is_on("log_bin")) return "binary logging is disabled on the source; restart it with log_bin";
  if (!is_one_of(source_info.get_variable("binlog_format"), "row")) {
    return fmt::format(
        "binlog_format is {}; run SET GLOBAL binlog_format = 'ROW', add it to the option file, and reconnect the "
        "application",
        source_info.get_variable("binlog_format"));
  }
  if (source_info.get_variable("server_id") == "0")
    return "server_id is 0, so the source rejects binlog readers; set it to a nonzero value";
  try {
    const position end_position = mysql::read_binlog_status(connections.get_source(), source_info).end_position;
    mysql::dump_binlog(connections.spec.source, end_position, connections.stop,
                       [](const mysql::raw_event&) { return false; });
    return "";
  } catch (const mysql::server_error& error) {
    if (!error.is_access_denied()) return error.what();
    return "the source user lacks the privileges to read the binlog; run: GRANT REPLICATION CLIENT, REPLICATION SLAVE "
           "ON *.* TO " +
           mysql::read_current_account(connections.get_source());
  } catch (const user_error& error) {
    return error.what();
  }
}

// RDS and Aurora ignore the server variables, and use a separate setting, where NULL means immediately.
std::optional<double> read_rds_retention_hours(mysql::session& source) {
  const result_rows rows =
      query_if_allowed(source, "SELECT value FROM mysql.rds_configuration WHERE name = 'binlog retention hours'");
  return rows.empty() ? std::nullopt : std::optional(static_cast<double>(rows[0].get_number(0)));
}

void check_retention(task_connections& connections, check_report& report) {
  const std::string item = "binlog retention";
  const mysql::server_info& source_info = connections.get_server_info();
  const auto report_hours = [&](double hours, std::string_view hint) {
    const std::string retention = fmt::format("{:g} hours", hours);
    report.add(item, warn,
               hours < min_retention_hours
                   ? fmt::format("{}, so a longer interruption requires a reload of every table; {}", retention, hint)
                   : "",
               retention);
  };
  const std::string rds_hint = "run: CALL mysql.rds_set_configuration('binlog retention hours', 72)";
  if (const auto hours = read_rds_retention_hours(connections.get_source())) return report_hours(*hours, rds_hint);
  if (identify_source(connections) == mysql::server_product::amazon_rds) {
    return report.add(
        item, warn,
        fmt::format("unknown, because the source user cannot read mysql.rds_configuration, and by default "
                    "Amazon RDS purges the binlog immediately; as an administrator {}; GRANT SELECT ON "
                    "mysql.rds_configuration TO {}",
                    rds_hint, mysql::read_current_account(connections.get_source())));
  }
  const auto seconds = parse_number<double>(source_info.get_variable("binlog_expire_logs_seconds"));
  const auto days = parse_number<double>(source_info.get_variable("expire_logs_days"));
  const double hours = std::max(seconds.value_or(0) / 3600, days.value_or(0) * 24);
  if (identify_source(connections) == mysql::server_product::azure) {
    return report_hours(hours, "set the Azure server parameter binlog_expire_logs_seconds to 259200");
  }
  if (!seconds && !days) {
    return report.add(item, warn, "unknown, because the server has no expiry variable; keep the binlog for 72 hours");
  }
  if (hours == 0 || source_info.get_variable("binlog_expire_logs_auto_purge") == "OFF") {
    return report.add(item, pass, "no automatic expiry");
  }
  report_hours(
      hours, seconds ? "run: SET GLOBAL binlog_expire_logs_seconds = 259200" : "run: SET GLOBAL expire_logs_days = 3");
}

void check_replica(task_connections& connections, check_report& report) {
  const mysql::server_info& source_info = connections.get_server_info();
  if (source_info.is_on("log_replica_updates") || source_info.is_on("log_slave_updates")) return;
  if (source_info.is_on("wsrep_on")) {
    return report.add("replica", fail,
                      "the source is a Galera node that does not log the writes of other nodes; start it with "
                      "log_slave_updates");
  }
  const std::string status_query =
      source_info.sql_dialect.version >= 80022 ? "SHOW REPLICA STATUS" : "SHOW SLAVE STATUS";
  try {
    const bool is_replica = !connections.get_source()
                                 .query(source_info.sql_dialect.is_mariadb ? "SHOW ALL SLAVES STATUS" : status_query)
                                 .empty();
    report.add(
        "replica", fail,
        is_replica
            ? "the source is a replica that does not log replicated transactions; restart it with log_slave_updates"
            : "",
        "the source is not a replica");
  } catch (const mysql::server_error&) {
    report.add("replica", warn,
               "log_slave_updates is off, so if the source is a replica, replicated transactions are not logged; to "
               "allow this check, run: GRANT SLAVE MONITOR ON *.* TO " +
                   mysql::read_current_account(connections.get_source()));
  }
}

// The server filters row events by the table's database, but statements by the session's default database. With any
// filter, `USE other; TRUNCATE db.t` can therefore be missing from the binlog.
check_result check_binlog_filters(task_connections& connections) {
  const std::string item = "binlog filters";
  const mysql::binlog_status status =
      mysql::read_binlog_status(connections.get_source(), connections.get_server_info());
  const bool has_allow_list = !join(status.do_databases, "").empty();
  const std::vector<std::string>& listed_databases = has_allow_list ? status.do_databases : status.ignored_databases;
  if (join(listed_databases, "").empty()) return {item, pass, "none"};

  const std::string filter =
      fmt::format("binlog-{}-db={}", has_allow_list ? "do" : "ignore", join(listed_databases, ","));
  const selection rules(connections.spec.definition, connections.get_server_info().sql_dialect.folds_table_names);
  for (const auto& [database, collation] : mysql::list_databases(connections.get_source())) {
    if (std::ranges::contains(listed_databases, database) != has_allow_list && rules.may_select_from(database)) {
      return {item, fail,
              fmt::format("with {}, changes to database {} are not logged; remove the filter and restart the source, "
                          "or exclude that database",
                          filter, database)};
    }
  }
  const std::string risk = fmt::format(
      "with {}, the source does not log TRUNCATE or DDL from a session whose default database is {}, even for a "
      "selected table",
      filter, has_allow_list ? "another one or none" : "ignored");
  const auto option = connections.spec.source.options.find("allow-binlog-filters");
  if (option != connections.spec.source.options.end() && option->second == "true") {
    return {item, warn, risk + "; run verify after such statements and before the cutover"};
  }
  return {item, fail,
          risk +
              "; remove the filter and restart the source, or, if all such statements follow USE of the table's "
              "database, add allow-binlog-filters=true to the source URL; if the task has already run, then run "
              "verify --repair"};
}

void check_optional_grants(task_connections& connections, check_report& report) {
  const mysql::account_privileges privileges(connections.get_source());
  std::vector<std::string> missing_privileges;
  if (!privileges.has_on_any_database("LOCK TABLES")) missing_privileges.emplace_back("LOCK TABLES");
  if (!privileges.has_global("PROCESS") && !connections.get_server_info().has_gtids())
    missing_privileges.emplace_back("PROCESS");
  report.add("privileges under load", warn,
             missing_privileges.empty()
                 ? ""
                 : fmt::format("a load during concurrent writes may need more privileges; run: GRANT {} ON *.* TO {}",
                               join(missing_privileges, ", "), mysql::read_current_account(connections.get_source())),
             "granted");
}

}  // namespace

void require_no_binlog_filters(task_connections& connections) {
  const check_result filters = check_binlog_filters(connections);
  if (filters.result == fail) throw precondition_error(filters.message);
}

void check_source(task_connections& connections, check_report& report) {
  const mysql::server_info& source_info = connections.get_server_info();
  const std::string version =
      fmt::format("{} runs {}", connections.spec.source.to_display_text(), source_info.get_variable("version"));
  const bool is_old_version =
      source_info.sql_dialect.version < (source_info.sql_dialect.is_mariadb ? min_mariadb_version : min_mysql_version);
  const mysql::server_product product = identify_source(connections);
  if (product == mysql::server_product::vitess) {
    report.add("source", fail,
               version +
                   "; Vitess and PlanetScale are not supported, because they end long transactions (PlanetScale "
                   "after 20 s) and serve no binlog; connect to a MySQL server that holds the data");
  } else if (product == mysql::server_product::tidb) {
    report.add("source", warn, version + "; penstock has not been tested with TiDB, so run verify after migrate");
  } else {
    report.add("source", warn,
               is_old_version ? version + ", which is older than MySQL 5.7 or MariaDB 10.3; verify the result" : "",
               version);
  }
  const result_rows cipher = query_if_allowed(connections.get_source(), "SHOW SESSION STATUS LIKE 'Ssl\\_cipher'");
  check_encryption("source TLS", connections.spec.source.host, cipher.empty() ? "" : cipher[0][1],
                   "ssl-mode=verify_identity&ssl-ca=CA_FILE", report);
}

void check_binlog(task_connections& connections, check_report& report) {
  const mysql::server_info& source_info = connections.get_server_info();
  const std::string problem = find_binlog_problem(connections);
  report.add("binlog", fail, problem,
             source_info.has_gtids() ? "readable, binlog_format=ROW, with GTIDs"
                                     : "readable, binlog_format=ROW; without GTIDs, a failover requires a reload");
  if (!problem.empty()) return;
  if (source_info.has_async_binlog())
    report.add("binlog delay", warn,
               "this server writes its binlog asynchronously; before a cutover, wait until verify finds no difference");
  check_replica(connections, report);
  report.items.push_back(check_binlog_filters(connections));
  check_retention(connections, report);
  check_optional_grants(connections, report);
  const bool has_full_row_image = is_one_of(source_info.get_variable("binlog_row_image"), "full") ||
                                  source_info.get_variable("binlog_row_image").empty();
  report.add(
      "row images", warn,
      has_full_row_image
          ? ""
          : "with partial row images, some updates reload a filtered table; run: SET GLOBAL binlog_row_image = 'FULL'",
      "full");
  report.add("sync_binlog", warn,
             is_one_of(source_info.get_variable("sync_binlog"), "1")
                 ? ""
                 : "after an operating system crash, the binlog can lack committed transactions; run: SET GLOBAL "
                   "sync_binlog = 1",
             "1");
}

void check_target(task_connections& connections, check_report& report) {
  const auto target = postgres::connect_to_any_database(
      connections.spec.target.with_database(connections.get_state_database()), connections.stop);
  const std::string full_version = target->query_value("SELECT version()");
  if (full_version.contains("-YB-") || full_version.contains("CockroachDB")) {
    return report.add("target", fail,
                      fmt::format("{} runs {}, which is not supported, because it has no ctid column; use PostgreSQL",
                                  connections.spec.target.to_display_text(),
                                  full_version.contains("-YB-") ? "YugabyteDB" : "CockroachDB"));
  }
  const result_row target_info = target
                                     ->query(
                                         "SELECT current_setting('server_version'), pg_is_in_recovery() OR "
                                         "current_setting('default_transaction_read_only')::bool, "
                                         "(SELECT cipher FROM pg_stat_ssl WHERE pid = pg_backend_pid())")
                                     .at(0);
  const std::string version = fmt::format("{} runs {}", connections.spec.target.to_display_text(), target_info[0]);
  std::string problem = target_info.get_bool(1) ? version + ", and is read-only; connect to the primary" : "";
  if (target->get_server_version() < min_postgres_version)
    problem = version + "; penstock needs PostgreSQL 13 or later";
  report.add("target", fail, problem, version);
  check_encryption("target TLS", connections.spec.target.get_parameter("host"), target_info[2],
                   "sslmode=verify-full&sslrootcert=CA_FILE", report);
}

void check_target_database(task_connections& connections, const std::string& database, const catalog& tables,
                           check_report& report) {
  const auto target =
      postgres::connect_to_any_database(connections.spec.target.with_database(database), connections.stop);
  const result_row role_info =
      target
          ->query(
              "SELECT quote_ident(current_user), rolcreatedb OR rolsuper, current_setting('server_encoding'), "
              "has_database_privilege(current_database(), 'CREATE') "
              "FROM pg_roles WHERE rolname = current_user")
          .at(0);
  const std::string item = "database " + database;
  const std::string& user = role_info[0];
  if (target->get_server().get_database() != database) {
    report.add(item, fail,
               role_info.get_bool(1)
                   ? ""
                   : fmt::format("the database does not exist; as an administrator run: CREATE DATABASE {} OWNER {}",
                                 quote_postgres_identifier(database), user),
               "will be created");
    return;
  }
  if (role_info[2] != "UTF8") {
    report.add(item, fail,
               fmt::format("its encoding is {}, which cannot store all characters; use one from CREATE DATABASE ... "
                           "TEMPLATE template0 ENCODING 'UTF8'",
                           role_info[2]));
    return;
  }
  std::set<std::string> schemas;
  if (!connections.get_store(database).read_pipeline_status()) schemas.insert("_penstock");
  std::set<std::string> required_statements;
  for (const auto& [id, table] : tables.tables) {
    if (table.is_created) continue;
    if (!table.is_preexisting) schemas.insert(table.model.name.schema);
    if (table.is_preexisting && !postgres::is_owned(*target, table.model.name)) {
      required_statements.insert(fmt::format("ALTER TABLE {} OWNER TO {}", table.model.name.to_sql(), user));
    }
  }
  for (const std::string& schema : schemas) {
    const std::string has_create_privilege = target->query_value(
        "SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = $1", {schema});
    if (has_create_privilege == "f")
      required_statements.insert(
          fmt::format("GRANT USAGE, CREATE ON SCHEMA {} TO {}", quote_postgres_identifier(schema), user));
    if (has_create_privilege.empty() && !role_info.get_bool(3))
      required_statements.insert(
          fmt::format("GRANT CREATE ON DATABASE {} TO {}", quote_postgres_identifier(database), user));
  }
  report.add(item, fail,
             required_statements.empty()
                 ? ""
                 : "the target user lacks privileges; as an administrator run: " + join(required_statements, "; "),
             "UTF8, writable");
}

}  // namespace penstock
